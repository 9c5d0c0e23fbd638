#include "scheduler/server/archive.h"

#include "common/status.h"

namespace lineal {
namespace {

constexpr absl::Duration kLoanPeriod = absl::Hours(1);

}  // namespace

absl::Status PlaceArchive(const fs::path& link, const fs::path& place) {
  LINEAL_RETURN_IF_ERROR(MakeFolders(place));
  std::error_code error;
  if (fs::is_symlink(link, error) &&
      fs::equivalent(fs::read_symlink(link, error).parent_path(), place, error)) {
    return absl::OkStatus();
  }
  if (fs::is_symlink(link, error) || (fs::exists(link, error) && !fs::remove(link, error))) {
    return Refused("The archive is already in ", fs::weakly_canonical(link, error).native(),
                   ". To move it, move that folder into ", place.native(), ", and make ",
                   link.native(), " a symbolic link to it.");
  }
  // So that several schedulers can be given the same place.
  const fs::path own = fs::absolute(place) / ("lineal-archive-" + RandomHex(4));
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(own));
  LINEAL_RETURN_IF_ERROR(Sync(place));
  fs::create_directory_symlink(own, link, error);
  return error ? FileError("create", link, error) : Sync(link.parent_path());
}

Archive::Archive(const fs::path& root, const std::set<std::string>& holds)
    : store_(root, FolderStore::Durability::kSynced) {
  for (const FolderRef& folder : store_.Recover(holds)) kept_[folder->digest] = folder;
}

Archive::~Archive() {
  loans_.clear();
  store_.Freeze();
}

void Archive::Lend(FolderRef folder, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  const std::string digest = folder->digest;
  loans_.emplace(digest, Loan{std::move(folder), now + kLoanPeriod});
}

FolderRef Archive::Claim(const std::string& digest) {
  FolderRef folder = store_.Find(digest);
  const absl::MutexLock lock(mutex_);
  loans_.extract(digest);
  return folder;
}

std::set<std::string> Archive::Contents() {
  const absl::MutexLock lock(mutex_);
  std::set<std::string> digests;
  for (const auto& [digest, folder] : kept_) {
    if (folder != nullptr && store_.Find(digest) == folder) digests.insert(digest);
  }
  return digests;
}

void Archive::Apply(const std::map<std::string, bool>& keep, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  for (const auto& [digest, kept] : keep) {
    if (kept) {
      kept_[digest] = store_.Find(digest);
    } else {
      kept_.erase(digest);
    }
  }
  std::erase_if(loans_, [&](const auto& loan) { return loan.second.expiry < now; });
}

}  // namespace lineal
