// A study's attempts, from their beginning to a commit or a failure.
#include "common/failure.h"
#include "common/series.h"
#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "scheduler/core/results.h"
#include "scheduler/core/study_run.h"
#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

// So many different trials fail before a study without any result is given up. Fewer might all
// have drawn bad values.
constexpr int kTrialsBeforeHopeless = 8;

}  // namespace

bool StudyRun::LooksHopeless() const {
  return study_.committed_segments() == 0 && exhausted_one_ &&
         early_failures_.size() >= std::min<size_t>(trials_.size(), kTrialsBeforeHopeless);
}

bool StudyRun::WantsSlot() const {
  return study_.state() == v1::Study::STATE_RUNNING && pending_.admitted() > 0 && !LooksHopeless();
}

const v1::Segment& StudyRun::segment(int64_t id) const {
  const auto open = open_.find(id);
  return open != open_.end() ? trials_[open->second].newest : retraining_.orders().at(id);
}

int64_t StudyRun::step(int64_t id) const {
  return open_.contains(id) ? trials_[open_.at(id)].view.step() : segment(id).start_step();
}

int64_t StudyRun::Begin(int64_t id, const std::string& worker, absl::Time now) {
  CountTime(now);
  if (open_.contains(id)) SetState(trials_[open_.at(id)], v1::Trial::STATE_RUNNING);
  changed_ = true;
  limits_[id] = LimitsOf(study_);
  return running_[id] = db_.AddAttempt(segment(id), worker);
}

void StudyRun::EndAttempt(int64_t id, absl::Time now) {
  CountTime(now);
  running_.erase(id);
  limits_.erase(id);
  changed_ = true;
  if (!open_.contains(id)) return;
  TrialState& trial = trials_[open_.at(id)];
  if (trial.newest.state() != v1::Segment::STATE_OPEN) {
    open_.erase(id);
    ++news_;
  }
  const bool over = trial.newest.stopped_early() || HasEnded(study_);
  SetState(trial, over             ? v1::Trial::STATE_STOPPED
                  : MayGoOn(trial) ? v1::Trial::STATE_PENDING
                                   : v1::Trial::STATE_FINISHED);
}

std::vector<int64_t> StudyRun::TakeFutile() {
  std::vector<int64_t> futile = std::exchange(stranded_, {});
  if (!HasEnded(study_) && !finishing_) return futile;
  for (const auto [id, attempt] : running_) {
    if (HasEnded(study_) || open_.contains(id)) futile.push_back(id);
  }
  return futile;
}

bool StudyRun::Measure(int64_t steps_per_epoch, absl::Time now) {
  if (UnitOf(study_.spec()) != "epochs") return false;
  std::string problem;
  if (steps_per_epoch <= 0 || steps_per_epoch > int64_t{1} << 40) {
    problem =
        "The job counts epochs, but the trial does not say how many steps an epoch has. Pass "
        "steps_per_epoch to lineal.segments(), or give the job's length in `steps`.";
  } else if (!timeline_.measured()) {
    study_.set_steps_per_epoch(steps_per_epoch);
    problem = Plan().message();
    if (problem.empty()) return true;
  } else if (steps_per_epoch != study_.steps_per_epoch()) {
    problem =
        absl::StrCat("One trial has ", study_.steps_per_epoch(), " steps per epoch and ",
                     "another has ", steps_per_epoch, ". Trials are compared at equal steps, ",
                     "so to search the batch size, give the job's length in `steps`.");
  }
  if (!problem.empty()) End(v1::Study::STATE_FAILED, problem, now);
  return false;
}

absl::Status StudyRun::AddMetrics(int64_t id, const trial::v1::Metrics& metrics) {
  const v1::Segment& trained = segment(id);
  int64_t last_step = 0;
  for (const v1::Series& series : metrics.series()) {
    LINEAL_RETURN_IF_ERROR(CheckSeries(series, trained.start_step() + 1, trained.end_step()));
    LINEAL_RETURN_IF_ERROR(metric_names_.Admit(series.name()));
    study_.set_received_points(study_.received_points() + PointCount(series));
    last_step = std::max(last_step, db_.AddPoints(running_.at(id), series));
  }
  changed_ = true;
  if (open_.contains(id) && last_step > step(id)) {
    db_.SetProgress(running_.at(id), last_step);
    SetStep(trials_[open_.at(id)], last_step);
  }
  return absl::OkStatus();
}

void StudyRun::Commit(int64_t id, const worker::v1::Result& result, absl::Time now) {
  absl::StatusOr<v1::Segment> scored =
      ScoreResult(db_, study_.spec(), metric_names_, running_.at(id), segment(id), result);
  const auto fail = [&](v1::Failure::Kind kind, std::string_view message) {
    Fail(id, MakeFailure(kind, v1::Failure::PHASE_EVALUATE, message), now);
  };
  if (!scored.ok()) {
    // A metric that other segments have reported is no fault of the job's.
    const bool lapse = absl::IsNotFound(scored.status()) && study_.committed_segments() > 0;
    fail(lapse ? v1::Failure::KIND_ERROR : v1::Failure::KIND_INVALID_JOB,
         scored.status().message());
  } else if (open_.contains(id)) {
    CommitOpen(*std::move(scored), now);
  } else if (scored->end_step() != segment(id).end_step()) {
    if (retraining_.CountFailure(id) > study_.spec().max_retries()) retraining_.GiveUp(id);
    fail(v1::Failure::KIND_LOST, "The trial stopped earlier than it did the first time.");
  } else {
    CommitRetrained(*std::move(scored), now);
  }
}

