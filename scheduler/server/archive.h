#ifndef LINEAL_SCHEDULER_SERVER_ARCHIVE_H_
#define LINEAL_SCHEDULER_SERVER_ARCHIVE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "scheduler/core/holds.h"
#include "storage/folder_store.h"

namespace lineal {

// The scheduler's durable checkpoints and snapshots, kept in step with the database. Thread-safe.
class Archive {
 public:
  // `holds` are the database's. The store's other folders under `root` are deleted.
  Archive(const fs::path& root, const std::vector<std::string>& holds);
  ~Archive();

  FolderStore& store() { return store_; }

  // Keeps a folder that has just been sent until it is claimed, or for an hour.
  void Lend(FolderRef folder, absl::Time now);

  // Ends one loan. Null if the folder is not there, on loan or otherwise.
  FolderRef Claim(const std::string& digest);

  // The caller has references to the folders that become held.
  void Apply(const ArchiveChanges& changes, absl::Time now);

 private:
  struct Loan {
    FolderRef folder;
    absl::Time expiry;
  };

  FolderStore store_;
  absl::Mutex mutex_;
  std::multimap<std::string, FolderRef> held_ ABSL_GUARDED_BY(mutex_);
  std::multimap<std::string, Loan> loans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_ARCHIVE_H_
