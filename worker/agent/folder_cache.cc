#include "worker/agent/folder_cache.h"

#include "common/status.h"

namespace lineal {

FolderCache::FolderCache(const fs::path& root, FolderClient& client)
    : client_(client), store_(root, FolderStore::Durability::kScratch) {}

absl::StatusOr<FolderCache::Entry> FolderCache::MakeEntry(FolderRef folder) {
  Entry entry{std::move(folder)};
  LINEAL_ASSIGN_OR_RETURN(entry.manifest, entry.folder->ReadManifest());
  LINEAL_ASSIGN_OR_RETURN(entry.stamp, Stamp(entry.folder->files(), entry.manifest));
  return entry;
}

void FolderCache::Keep(const Entry& entry) {
  const absl::MutexLock lock(mutex_);
  entries_.try_emplace(entry.manifest.digest(), entry);
}

void FolderCache::Drop(const std::string& digest) {
  const absl::MutexLock lock(mutex_);
  entries_.erase(digest);
}

absl::StatusOr<std::string> FolderCache::Publish(const FolderStore::Draft& draft) {
  LINEAL_ASSIGN_OR_RETURN(const v1::Manifest manifest, Seal(draft->files()));
  LINEAL_ASSIGN_OR_RETURN(FolderRef folder, store_.Adopt(draft, manifest));
  LINEAL_ASSIGN_OR_RETURN(const Entry entry, MakeEntry(std::move(folder)));
  LINEAL_RETURN_IF_ERROR(client_.Put(entry.folder->files(), manifest, entry.stamp));
  Keep(entry);
  return manifest.digest();
}

absl::StatusOr<FolderCache::Entry> FolderCache::Fetch(const std::string& digest) {
  Entry entry;
  {
    const absl::MutexLock lock(mutex_);
    if (const auto kept = entries_.find(digest); kept != entries_.end()) entry = kept->second;
  }
  if (entry.folder != nullptr) {
    if (Stamp(entry.folder->files(), entry.manifest).value_or("") == entry.stamp) return entry;
    // Something has written to it.
    Drop(digest);
    store_.Evict(entry.folder);
  }
  LINEAL_ASSIGN_OR_RETURN(FolderRef folder, client_.Get(digest, store_));
  return MakeEntry(std::move(folder));
}

absl::Status FolderCache::LinkCheckpoint(const std::string& digest, const fs::path& to) {
  LINEAL_ASSIGN_OR_RETURN(const Entry entry, Fetch(digest));
  Keep(entry);
  if (LinkFiles(entry.folder->files(), entry.manifest, to).ok()) return absl::OkStatus();
  RemoveAll(to);  // Not every file system has hard links.
  return CopyFiles(entry.folder->files(), entry.manifest, to);
}

absl::Status FolderCache::CopySnapshot(const std::string& digest, const fs::path& to) {
  LINEAL_ASSIGN_OR_RETURN(const Entry entry, Fetch(digest));
  return CopyFiles(entry.folder->files(), entry.manifest, to);
}

}  // namespace lineal