void StudyRun::PinPrecision(const v1::Segment& committed) {
  if (study_.spec().trainer().precision() == "auto") precision_ = committed.execution().precision();
}

void StudyRun::CommitOpen(v1::Segment scored, absl::Time now) {
  TrialState& trial = trials_[scored.trial()];
  v1::Segment& segment = trial.newest = std::move(scored);
  db_.CommitAttempt(running_.at(segment.id()), segment.end_step());
  db_.PutSegment(id_, segment);
  rounds_.Add(segment);
  PinPrecision(segment);
  Keep(segment);
  const double own_score = segment.candidates(0).score();
  if (search().IsKept(segment.trial()) &&
      Beats(study_.spec(), own_score,
            study_.has_baseline_score() ? study_.baseline_score() : NAN)) {
    study_.set_baseline_score(own_score);
  }
  study_.set_committed_segments(study_.committed_segments() + 1);
  trial.view.set_score(RankingScore(segment));
  SetStep(trial, segment.end_step());
  EndAttempt(segment.id(), now);
}

void StudyRun::CommitRetrained(v1::Segment scored, absl::Time now) {
  const int64_t id = scored.id();
  const absl::StatusOr<v1::Segment> counts = retraining_.Commit(running_.at(id), std::move(scored));
  EndAttempt(id, now);
  if (!counts.ok())
    return End(v1::Study::STATE_FAILED, std::string(counts.status().message()), now);
  const std::string outcome = absl::StrCat(
      "the checkpoint at step ", counts->end_step(), " was lost, and is trained again, ",
      counts->id() == id ? "with the same bytes" : "with other bytes");
  db_.AddLog(id_, counts->trial(), now, absl::StrCat("lineal: ", outcome, "\n"));
  effects_.log.push_back(
      absl::StrCat("In ", study_.name(), ", trial ", counts->trial(), ": ", outcome, "."));
  study_.set_retrained_segments(study_.retrained_segments() + 1);
  Supersede(*counts);
  // At once, or the new checkpoint might be let go before anything refers to it.
  Mend(now);
  TakeStock();
}

// Records a failure that is the trial's. Returns whether it uses up a retry.
bool StudyRun::Charge(int64_t id, v1::Failure& failure, absl::Time now) {
  const std::string message = failure.message();
  const std::string what =
      absl::StrCat("the segment after step ", segment(id).start_step(), " failed: ", Gist(message));
  db_.AddLog(id_, segment(id).trial(), now, absl::StrCat("lineal: ", what, "\n"));
  effects_.log.push_back(
      absl::StrCat("In ", study_.name(), ", trial ", segment(id).trial(), ": ", what));
  failure.set_message(message + LeftOutHint(study_.code(), message));
  study_.set_failed_attempts(study_.failed_attempts() + 1);
  *study_.mutable_last_failure() = failure;
  return !LowerBatchSize(limits_[id], failure, study_);
}

void StudyRun::Fail(int64_t id, v1::Failure failure, absl::Time now) {
  db_.FailAttempt(running_.at(id), failure);
  const bool own_fault = failure.kind() != v1::Failure::KIND_LOST;
  const bool charged = own_fault && Charge(id, failure, now);
  const bool invalid = failure.kind() == v1::Failure::KIND_INVALID_JOB;
  std::string fatal = invalid ? failure.message() : "";
  needs_mending_ |= !open_.contains(id) || holds_.IsLost(segment(id).parent_checkpoint());

  if (open_.contains(id)) {
    TrialState& trial = trials_[open_.at(id)];
    v1::Segment& open = trial.newest;
    SetStep(trial, open.start_step());
    if (own_fault) {
      *open.mutable_last_failure() = failure;
      open.set_failures(open.failures() + charged);
      if (charged && study_.committed_segments() == 0) early_failures_.insert(open.trial());
      if (open.failures() > study_.spec().max_retries() || invalid) {
        open.set_state(v1::Segment::STATE_FAILED);
        exhausted_one_ = true;
      }
      db_.PutSegment(id_, open);
    }
    // Once one trial has failed for good, whether any can work is best learnt from new ones.
    const bool try_others = exhausted_one_ && study_.committed_segments() == 0;
    if (open.state() == v1::Segment::STATE_OPEN && !finishing_) {
      pending_.Add(open, try_others ? Pending::End::kBack : Pending::End::kFront);
    }
  } else if (charged && retraining_.CountFailure(id) > study_.spec().max_retries()) {
    fatal = absl::StrCat("The checkpoint of trial ", segment(id).trial(), " at step ",
                         segment(id).end_step(), " is lost, and training it again keeps failing. ",
                         failure.message());
  }
  EndAttempt(id, now);
  if ((invalid || !fatal.empty()) && !HasEnded(study_)) End(v1::Study::STATE_FAILED, fatal, now);
}

}  // namespace lineal
