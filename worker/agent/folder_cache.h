#ifndef LINEAL_WORKER_AGENT_FOLDER_CACHE_H_
#define LINEAL_WORKER_AGENT_FOLDER_CACHE_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "storage/folder_store.h"

namespace lineal {

// A folder of the worker's, with what it takes to tell that it is still whole. Thread-safe.
class CachedFolder {
 public:
  // The files were hashed just now.
  static absl::StatusOr<std::shared_ptr<CachedFolder>> Of(FolderRef folder);

  // DATA_LOSS if it is damaged. The bytes are read unless they were lately, and are untouched
  // since.
  absl::Status Verify();

  // Fills `to` with links to the files, so that a trial which moves or deletes them harms nothing.
  absl::Status LinkTo(const fs::path& to) const;

  // Makes `to` a writable copy.
  absl::Status CopyTo(const fs::path& to) const;

  FolderRef folder;
  v1::Manifest manifest;
  std::string stamp;

 private:
  std::atomic<int64_t> verified_unix_seconds_ = 0;
};

using CachedRef = std::shared_ptr<CachedFolder>;

// The checkpoints and snapshots that a worker has at hand. Thread-safe.
class FolderCache {
 public:
  explicit FolderCache(const fs::path& root) : store_(root, FolderStore::Durability::kScratch) {}

  FolderStore& store() { return store_; }

  // Takes over what a trial has written. It is deleted again unless it is kept.
  absl::StatusOr<CachedRef> Seal(const FolderStore::Draft& draft);

  void Keep(CachedRef folder);
  void Drop(const std::string& digest);
  // Null if it is not kept.
  CachedRef Find(const std::string& digest);

 private:
  FolderStore store_;
  absl::Mutex mutex_;
  std::map<std::string, CachedRef> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_FOLDER_CACHE_H_
