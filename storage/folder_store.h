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

  // Keeps what a broken transfer has brought for a while. Resume returns it, or else a new draft.
  void Park(const std::string& digest, Draft draft);
  absl::StatusOr<Draft> Resume(const std::string& digest);

  // Links `to` to a stored file that was verified just now to have these contents, if there is one.
  bool LinkEqualFile(const v1::Manifest::File& file, const fs::path& to);

  // Stores a draft whose files match `manifest`, or returns the folder that is already there.
  absl::StatusOr<FolderRef> Adopt(const Draft& draft, const v1::Manifest& manifest);

  // Null if it is not there.
  FolderRef Find(const std::string& digest);

  // Takes a damaged folder out, so that Find misses it and a good copy can be adopted. False if
  // it is out already.
  bool Evict(const FolderRef& folder);

  const fs::path& root() const { return root_; }

  // From now on, stored folders stay on disk when their references go.
  void Freeze();

 private:
  struct Known {
    std::weak_ptr<const StoredFolder> folder;
    std::vector<std::string> contents;  // Its keys in `files_`.
  };
  struct Parked {
    Draft draft;
    absl::Time expiry;
  };

  FolderRef Track(const std::string& digest, const v1::Manifest& manifest)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const std::string& digest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Discard(const fs::path& path) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Sweep();

  const fs::path root_;
  const Durability durability_;
  absl::Mutex mutex_;
  std::map<std::string, Known> folders_ ABSL_GUARDED_BY(mutex_);
  // By contents, and then by digest: the path within that folder.
  std::map<std::string, std::map<std::string, std::string>> files_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Parked> parked_ ABSL_GUARDED_BY(mutex_);
  std::deque<fs::path> trash_ ABSL_GUARDED_BY(mutex_);
  bool frozen_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread sweeper_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_STORE_H_
