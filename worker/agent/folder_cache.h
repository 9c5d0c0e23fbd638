#ifndef LINEAL_WORKER_AGENT_FOLDER_CACHE_H_
#define LINEAL_WORKER_AGENT_FOLDER_CACHE_H_

#include <map>
#include <string>

#include "storage/folder_transfer.h"

namespace lineal {

// The checkpoints and snapshots that a worker has at hand. Thread-safe.
class FolderCache {
 public:
  FolderCache(const fs::path& root, FolderClient& client);

  absl::StatusOr<FolderStore::Draft> NewDraft() { return store_.NewDraft(); }

  // Seals what a trial has written, keeps it, and stores it with the scheduler. Returns its digest.
  absl::StatusOr<std::string> Publish(const FolderStore::Draft& draft);

  // Fills `to` with links to a checkpoint's files, so that a trial which moves or deletes them
  // harms nothing. The checkpoint is fetched if need be, and kept.
  absl::Status LinkCheckpoint(const std::string& digest, const fs::path& to);

  // Makes `to` a writable copy of a snapshot.
  absl::Status CopySnapshot(const std::string& digest, const fs::path& to);

  void Drop(const std::string& digest);

 private:
  struct Entry {
    FolderRef folder;
    v1::Manifest manifest;
    std::string stamp;
  };

  static absl::StatusOr<Entry> MakeEntry(FolderRef folder);
  absl::StatusOr<Entry> Fetch(const std::string& digest);
  void Keep(const Entry& entry);

  FolderClient& client_;
  FolderStore store_;
  absl::Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_FOLDER_CACHE_H_
