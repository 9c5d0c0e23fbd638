// Which checkpoints a study keeps, and what it does when one is lost.
#include "common/failure.h"
#include "common/study_state.h"
#include "scheduler/core/leaders.h"
#include "scheduler/core/study_run.h"
#include "scheduler/policy/ranking.h"

namespace lineal {

void StudyRun::Notice(const std::string& digest) {
  const bool was_lost = holds_.lost().contains(digest);
  if (!holds_.Notice(digest)) return;
  needs_mending_ |= was_lost != holds_.lost().contains(digest);
  pending_.Notice(digest);
}

void StudyRun::Keep(const v1::Segment& committed) {
  for (const v1::Candidate& candidate : committed.candidates()) {
    holds_.Want(candidate.checkpoint(), committed.parent_checkpoint());
  }
  std::vector<v1::Best> entries = Leaders(study_, true);
  std::ranges::move(EntriesOf(committed), std::back_inserter(entries));
  SetLeaders(std::move(entries), holds_, study_);
}

// Puts a retrained segment in the place of whatever stood for its steps.
void StudyRun::Supersede(const v1::Segment& successor) {
  rounds_.Replace(successor);
  TrialState& trial = trials_[successor.trial()];
  if (trial.newest.start_step() == successor.start_step()) {
    trial.newest = successor;
    trial.view.set_score(RankingScore(successor));
    changed_trials_.insert(successor.trial());
  }
  const auto is_replaced = [&](const v1::Best& entry) {
    return entry.trial() == successor.trial() && entry.step() == successor.end_step() &&
           !holds_.IsAtHand(entry.checkpoint());
  };
  Rerank(is_replaced);
  Keep(successor);
}

// Takes some leaders out, and lets the checkpoints at hand move up.
void StudyRun::Rerank(absl::FunctionRef<bool(const v1::Best&)> is_out) {
  std::vector<v1::Best> entries = Leaders(study_, true);
  std::erase_if(entries, is_out);
  for (const auto& [start, round] : rounds_.all()) {
    for (const auto& [id, segment] : round) {
      for (v1::Best& entry : EntriesOf(segment)) {
        const std::string& digest = entry.checkpoint();
        if (holds_.Contains(digest) && holds_.IsAtHand(digest)) entries.push_back(std::move(entry));
      }
    }
  }
  SetLeaders(std::move(entries), holds_, study_);
  // The stop rules see the new scores.
  if (std::exchange(finishing_, std::nullopt)) ++news_;
}

// Counts the steps to expect, and lets go of the checkpoints that nothing needs any more.
void StudyRun::TakeStock() {
  SetLeaders(Leaders(study_, true), holds_, study_);
  std::set<std::string> needed = {study_.code().digest()};
  for (const v1::Best& leader : Leaders(study_, true)) needed.insert(leader.checkpoint());
  // Any other study may be resumed or extended.
  const bool cancelled = study_.state() == v1::Study::STATE_CANCELLED;
  if (!cancelled) {
    rounds_.AddDonors(search(), Front(), needed);
    for (const auto& [id, order] : retraining_.orders()) needed.insert(order.parent_checkpoint());
  }
  int64_t planned_steps = 0;
  for (const TrialState& trial : trials_) {
    const v1::Segment& segment = trial.newest;
    planned_steps += MayGoOn(trial) ? search().LastStep(segment) : trial.view.step();
    if (cancelled || trial.given_up()) continue;
    needed.insert(segment.candidates().empty() ? segment.parent_checkpoint()
                                               : segment.candidates(0).checkpoint());
  }
  holds_.WantOnly(needed);
  const int64_t budget = study_.spec().population() * timeline_.Step(timeline_.longest());
  study_.set_planned_steps(std::min(planned_steps, budget));
  needs_mending_ |= !holds_.lost().empty() || !retraining_.orders().empty();
  changed_ = true;
}

// Has those lost checkpoints trained again that are called for now. The others may never be.
void StudyRun::Mend(absl::Time now) {
  // One that was cancelled before its best had reached the archive falls back on its reserve.
  const auto at_hand = [&](const v1::Best& entry) { return holds_.IsAtHand(entry.checkpoint()); };
  if (study_.state() == v1::Study::STATE_CANCELLED &&
      std::ranges::any_of(study_.reserve(), at_hand)) {
    Rerank([&](const v1::Best& entry) { return holds_.IsLost(entry.checkpoint()); });
    TakeStock();
  } else if (!HasEnded(study_) && holds_.IsLost(study_.code().digest())) {
    End(v1::Study::STATE_FAILED,
        "The archive's copy of the job's code is damaged. Submit the same job again, and resume.",
        now);
  }
  needs_mending_ = false;
  if (HasEnded(study_)) return;

  std::set<int64_t> lost;
  for (const v1::Best& leader : Leaders(study_, false)) {
    if (holds_.IsLost(leader.checkpoint())) lost.insert(leader.segment());
  }
  for (TrialState& trial : trials_) {
    v1::Segment& newest = trial.newest;
    if (finishing_) {
      const bool survives =
          !trial.given_up() && !newest.stopped_early() && !newest.candidates().empty();
      if (survives && holds_.IsLost(newest.candidates(0).checkpoint())) lost.insert(newest.id());
    } else if (open_.contains(newest.id()) && !running_.contains(newest.id())) {
      if (retraining_.UpdateParent(newest)) db_.PutSegment(id_, newest);
      holds_.Want(newest.parent_checkpoint());
      if (holds_.IsLost(newest.parent_checkpoint())) lost.insert(newest.parent());
    }
  }
  for (const auto [id, attempt] : running_) {
    // One that has reported a point has loaded its checkpoint.
    if (holds_.IsLost(segment(id).parent_checkpoint()) && step(id) == segment(id).start_step()) {
      stranded_.push_back(id);
    }
  }
  const std::set<int64_t> beyond_repair = retraining_.Plan(lost, running_);
  DoWithout(beyond_repair);
  Requeue();
}

// The leaders among these segments step down, and their children are replaced like failing ones.
void StudyRun::DoWithout(const std::set<int64_t>& segments) {
  const auto is_out = [&](const v1::Best& entry) {
    return segments.contains(entry.segment()) && holds_.IsLost(entry.checkpoint());
  };
  if (std::ranges::any_of(Leaders(study_, false), is_out)) {
    AddNote("A leading checkpoint was lost, and could not be trained again.");
    Rerank(is_out);
    needs_mending_ = true;
  }
  for (const auto [id, trial] : segments.empty() || finishing_ ? decltype(open_)() : open_) {
    v1::Segment& child = trials_[trial].newest;
    if (running_.contains(id) || !segments.contains(child.parent())) continue;
    *child.mutable_last_failure() = *study_.mutable_last_failure() =
        Lost("The checkpoint to start from is lost, and its trial now stops earlier.");
    child.set_state(v1::Segment::STATE_FAILED);
    db_.PutSegment(id_, child);
    open_.erase(id);
    ++news_;
  }
}

void StudyRun::Requeue() {
  pending_ = {};
  for (const auto& [id, order] : retraining_.orders()) {
    if (!running_.contains(id)) pending_.Add(order, Pending::End::kBack);
  }
  if (finishing_) return;
  for (const auto [id, trial] : open_) {
    if (!running_.contains(id)) pending_.Add(trials_[trial].newest, Pending::End::kBack);
  }
}

}  // namespace lineal
