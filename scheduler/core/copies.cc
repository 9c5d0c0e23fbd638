#include "scheduler/core/copies.h"

#include <ranges>

namespace lineal {
namespace {

constexpr size_t kUploadsListed = 8;

}  // namespace

void Copies::Load(const std::set<std::string>& present) {
  for (const Database::Hold& hold : db_.AllHolds()) ++folders_[hold.digest].claims.kept;
  for (const std::string& digest : db_.Archived()) {
    folders_[digest].archived = folders_[digest].recorded = true;
    if (!present.contains(digest)) DamagedInArchive(digest);
  }
  for (const std::string& digest : present) {
    if (!Get(digest).archived) AddToArchive(digest);
  }
}

const Copies::Folder& Copies::Get(const std::string& digest) const {
  static const Folder kNone;
  const auto found = folders_.find(digest);
  return found == folders_.end() ? kNone : found->second;
}

Copies::Folder& Copies::Touch(const std::string& digest) {
  touched_.insert(digest);
  changed_.insert(digest);
  return folders_[digest];
}

void Copies::Claim(const std::string& digest, Claims more) {
  touched_.insert(digest);
  Claims& claims = folders_[digest].claims;
  claims = {claims.kept + more.kept, claims.used + more.used, claims.wanted + more.wanted};
}

void Copies::AddToArchive(const std::string& digest) {
  Folder& folder = Touch(digest);
  folder.archived = effects_.keep[digest] = true;
  folder.trouble.clear();
}

void Copies::DamagedInArchive(const std::string& digest) {
  Folder& folder = Touch(digest);
  folder.archived = effects_.keep[digest] = false;
  folder.was_damaged = true;
  effects_.log.push_back("The archive's copy of " + digest + " is damaged or missing.");
}

void Copies::SetArchiveTrouble(const std::string& digest, const std::string& trouble) {
  if (!Get(digest).archived) Touch(digest).trouble = trouble;
}

void Copies::SetUnlisted(int64_t worker, bool unlisted) {
  const bool knew_all = unlisted_.empty();
  if (unlisted) {
    unlisted_.insert(worker);
  } else {
    unlisted_.erase(worker);
  }
  if (knew_all == unlisted_.empty()) return;
  // Settle has yet to find out which of the touched ones are nowhere.
  for (const auto* digests : {&nowhere_, &touched_})
    changed_.insert(digests->begin(), digests->end());
}

void Copies::ExpectInventory(int64_t worker) { SetUnlisted(worker, true); }

void Copies::SetInventory(int64_t worker, const worker::v1::Inventory& inventory) {
  for (const std::string& digest : std::set(shelves_[worker].digests)) Remove(worker, digest);
  for (const std::string& digest : inventory.digests()) Add(worker, digest);
  SetUnlisted(worker, false);
}

void Copies::Add(int64_t worker, const std::string& digest) {
  Touch(digest).workers.insert(worker);
  shelves_[worker].digests.insert(digest);
}

void Copies::Remove(int64_t worker, const std::string& digest) {
  Touch(digest).workers.erase(worker);
  shelves_[worker].digests.erase(digest);
}

void Copies::Damaged(int64_t worker, const std::string& digest) {
  Remove(worker, digest);
  folders_.at(digest).was_damaged = true;
}

void Copies::RemoveWorker(int64_t worker) {
  SetInventory(worker, {});
  shelves_.erase(worker);
}

Copies::State Copies::StateOf(const std::string& digest) const {
  const Folder& folder = Get(digest);
  if (folder.archived) return State::kArchived;
  if (!folder.workers.empty()) return State::kOnWorker;
  return unlisted_.empty() ? State::kLost : State::kUnknown;
}

std::vector<std::string> Copies::Uploads(int64_t worker) const {
  if (!shelves_.contains(worker)) return {};
  auto next = shelves_.at(worker).uploads | std::views::values | std::views::take(kUploadsListed) |
              std::views::common;
  return {next.begin(), next.end()};
}

void Copies::ChooseUploader(const std::string& digest, Folder& folder,
                            std::map<int64_t, News>& news) {
  int64_t uploader = folder.uploader;
  if (folder.archived || folder.claims.wanted == 0 || folder.workers.empty()) {
    uploader = 0;
  } else if (!folder.workers.contains(uploader)) {
    uploader = *folder.workers.begin();
  }
  if (uploader == folder.uploader) return;
  if (const auto old = shelves_.find(folder.uploader); old != shelves_.end()) {
    old->second.uploads.erase(folder.turn);
    news[old->first].uploads_changed = true;
  }
  folder.uploader = uploader;
  if (uploader == 0) return;
  shelves_.at(uploader).uploads[folder.turn = ++last_turn_] = digest;
  news[uploader].uploads_changed = true;
}

std::map<int64_t, Copies::News> Copies::Settle() {
  std::map<int64_t, News> news;
  for (const std::string& digest : std::exchange(touched_, {})) {
    Folder& folder = folders_.at(digest);
    if (folder.claims.used == 0) {
      for (const int64_t worker : std::exchange(folder.workers, {})) {
        shelves_.at(worker).digests.erase(digest);
        news[worker].drop.push_back(digest);
      }
    }
    ChooseUploader(digest, folder, news);
    if (folder.claims.used > 0 && !folder.archived && folder.workers.empty()) {
      nowhere_.insert(digest);
    } else {
      nowhere_.erase(digest);
    }
    const bool needed = folder.claims.kept > 0;
    if (const bool keep = needed && folder.archived; std::exchange(folder.recorded, keep) != keep) {
      db_.SetArchived(digest, keep);
    }
    if (needed) continue;
    if (folder.archived) effects_.keep[digest] = false;
    folders_.erase(digest);
  }
  return news;
}

}  // namespace lineal
