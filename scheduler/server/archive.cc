#include "scheduler/server/archive.h"

namespace lineal {
namespace {

constexpr absl::Duration kLoanPeriod = absl::Hours(1);

}  // namespace

Archive::Archive(const fs::path& root, const std::vector<std::string>& holds)
    : store_(root, FolderStore::Durability::kSynced) {
  const std::vector<FolderRef> recovered = store_.Recover({holds.begin(), holds.end()});
  Apply({.held = holds}, absl::InfinitePast());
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

void Archive::Apply(const ArchiveChanges& changes, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  for (const std::string& digest : changes.held) held_.emplace(digest, store_.Find(digest));
  for (const std::string& digest : changes.released) held_.extract(digest);
  std::erase_if(loans_, [&](const auto& loan) { return loan.second.expiry < now; });
}

}  // namespace lineal
