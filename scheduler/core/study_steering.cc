// What users, and full disks, do to a study.
#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/text.h"
#include "scheduler/core/leaders.h"
#include "scheduler/core/study_run.h"

namespace lineal {
namespace {

constexpr int kMaxNotes = 100;

}  // namespace

absl::Status StudyRun::Pause() {
  if (HasEnded(study_)) return Refused("The study is already ", StateName(study_));
  study_.set_state(v1::Study::STATE_PAUSED);
  study_.clear_waits_for_room();
  SetReason("");
  changed_ = true;
  return absl::OkStatus();
}

void StudyRun::WaitForRoom(const std::string& reason) {
  const bool waits = !reason.empty();
  if (!study_.waits_for_room() && (!waits || study_.state() != v1::Study::STATE_RUNNING)) return;
  study_.set_state(waits ? v1::Study::STATE_PAUSED : v1::Study::STATE_RUNNING);
  study_.set_waits_for_room(waits);
  SetReason(reason);
}

// Takes up a study that has failed or finished.
absl::Status StudyRun::Reopen(bool extended) {
  // To get a lost leader back is no wish to train on.
  const bool repairs = std::ranges::any_of(Leaders(study_, false), [&](const v1::Best& leader) {
    return !holds_.IsAtHand(leader.checkpoint());
  });
  if (Front() == INT64_MAX && !repairs)
    return Refused("Nothing is left to train. ", study_.reason());
  const bool stopped_early =
      study_.state() == v1::Study::STATE_FINISHED && !study_.reason().empty();
  if (stopped_early && (extended || !repairs)) study_.set_stop_rules_lifted(true);
  study_.set_state(v1::Study::STATE_RUNNING);
  study_.clear_reason();
  study_.clear_end_time();
  open_.clear();
  pending_ = {};
  retraining_.Reset();
  early_failures_.clear();
  exhausted_one_ = false;
  for (TrialState& trial : trials_) {
    if (!MayGoOn(trial)) continue;
    SetState(trial, v1::Trial::STATE_PENDING);
    if (trial.newest.state() == v1::Segment::STATE_COMMITTED) continue;
    v1::Segment segment = trial.newest;
    segment.set_state(v1::Segment::STATE_OPEN);
    segment.clear_failures();
    Open(std::move(segment));
  }
  ++news_;
  TakeStock();
  return absl::OkStatus();
}

absl::Status StudyRun::Resume() {
  if (study_.state() == v1::Study::STATE_CANCELLED) {
    return Refused("The study is cancelled, and cannot be resumed");
  }
  if (HasEnded(study_)) return Reopen(false);
  if (!study_.waits_for_room()) study_.set_state(v1::Study::STATE_RUNNING);
  changed_ = true;
  return absl::OkStatus();
}

absl::Status StudyRun::Extend(const v1::ExtendStudyRequest& request) {
  const v1::StudySpec& spec = study_.spec();
  const std::string_view unit = UnitOf(spec);
  if (study_.state() == v1::Study::STATE_CANCELLED || study_.has_replay()) {
    return Refused("A cancelled study or a replay cannot be extended.");
  }
  if (!(unit == "steps" ? request.has_steps() : request.has_epochs())) {
    return Invalid("The study counts ", unit, ", so its new length must be in ", unit, ".");
  }
  const double length = std::max(request.epochs(), static_cast<double>(request.steps()));
  LINEAL_RETURN_IF_ERROR(CheckLength(spec, unit, length));
  if (length == study_.extension().to()) return absl::OkStatus();
  // Shorter runs are behind the others, and trials are compared at equal steps only.
  v1::Extension extension;
  double present = 0;
  for (const TrialState& trial : trials_) {
    if (trial.given_up() || trial.newest.stopped_early()) continue;
    const Params& params = trial.newest.params();
    extension.set_from(std::max(extension.from(), timeline_.SubmittedLength(params)));
    present = std::max(present, timeline_.Length(params));
  }
  if (present == 0) return Refused("No trial can go on: all have stopped or failed.");
  if (length <= present) {
    return Invalid("The new length must be above the present one, ", ExactText(present), " ", unit,
                   ".");
  }
  if (study_.has_extension())
    extension.set_from(std::min(extension.from(), study_.extension().from()));
  extension.set_to(length);
  timeline_ = {spec, study_.steps_per_epoch(), *study_.mutable_extension() = extension};
  rounds_.Load(db_, id_, Front());
  for (TrialState& trial : trials_) {
    if (trial.view.state() == v1::Trial::STATE_FINISHED && MayGoOn(trial)) {
      SetState(trial, v1::Trial::STATE_PENDING);
    }
  }
  if (HasEnded(study_)) LINEAL_RETURN_IF_ERROR(Reopen(true));
  if (const std::optional<std::string> reason = std::exchange(finishing_, std::nullopt)) {
    if (!reason->empty()) study_.set_stop_rules_lifted(true);
    Requeue();
  }
  ++news_;
  TakeStock();
  return absl::OkStatus();
}

absl::Status StudyRun::Cancel(absl::Time now) {
  if (study_.state() == v1::Study::STATE_FINISHED) return Refused("The study is already finished");
  if (study_.state() != v1::Study::STATE_CANCELLED) End(v1::Study::STATE_CANCELLED, "", now);
  return absl::OkStatus();
}

void StudyRun::AddNote(const std::string& note) {
  if (study_.notes_size() < kMaxNotes) study_.add_notes(note);
  changed_ = true;
}

void StudyRun::SetReason(const std::string& reason) {
  changed_ |= reason != study_.reason();
  study_.set_reason(reason);
}

}  // namespace lineal
