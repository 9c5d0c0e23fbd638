#include "worker/agent/folder_cache.h"

#include "absl/time/clock.h"
#include "common/status.h"
#include "storage/folder_bytes.h"

namespace lineal {
namespace {

// For so long, what was hashed is most likely still read from memory.
constexpr int64_t kTrustedSeconds = 30;

int64_t UnixSeconds() { return absl::ToUnixSeconds(absl::Now()); }

}  // namespace

absl::StatusOr<CachedRef> CachedFolder::Of(FolderRef folder) {
  auto cached = std::make_shared<CachedFolder>();
  LINEAL_ASSIGN_OR_RETURN(cached->manifest, folder->ReadManifest());
  LINEAL_ASSIGN_OR_RETURN(cached->stamp, Stamp(folder->files(), cached->manifest));
  cached->folder = std::move(folder);
  cached->verified_unix_seconds_ = UnixSeconds();
  return cached;
}

absl::Status CachedFolder::Verify() {
  const bool untouched = Stamp(folder->files(), manifest).value_or("") == stamp;
  if (untouched && UnixSeconds() - verified_unix_seconds_ < kTrustedSeconds)
    return absl::OkStatus();
  LINEAL_RETURN_IF_ERROR(VerifyFolder(folder->files(), manifest));
  verified_unix_seconds_ = UnixSeconds();
  return absl::OkStatus();
}

absl::Status CachedFolder::LinkTo(const fs::path& to) const {
  if (LinkFiles(folder->files(), manifest, to).ok()) return absl::OkStatus();
  RemoveAll(to);  // Not every file system has hard links.
  return CopyTo(to);
}

absl::Status CachedFolder::CopyTo(const fs::path& to) const {
  LINEAL_RETURN_IF_ERROR(MakeFolders(to));
  return CopyFiles(folder->files(), manifest, to);
}

absl::StatusOr<CachedRef> FolderCache::Seal(const FolderStore::Draft& draft) {
  LINEAL_ASSIGN_OR_RETURN(const v1::Manifest manifest, lineal::Seal(draft->files()));
  // The store would prefer the copy that it has, however that has fared.
  if (const FolderRef old = store_.Find(manifest.digest());
      old != nullptr && !(old->ReadManifest().ok() && VerifyFolder(old->files(), manifest).ok())) {
    store_.Evict(old);
  }
  LINEAL_ASSIGN_OR_RETURN(FolderRef folder, store_.Adopt(draft, manifest));
  return CachedFolder::Of(std::move(folder));
}

void FolderCache::Keep(CachedRef folder) {
  const absl::MutexLock lock(mutex_);
  const std::string digest = folder->manifest.digest();
  kept_[digest] = std::move(folder);
}

void FolderCache::Drop(const std::string& digest) {
  const absl::MutexLock lock(mutex_);
  kept_.erase(digest);
}

CachedRef FolderCache::Find(const std::string& digest) {
  const absl::MutexLock lock(mutex_);
  return kept_.contains(digest) ? kept_.at(digest) : nullptr;
}

}  // namespace lineal
