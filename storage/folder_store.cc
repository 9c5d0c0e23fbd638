#include "storage/folder_store.h"

#include <fcntl.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr size_t kMaxManifestBytes = 64 << 20;

// A digest, a draft or trash. The root may be a link to a folder that also holds a user's files.
bool IsOurName(std::string_view name) {
  const bool passing = absl::ConsumePrefix(&name, "draft-") || absl::ConsumePrefix(&name, "trash-");
  return name.size() == (passing ? 16 : 32) && std::ranges::all_of(name, absl::ascii_isxdigit);
}

absl::Status SyncAll(const StoredFolder& folder, const v1::Manifest& manifest) {
  // In reverse order, a folder's contents come before it.
  std::set<fs::path, std::greater<>> paths = {folder.path, folder.path / "manifest"};
  paths.insert(folder.files());
  for (const v1::Manifest::File& file : manifest.files()) {
    for (fs::path path = file.path(); !path.empty(); path = path.parent_path()) {
      paths.insert(folder.files() / path);
    }
  }
  for (const fs::path& path : paths) LINEAL_RETURN_IF_ERROR(Sync(path));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Manifest> StoredFolder::ReadManifest() const {
  LINEAL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path / "manifest", kMaxManifestBytes));
  v1::Manifest manifest;
  if (!manifest.ParseFromString(bytes) || manifest.digest() != digest ||
      !CheckManifest(manifest).ok()) {
    return absl::DataLossError(absl::StrCat("The manifest in ", path.native(), " is damaged"));
  }
  return manifest;
}

FolderStore::FolderStore(fs::path root, Durability durability)
    : root_(std::move(root)), durability_(durability), sweeper_([this] { EmptyTrash(); }) {}

FolderStore::~FolderStore() {
  const absl::MutexLock lock(mutex_);
  closing_ = true;
}

std::vector<FolderRef> FolderStore::Recover(const std::set<std::string>& digests) {
  std::error_code ignored;
  const std::vector<fs::path> paths(fs::directory_iterator(root_, ignored), {});
  std::vector<FolderRef> kept;
  const absl::MutexLock lock(mutex_);
  for (const fs::path& path : paths) {
    if (digests.contains(path.filename())) {
      kept.push_back(Track(path.filename()));
    } else if (IsOurName(path.filename().native())) {
      Discard(path);
    }
  }
  return kept;
}

absl::StatusOr<FolderStore::Draft> FolderStore::NewDraft() {
  Draft draft(new StoredFolder{root_ / ("draft-" + RandomHex(8))}, [this](StoredFolder* folder) {
    const std::unique_ptr<StoredFolder> owned(folder);
    const absl::MutexLock lock(mutex_);
    Discard(folder->path);
  });
  LINEAL_RETURN_IF_ERROR(MakeFolders(draft->files()));
  return draft;
}

absl::StatusOr<FolderRef> FolderStore::Adopt(const Draft& draft, const v1::Manifest& manifest) {
  const fs::path record = draft->path / "manifest";
  LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(record, O_WRONLY | O_CREAT | O_EXCL, 0444));
  LINEAL_RETURN_IF_ERROR(WriteAll(fd, manifest.SerializeAsString(), record));
  if (durability_ == Durability::kSynced) LINEAL_RETURN_IF_ERROR(SyncAll(*draft, manifest));

  const std::string& digest = manifest.digest();
  FolderRef folder;  // Its deleter locks, so it is declared outside the lock.
  {
    const absl::MutexLock lock(mutex_);
    const auto known = folders_.find(digest);
    if (known != folders_.end()) folder = known->second.lock();
    if (folder == nullptr) {
      if (known != folders_.end()) Discard(root_ / digest);  // Its deleter is about to.
      LINEAL_RETURN_IF_ERROR(Rename(draft->path, root_ / digest));
      folder = Track(digest);
      // Under the lock, so that nobody finds the folder before it is durable.
      if (durability_ == Durability::kSynced) LINEAL_RETURN_IF_ERROR(Sync(root_));
    }
  }
  return folder;
}

FolderRef FolderStore::Find(const std::string& digest) {
  const absl::MutexLock lock(mutex_);
  const auto known = folders_.find(digest);
  return known == folders_.end() ? nullptr : known->second.lock();
}

void FolderStore::Evict(const FolderRef& folder) {
  if (Find(folder->digest) != folder) return;
  const absl::MutexLock lock(mutex_);
  folders_.erase(folder->digest);
  Discard(folder->path);
}

void FolderStore::Freeze() {
  const absl::MutexLock lock(mutex_);
  frozen_ = true;
}

FolderRef FolderStore::Track(const std::string& digest) {
  FolderRef folder(new StoredFolder{root_ / digest, digest}, [this](StoredFolder* gone) {
    const std::unique_ptr<StoredFolder> owned(gone);
    const absl::MutexLock lock(mutex_);
    const auto known = folders_.find(gone->digest);
    if (known == folders_.end() || !known->second.expired()) return;  // Evicted or stored anew.
    folders_.erase(known);
    if (!frozen_) Discard(gone->path);
  });
  folders_[digest] = folder;
  return folder;
}

void FolderStore::Discard(const fs::path& path) {
  const fs::path hidden = root_ / ("trash-" + RandomHex(8));
  if (Rename(path, hidden).ok()) trash_.push_back(hidden);
}

void FolderStore::EmptyTrash() {
  const auto has_work = [this] { return closing_ || !trash_.empty(); };
  while (true) {
    fs::path path;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (trash_.empty()) return;
      path = std::move(trash_.front());
      trash_.pop_front();
    }
    RemoveAll(path);
  }
}

}  // namespace lineal
