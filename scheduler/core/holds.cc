#include "scheduler/core/holds.h"

namespace lineal {
namespace {

// The fallback of a checkpoint that was trained from none.
constexpr std::string_view kScratch = "scratch";

bool IsFolder(const std::string& fallback) { return !fallback.empty() && fallback != kScratch; }

}  // namespace

Holds::Holds(Database& db, int64_t study, Copies& copies)
    : db_(db), study_(study), copies_(copies) {
  const std::vector<Database::Hold> stored = db.Holds(study);
  for (const Database::Hold& hold : stored) {
    holds_[hold.digest].fallback = hold.fallback;
    if (IsFolder(hold.fallback)) ++holds_[hold.fallback].dependents;
    copies_.Claim(hold.digest, {.used = 1, .wanted = 1});
  }
  for (const Database::Hold& hold : stored) Notice(hold.digest);
}

Holds::~Holds() {
  for (const auto& [digest, hold] : holds_) {
    copies_.Claim(digest, {.used = -1, .wanted = -hold.wanted});
  }
}

void Holds::Want(const std::string& digest, const std::optional<std::string>& trained_from) {
  if (digest.empty()) return;
  if (Contains(digest)) return SetWanted(digest, true);
  std::string fallback;
  if (trained_from && !IsArchived(digest)) {
    if (trained_from->empty()) fallback = kScratch;
    if (Contains(*trained_from)) ++holds_.at(fallback = *trained_from).dependents;
  }
  const Hold& hold = holds_[digest] = {.fallback = std::move(fallback)};
  db_.PutHold({study_, digest, hold.fallback});
  copies_.Claim(digest, {.kept = 1, .used = 1, .wanted = 1});
  Classify(digest);
}

void Holds::WantOnly(const std::set<std::string>& wanted) {
  for (const std::string& digest : wanted) Want(digest);
  std::vector<std::string> others;
  for (const auto& [digest, hold] : holds_) {
    if (hold.wanted && !wanted.contains(digest)) others.push_back(digest);
  }
  for (const std::string& digest : others) SetWanted(digest, false);
}

void Holds::SetWanted(const std::string& digest, bool wanted) {
  if (std::exchange(holds_.at(digest).wanted, wanted) == wanted) return;
  copies_.Claim(digest, {.wanted = wanted ? 1 : -1});
  Classify(digest);
  ReleaseIfSpare(digest);
}

void Holds::Classify(const std::string& digest) {
  for (auto* digests : {&awaited_, &lost_, &troubled_}) digests->erase(digest);
  if (!holds_.at(digest).wanted || IsArchived(digest)) return;
  (IsLost(digest) ? lost_ : awaited_).insert(digest);
  if (IsAtHand(digest) && !copies_.ArchiveTrouble(digest).empty()) troubled_.insert(digest);
}

void Holds::DropFallback(Hold& hold) {
  const std::string fallback = std::exchange(hold.fallback, "");
  if (!IsFolder(fallback)) return;
  --holds_.at(fallback).dependents;
  ReleaseIfSpare(fallback);
}

void Holds::ReleaseIfSpare(const std::string& digest) {
  if (holds_.at(digest).wanted || holds_.at(digest).dependents > 0) return;
  db_.RemoveHold(study_, digest);
  copies_.Claim(digest, {.kept = -1, .used = -1});
  DropFallback(holds_.extract(digest).mapped());
}

bool Holds::Notice(const std::string& digest) {
  if (!Contains(digest)) return false;
  Classify(digest);
  if (Hold& hold = holds_.at(digest); IsArchived(digest) && !hold.fallback.empty()) {
    db_.PutHold({study_, digest});
    DropFallback(hold);
  }
  return true;
}

std::vector<std::string> Holds::Obstacles(const std::string& checkpoint) const {
  if (checkpoint.empty() || IsArchived(checkpoint)) return {};
  if (!IsAtHand(checkpoint)) return {checkpoint};
  const std::string fallback = Contains(checkpoint) ? holds_.at(checkpoint).fallback : "";
  if (fallback.empty()) return {checkpoint};
  if (fallback == kScratch || IsArchived(fallback)) return {};
  return {checkpoint, fallback};
}

std::string Holds::ArchiveTrouble() const {
  return troubled_.empty() ? "" : copies_.ArchiveTrouble(*troubled_.begin());
}

}  // namespace lineal
