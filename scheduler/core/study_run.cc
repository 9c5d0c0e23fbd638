#include "scheduler/core/study_run.h"

#include "absl/strings/match.h"
#include "common/failure.h"
#include "common/series.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "scheduler/core/results.h"

namespace lineal {
namespace {

// So many different trials fail before a study without any result is given up. Fewer might all
// have drawn bad values.
constexpr int kTrialsBeforeHopeless = 8;

// A file that the snapshot lacks is a likely cause, and one that is hard to guess.
std::string LeftOutHint(const v1::Code& code, const std::string& message) {
  if (!absl::StrContainsIgnoreCase(message, "no such file") &&
      !absl::StrContainsIgnoreCase(message, "not found")) {
    return "";
  }
  for (const std::string& path : code.left_out()) {
    if (!absl::StrContains(message, path)) continue;
    return absl::StrCat("\n", path, " is ignored, so the job's snapshot does not have it. ",
                        "Trials find the job's own folder in $LINEAL_JOB_DIR.");
  }
  return "";
}

}  // namespace

StudyRun::StudyRun(Database& db, ArchiveChanges& changes, StudyRecord record)
    : db_(db),
      id_(record.id),
      study_(std::move(record.study)),
      timeline_(study_.spec(), study_.steps_per_epoch()),
      holds_(db, id_, changes) {}

absl::StatusOr<std::unique_ptr<StudyRun>> StudyRun::Load(Database& db, ArchiveChanges& changes,
                                                         StudyRecord record) {
  std::unique_ptr<StudyRun> run(new StudyRun(db, changes, std::move(record)));
  for (Database::TrialRecord& stored : db.LoadTrials(run->id_)) {
    TrialState& trial =
        run->trials_.emplace_back(std::move(stored.trial), std::move(stored.newest));
    if (trial.newest.state() != v1::Segment::STATE_OPEN || HasEnded(run->study_)) continue;
    run->SetStep(trial, trial.newest.start_step());
    run->EndAttempt(trial, v1::Trial::STATE_PENDING);
    run->pending_.Add(trial.view.id(), trial.newest.parent(), Pending::End::kBack);
  }
  run->holds_.Add(run->study_.code().digest());
  if (run->trials_.empty()) LINEAL_RETURN_IF_ERROR(run->Plan());
  LINEAL_ASSIGN_OR_RETURN(run->space_, Space::Create(run->study_.spec(), run->timeline_));
  return run;
}

// Makes the first segments. A study in epochs does it again when it has been measured.
absl::Status StudyRun::Plan() {
  const v1::StudySpec& spec = study_.spec();
  timeline_ = Timeline(spec, study_.steps_per_epoch());
  LINEAL_ASSIGN_OR_RETURN(space_, Space::Create(spec, timeline_));
  for (v1::Segment& first : PolicyFor(spec.algorithm()).Start({spec, space_, timeline_})) {
    if (first.trial() == std::ssize(trials_)) {
      trials_.emplace_back().view.set_id(first.trial());
      Open(std::move(first));
      continue;
    }
    v1::Segment& planned = trials_[first.trial()].newest;
    planned.set_end_step(first.end_step());
    planned.set_total_steps(first.total_steps());
    *planned.mutable_params() = first.params();
    db_.PutSegment(id_, planned);
    changed_trials_.insert(first.trial());
  }
  const Dimension* warmup = space_.Find(kWarmupSteps);
  const int64_t first_mutation =
      timeline_.NextBoundary(std::max<int64_t>(timeline_.Step(spec.pbt().burn_in()) - 1, 0));
  if (spec.space().contains(kWarmupSteps) && warmup->is_mutable() && timeline_.measured() &&
      warmup->high() <= first_mutation) {
    study_.add_notes(absl::StrCat("warmup_steps is at most ", warmup->high(),
                                  ", so warmup is over ", "by the first perturbation at step ",
                                  first_mutation, ". It will be selected, but never mutated."));
  }
  TakeStock();
  return absl::OkStatus();
}

void StudyRun::Open(v1::Segment segment) {
  TrialState& trial = trials_[segment.trial()];
  trial.newest = std::move(segment);
  db_.PutSegment(id_, trial.newest);
  trial.view.set_state(v1::Trial::STATE_PENDING);
  changed_trials_.insert(trial.view.id());
  pending_.Add(trial.view.id(), trial.newest.parent(), Pending::End::kBack);
}

void StudyRun::SetStep(TrialState& trial, int64_t step) {
  study_.set_trained_steps(study_.trained_steps() + step - trial.view.step());
  trial.view.set_step(step);
  changed_trials_.insert(trial.view.id());
}

void StudyRun::EndAttempt(TrialState& trial, v1::Trial::State state) {
  trial.attempt = 0;
  trial.view.set_state(state);
  running_.erase(trial.view.id());
}

bool StudyRun::LooksHopeless() const {
  return study_.committed_segments() == 0 && exhausted_one_ &&
         early_failures_.size() >= std::min<size_t>(trials_.size(), kTrialsBeforeHopeless);
}

bool StudyRun::WantsSlot() const {
  return study_.state() == v1::Study::STATE_RUNNING && pending_.size() > 0 && !LooksHopeless();
}

int64_t StudyRun::Begin(int id, const std::string& worker) {
  TrialState& trial = trials_[id];
  trial.attempt = db_.AddAttempt(trial.newest.id(), worker);
  trial.micro_batch_limit = study_.max_micro_batch_size();
  trial.eval_batch_limit = study_.max_eval_batch_size();
  trial.view.set_state(v1::Trial::STATE_RUNNING);
  running_.insert(id);
  changed_trials_.insert(id);
  return trial.attempt;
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

absl::Status StudyRun::AddMetrics(int id, const trial::v1::Metrics& metrics) {
  TrialState& trial = trials_[id];
  int64_t last_step = 0;
  for (const v1::Series& series : metrics.series()) {
    LINEAL_RETURN_IF_ERROR(
        CheckSeries(series, trial.newest.start_step() + 1, trial.newest.end_step()));
    last_step = std::max(last_step, db_.AddPoints(trial.attempt, series));
  }
  if (last_step > trial.view.step()) {
    db_.SetProgress(trial.attempt, last_step);
    SetStep(trial, last_step);
  }
  return absl::OkStatus();
}

void StudyRun::Commit(int id, const worker::v1::Result& result, absl::Time now) {
  TrialState& trial = trials_[id];
  absl::StatusOr<v1::Segment> scored =
      ScoreResult(db_, study_.spec(), trial.attempt, trial.newest, result);
  if (!scored.ok()) {
    // A metric that other segments have reported is no fault of the job's.
    const bool lapse = absl::IsNotFound(scored.status()) && study_.committed_segments() > 0;
    const auto kind = lapse ? v1::Failure::KIND_ERROR : v1::Failure::KIND_INVALID_JOB;
    return Fail(id, MakeFailure(kind, v1::Failure::PHASE_EVALUATE, scored.status().message()), now);
  }
  v1::Segment& segment = trial.newest = *std::move(scored);
  db_.CommitAttempt(trial.attempt, segment.end_step());
  db_.PutSegment(id_, segment);
  for (const v1::Candidate& candidate : segment.candidates()) holds_.Add(candidate.checkpoint());
  EnterCandidates(segment, study_);
  study_.set_committed_segments(study_.committed_segments() + 1);
  trial.view.set_score(RankingScore(segment));
  SetStep(trial, segment.end_step());
  EndAttempt(trial, segment.stopped_early() ? v1::Trial::STATE_STOPPED
                    : IsLast(segment)       ? v1::Trial::STATE_FINISHED
                                            : v1::Trial::STATE_PENDING);
  Advance(now);
}

// Returns whether the next attempt will have a smaller batch than the one that failed.
bool StudyRun::LowerBatchSize(const TrialState& trial, const v1::Failure& failure) {
  const bool training = failure.phase() == v1::Failure::PHASE_TRAIN;
  const int size = failure.batch_size();
  const int given = training ? trial.micro_batch_limit : trial.eval_batch_limit;
  if (failure.kind() != v1::Failure::KIND_OUT_OF_MEMORY || size < 2 ||
      (given > 0 && size > given) ||
      (!training && failure.phase() != v1::Failure::PHASE_EVALUATE)) {
    return false;
  }
  const int limit = training ? study_.max_micro_batch_size() : study_.max_eval_batch_size();
  if (limit == 0 || size <= limit) {
    training ? study_.set_max_micro_batch_size(size / 2) : study_.set_max_eval_batch_size(size / 2);
    study_.add_notes(absl::StrCat(training ? "Training" : "Evaluation", " ran out of memory with ",
                                  size, " examples a pass, and now takes at most ", size / 2,
                                  training ? ". The effective batch is the same." : "."));
  }
  return true;
}

void StudyRun::Fail(int id, v1::Failure failure, absl::Time now) {
  TrialState& trial = trials_[id];
  v1::Segment& segment = trial.newest;
  db_.FailAttempt(trial.attempt, failure);
  SetStep(trial, segment.start_step());
  EndAttempt(trial, HasEnded(study_) ? v1::Trial::STATE_STOPPED : v1::Trial::STATE_PENDING);

  if (failure.kind() != v1::Failure::KIND_LOST) {
    const std::string& message = failure.message();
    db_.AddLog(id_, id, now,
               absl::StrCat("lineal: the segment after step ", segment.start_step(),
                            " failed: ", message.substr(0, message.find('\n')), "\n"));
    failure.set_message(message + LeftOutHint(study_.code(), message));
    study_.set_failed_attempts(study_.failed_attempts() + 1);
    *segment.mutable_last_failure() = *study_.mutable_last_failure() = failure;
    if (!LowerBatchSize(trial, failure)) {
      segment.set_failures(segment.failures() + 1);
      if (study_.committed_segments() == 0) early_failures_.insert(id);
    }
    if (segment.failures() > study_.spec().max_retries() ||
        failure.kind() == v1::Failure::KIND_INVALID_JOB) {
      segment.set_state(v1::Segment::STATE_FAILED);
      exhausted_one_ = true;
    }
    db_.PutSegment(id_, segment);
  }
  if (segment.state() == v1::Segment::STATE_OPEN) {
    // Once one trial has failed for good, whether any can work is best learnt from new ones.
    const bool try_others = exhausted_one_ && study_.committed_segments() == 0;
    pending_.Add(id, segment.parent(), try_others ? Pending::End::kBack : Pending::End::kFront);
  }
  if (failure.kind() == v1::Failure::KIND_INVALID_JOB) {
    End(v1::Study::STATE_FAILED, failure.message(), now);
  }
  Advance(now);
}

void StudyRun::Advance(absl::Time now) {
  if (HasEnded(study_) || !running_.empty()) return;
  const std::string& cause = study_.last_failure().message();
  if (LooksHopeless()) {
    return End(v1::Study::STATE_FAILED, "No trial has finished a segment. " + cause, now);
  }
  const v1::StudySpec& spec = study_.spec();
  while (pending_.size() == 0) {
    std::vector<const v1::Segment*> newest;
    const v1::Segment* failed = nullptr;
    for (const TrialState& trial : trials_) {
      if (trial.view.state() == v1::Trial::STATE_FAILED) continue;
      newest.push_back(&trial.newest);
      if (trial.newest.state() == v1::Segment::STATE_FAILED) failed = &trial.newest;
    }
    std::vector<Decision> decisions =
        PolicyFor(spec.algorithm()).Decide({spec, space_, timeline_}, newest);
    if (decisions.empty() && failed != nullptr) {
      return End(v1::Study::STATE_FAILED,
                 absl::StrCat("Every trial fails after step ", failed->start_step(), ". ", cause),
                 now);
    }
    if (decisions.empty()) {
      if (study_.has_best()) return End(v1::Study::STATE_FINISHED, "", now);
      return End(v1::Study::STATE_FAILED,
                 absl::StrCat("No checkpoint has a finite ", spec.metric(), "."), now);
    }
    for (Decision& decision : decisions) {
      if (decision.next) {
        Open(*std::move(decision.next));
      } else {
        trials_[decision.trial].view.set_state(v1::Trial::STATE_FAILED);
        changed_trials_.insert(decision.trial);
      }
    }
    TakeStock();
  }
}

void StudyRun::End(v1::Study::State state, const std::string& reason, absl::Time now) {
  study_.set_state(state);
  study_.set_reason(reason);
  *study_.mutable_end_time() = ToTimestamp(now);
  for (TrialState& trial : trials_) {
    if (trial.view.state() != v1::Trial::STATE_PENDING) continue;
    const bool failing = state == v1::Study::STATE_FAILED && trial.newest.failures() > 0 &&
                         trial.newest.state() != v1::Segment::STATE_COMMITTED;
    trial.view.set_state(failing ? v1::Trial::STATE_FAILED : v1::Trial::STATE_STOPPED);
    changed_trials_.insert(trial.view.id());
  }
  TakeStock();
}

int64_t StudyRun::RoundStart() const {
  int64_t step = 0;
  for (const TrialState& trial : trials_) step = std::max(step, trial.newest.start_step());
  return step;
}

// Counts the steps to expect, and lets go of the checkpoints that nothing needs any more.
void StudyRun::TakeStock() {
  // A failed study keeps what it needs to be resumed.
  const bool may_go_on = !HasEnded(study_) || study_.state() == v1::Study::STATE_FAILED;
  int64_t planned_steps = 0;
  const int64_t round_start = RoundStart();
  for (const TrialState& trial : trials_) {
    const bool over = trial.view.state() == v1::Trial::STATE_FAILED || trial.newest.stopped_early();
    planned_steps += over && !HasEnded(study_) ? trial.view.step() : trial.newest.total_steps();
  }
  if (study_.state() == v1::Study::STATE_FINISHED) planned_steps = study_.trained_steps();
  study_.set_planned_steps(planned_steps);

  std::set<std::string> needed = {study_.code().digest(), study_.best().checkpoint()};
  for (const v1::Best& kept : study_.next_best()) needed.insert(kept.checkpoint());
  for (const TrialState& trial : trials_) {
    const v1::Segment& segment = trial.newest;
    // Even a committed segment's parent may yet serve a trial that fails in this round.
    if (may_go_on && segment.start_step() == round_start)
      needed.insert(segment.parent_checkpoint());
    if (!segment.candidates().empty() && study_.state() != v1::Study::STATE_CANCELLED) {
      needed.insert(segment.candidates(0).checkpoint());
    }
  }
  holds_.KeepOnly(needed);
  changed_ = true;
}

absl::Status StudyRun::Pause() {
  if (HasEnded(study_)) return Refused("The study is already ", StateName(study_));
  study_.set_state(v1::Study::STATE_PAUSED);
  SetReason("");
  changed_ = true;
  return absl::OkStatus();
}

absl::Status StudyRun::Resume() {
  if (study_.state() == v1::Study::STATE_FAILED) {
    std::vector<int> unfinished;
    const int64_t round_start = RoundStart();
    for (const TrialState& trial : trials_) {
      const v1::Segment& segment = trial.newest;
      if (segment.start_step() == round_start &&
          (segment.state() != v1::Segment::STATE_COMMITTED || !IsLast(segment))) {
        unfinished.push_back(segment.trial());
      }
    }
    if (unfinished.empty()) return Refused("Nothing is left to train. ", study_.reason());
    pending_ = {};
    early_failures_.clear();
    exhausted_one_ = false;
    for (const int id : unfinished) {
      v1::Segment segment = trials_[id].newest;
      trials_[id].view.set_state(v1::Trial::STATE_PENDING);
      changed_trials_.insert(id);
      if (segment.state() == v1::Segment::STATE_COMMITTED) continue;
      segment.set_state(v1::Segment::STATE_OPEN);
      segment.clear_failures();
      Open(std::move(segment));
    }
    study_.clear_end_time();
  } else if (HasEnded(study_)) {
    return Refused("The study is ", StateName(study_), ", and cannot be resumed");
  }
  study_.set_state(v1::Study::STATE_RUNNING);
  changed_ = true;
  return absl::OkStatus();
}

absl::Status StudyRun::Cancel(absl::Time now) {
  if (study_.state() == v1::Study::STATE_FINISHED) return Refused("The study is already finished");
  if (study_.state() != v1::Study::STATE_CANCELLED) End(v1::Study::STATE_CANCELLED, "", now);
  return absl::OkStatus();
}

void StudyRun::SetReason(const std::string& reason) {
  changed_ |= reason != study_.reason();
  study_.set_reason(reason);
}

bool StudyRun::Flush() {
  if (!changed_ && changed_trials_.empty()) return false;
  for (const int id : changed_trials_) {
    TrialState& trial = trials_[id];
    *trial.view.mutable_params() = trial.newest.params();
    db_.PutTrial(id_, trial.view, trial.newest.id());
  }
  study_.set_running_segments(running_.size());
  db_.UpdateStudy(id_, study_);
  changed_trials_.clear();
  changed_ = false;
  return true;
}

}  // namespace lineal
