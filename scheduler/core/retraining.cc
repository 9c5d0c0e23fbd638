#include "scheduler/core/retraining.h"

#include "common/failure.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr int kMaxDamages = 4;

std::string RawCheckpoint(const v1::Segment& segment) {
  return segment.candidates().empty() ? "" : segment.candidates(0).checkpoint();
}

}  // namespace

v1::Segment Retraining::Newest(int64_t id) {
  v1::Segment segment = ReadSegment(db_.sql(), id);
  while (segment.superseded_by() != 0) segment = ReadSegment(db_.sql(), segment.superseded_by());
  return segment;
}

bool Retraining::UpdateParent(v1::Segment& segment) {
  if (segment.parent() == 0 || holds_.IsAtHand(segment.parent_checkpoint())) return false;
  const v1::Segment parent = Newest(segment.parent());
  if (parent.id() == segment.parent()) return false;
  segment.set_parent(parent.id());
  segment.set_parent_checkpoint(RawCheckpoint(parent));
  return true;
}

std::set<int64_t> Retraining::Plan(const std::set<int64_t>& lost,
                                   const std::map<int64_t, int64_t>& running) {
  std::erase_if(orders_, [&](const auto& order) { return !running.contains(order.first); });
  std::set<int64_t> beyond_repair;
  for (const int64_t id : lost) {
    for (v1::Segment segment = Newest(id); !orders_.contains(segment.id());
         segment = Newest(segment.parent())) {
      if (given_up_.contains(segment.id())) {
        beyond_repair.insert(id);
        break;
      }
      UpdateParent(segment);
      if (holds_.IsLost(segment.parent_checkpoint())) continue;
      holds_.Want(segment.parent_checkpoint());
      segment.clear_group();
      segment.set_failures(failures_.contains(segment.id()) ? failures_.at(segment.id()) : 0);
      orders_[segment.id()] = segment;
      break;
    }
  }
  return beyond_repair;
}

absl::StatusOr<v1::Segment> Retraining::Commit(int64_t attempt, v1::Segment scored) {
  orders_.erase(scored.id());
  failures_.erase(scored.id());
  v1::Segment old = ReadSegment(db_.sql(), scored.id());
  const bool same = std::ranges::equal(old.candidates(), scored.candidates(), {},
                                       &v1::Candidate::checkpoint, &v1::Candidate::checkpoint);
  bool damaged = false;
  for (const v1::Candidate& candidate : old.candidates()) {
    damaged |= holds_.copies().TakeDamage(candidate.checkpoint());
  }
  const bool hopeless = damaged && ++damages_[{old.trial(), old.end_step()}] > kMaxDamages;
  if (same || hopeless) db_.FailAttempt(attempt, Lost("Its points were already in the history"));
  if (hopeless) {
    return absl::DataLossError(absl::StrCat(
        "The checkpoint of trial ", old.trial(), " at step ", old.end_step(),
        " keeps being damaged. A trial must not change the files that it starts from, nor those "
        "of a segment that it has finished."));
  }
  if (same) return old;
  scored.clear_id();
  scored.set_stopped_early(old.stopped_early());
  scored.set_reason(old.reason() + "; trained again, since its checkpoint was lost");
  db_.PutSegment(study_, scored);
  db_.MoveAttempt(attempt, scored.id());
  db_.CommitAttempt(attempt, scored.end_step());
  old.set_superseded_by(scored.id());
  db_.PutSegment(study_, old);
  return scored;
}

void Retraining::Reset() {
  orders_.clear();
  failures_.clear();
  given_up_.clear();
  damages_.clear();
}

}  // namespace lineal
