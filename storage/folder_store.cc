#include "storage/folder_store.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "storage/folder_bytes.h"

namespace lineal {
namespace {

constexpr size_t kMaxManifestBytes = 64 << 20;
// Smaller files are sent sooner than they are looked up, verified and linked.
constexpr int64_t kMinSharedBytes = 16 << 10;
constexpr absl::Duration kParkingPeriod = absl::Minutes(10);

std::string ContentsOf(const v1::Manifest::File& file) {
  return file.hash() + (file.executable() ? "x" : "");
}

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
  const absl::StatusOr<std::string> bytes = ReadFile(path / "manifest", kMaxManifestBytes);
  if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
  v1::Manifest manifest;
  if (!bytes.ok() || !manifest.ParseFromString(*bytes) || manifest.digest() != digest ||
      !CheckManifest(manifest).ok()) {
    return absl::DataLossError(absl::StrCat("The manifest in ", path.native(), " is damaged"));
  }
  return manifest;
}

FolderStore::FolderStore(fs::path root, Durability durability)
    : root_(std::move(root)), durability_(durability), sweeper_([this] { Sweep(); }) {}

FolderStore::~FolderStore() {
  std::map<std::string, Parked> parked;
  {
    const absl::MutexLock lock(mutex_);
    parked.swap(parked_);
  }
  parked.clear();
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
      const StoredFolder found{path, path.filename()};
      kept.push_back(Track(found.digest, found.ReadManifest().value_or(v1::Manifest())));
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

void FolderStore::Park(const std::string& digest, Draft draft) {
  const absl::MutexLock lock(mutex_);
  parked_[digest].expiry = absl::Now() + kParkingPeriod;
  parked_[digest].draft.swap(draft);
}

absl::StatusOr<FolderStore::Draft> FolderStore::Resume(const std::string& digest) {
  {
    const absl::MutexLock lock(mutex_);
    if (auto parked = parked_.extract(digest)) return std::move(parked.mapped().draft);
  }
  return NewDraft();
}

bool FolderStore::LinkEqualFile(const v1::Manifest::File& file, const fs::path& to) {
  FolderRef folder;
  v1::Manifest::File equal = file;
  {
    const absl::MutexLock lock(mutex_);
    const auto places = files_.find(ContentsOf(file));
    if (places == files_.end()) return false;
    for (const auto& [digest, path] : places->second) {
      equal.set_path(path);
      folder = folders_.at(digest).folder.lock();
      if (folder != nullptr) break;
    }
  }
  return folder != nullptr && VerifyFile(folder->files(), equal).ok() &&
         MakeFolders(to.parent_path()).ok() &&
         link((folder->files() / equal.path()).c_str(), to.c_str()) == 0;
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
    if (known != folders_.end()) folder = known->second.folder.lock();
    if (folder == nullptr) {
      if (known != folders_.end()) Forget(digest);  // Its deleter is about to.
      LINEAL_RETURN_IF_ERROR(Rename(draft->path, root_ / digest));
      folder = Track(digest, manifest);
      // Under the lock, so that nobody finds the folder before it is durable.
      if (durability_ == Durability::kSynced) LINEAL_RETURN_IF_ERROR(Sync(root_));
    }
  }
  return folder;
}

FolderRef FolderStore::Find(const std::string& digest) {
  const absl::MutexLock lock(mutex_);
  const auto known = folders_.find(digest);
  return known == folders_.end() ? nullptr : known->second.folder.lock();
}

bool FolderStore::Evict(const FolderRef& folder) {
  FolderRef present;
  const absl::MutexLock lock(mutex_);
  if (folders_.contains(folder->digest)) present = folders_.at(folder->digest).folder.lock();
  if (present == folder) Forget(folder->digest);
  return present == folder;
}

void FolderStore::Freeze() {
  const absl::MutexLock lock(mutex_);
  frozen_ = true;
}

FolderRef FolderStore::Track(const std::string& digest, const v1::Manifest& manifest) {
  FolderRef folder(new StoredFolder{root_ / digest, digest}, [this](StoredFolder* gone) {
    const std::unique_ptr<StoredFolder> owned(gone);
    const absl::MutexLock lock(mutex_);
    const auto known = folders_.find(gone->digest);
    // It may have been evicted, and stored anew.
    if (known != folders_.end() && known->second.folder.expired() && !frozen_) Forget(gone->digest);
  });
  Known& known = folders_[digest] = {folder};
  for (const v1::Manifest::File& file : manifest.files()) {
    if (file.size_bytes() < kMinSharedBytes) continue;
    if (files_[ContentsOf(file)].emplace(digest, file.path()).second) {
      known.contents.push_back(ContentsOf(file));
    }
  }
  return folder;
}

void FolderStore::Forget(const std::string& digest) {
  for (const std::string& contents : folders_.at(digest).contents) {
    files_[contents].erase(digest);
    if (files_[contents].empty()) files_.erase(contents);
  }
  folders_.erase(digest);
  Discard(root_ / digest);
}

void FolderStore::Discard(const fs::path& path) {
  const fs::path hidden = root_ / ("trash-" + RandomHex(8));
  const absl::Status moved = Rename(path, hidden);
  if (moved.ok()) trash_.push_back(hidden);
  // Even a new name takes room.
  if (absl::IsResourceExhausted(moved)) RemoveAll(path);
}

void FolderStore::Sweep() {
  const auto has_work = [this] { return closing_ || !trash_.empty(); };
  while (true) {
    std::vector<Draft> stale;
    std::deque<fs::path> trash;
    {
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&has_work), kParkingPeriod);
      if (closing_ && trash_.empty()) return;
      trash.swap(trash_);
      std::erase_if(parked_, [&](const auto& entry) {
        const bool useless = entry.second.expiry < absl::Now() || folders_.contains(entry.first);
        if (useless) stale.push_back(entry.second.draft);
        return useless;
      });
    }
    for (const fs::path& path : trash) RemoveAll(path);
  }
}

}  // namespace lineal
