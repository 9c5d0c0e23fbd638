#ifndef LINEAL_SCHEDULER_SERVER_ARCHIVE_H_
#define LINEAL_SCHEDULER_SERVER_ARCHIVE_H_

#include <map>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "storage/folder_store.h"

namespace lineal {

// Makes `link`, the archive of a data folder, lead to a folder of its own within `place`.
absl::Status PlaceArchive(const fs::path& link, const fs::path& place);

// The scheduler's durable checkpoints and snapshots, kept in step with the database. Thread-safe.
class Archive {
 public:
  // `holds` are the database's. The store's other folders under `root` are deleted.
  Archive(const fs::path& root, const std::set<std::string>& holds);
  ~Archive();

  FolderStore& store() { return store_; }

  // The folders that it keeps for the database.
  std::set<std::string> Contents();

  // Keeps a snapshot that has just been sent until it is claimed, or for an hour.
  void Lend(FolderRef folder, absl::Time now);

  // Ends one loan. Null if the folder is not there, on loan or otherwise.
  FolderRef Claim(const std::string& digest);

  // The caller has references to the folders that are to be kept.
  void Apply(const std::map<std::string, bool>& keep, absl::Time now);

 private:
  struct Loan {
    FolderRef folder;
    absl::Time expiry;
  };

  FolderStore store_;
  absl::Mutex mutex_;
  std::map<std::string, FolderRef> kept_ ABSL_GUARDED_BY(mutex_);
  std::multimap<std::string, Loan> loans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_ARCHIVE_H_
