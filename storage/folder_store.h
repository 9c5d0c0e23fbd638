#ifndef LINEAL_STORAGE_FOLDER_STORE_H_
#define LINEAL_STORAGE_FOLDER_STORE_H_

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "storage/manifest.h"

namespace lineal {

// An immutable folder with its manifest beside it.
struct StoredFolder {
  fs::path files() const { return path / "files"; }
  absl::StatusOr<v1::Manifest> ReadManifest() const;

  fs::path path;
  std::string digest;
};

// Keeps its folder on disk. It must not outlive the store.
using FolderRef = std::shared_ptr<const StoredFolder>;

// Folders named by their contents. One is deleted, in the background, when its last reference
// goes, so that nothing in use can be. Thread-safe.
class FolderStore {
 public:
  enum class Durability { kScratch, kSynced };

  // A folder being filled. Unless it is adopted, it is deleted with its last reference.
  using Draft = FolderRef;

  // `root` must exist.
  FolderStore(fs::path root, Durability durability);
  ~FolderStore();

  // Takes up the given folders from an earlier life, and deletes the others that it left.
  std::vector<FolderRef> Recover(const std::set<std::string>& digests);

  // Its files() is an empty folder.
  absl::StatusOr<Draft> NewDraft();

  // Stores a draft whose files match `manifest`, or returns the folder that is already there.
  absl::StatusOr<FolderRef> Adopt(const Draft& draft, const v1::Manifest& manifest);

  // Null if it is not there.
  FolderRef Find(const std::string& digest);

  // Takes a damaged folder out, so that Find misses it and a good copy can be adopted.
  void Evict(const FolderRef& folder);

  // From now on, stored folders stay on disk when their references go.
  void Freeze();

 private:
  FolderRef Track(const std::string& digest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Discard(const fs::path& path) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EmptyTrash();

  const fs::path root_;
  const Durability durability_;
  absl::Mutex mutex_;
  std::map<std::string, std::weak_ptr<const StoredFolder>> folders_ ABSL_GUARDED_BY(mutex_);
  std::deque<fs::path> trash_ ABSL_GUARDED_BY(mutex_);
  bool frozen_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread sweeper_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_STORE_H_
