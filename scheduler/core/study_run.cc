#include "scheduler/core/study_run.h"

#include "common/failure.h"
#include "common/series.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "common/trainer_spec.h"
#include "scheduler/core/explain.h"
#include "scheduler/core/results.h"
#include "scheduler/core/stop_rules.h"
#include "scheduler/policy/groups.h"

namespace lineal {
namespace {

// So many different trials fail before a study without any result is given up. Fewer might all
// have drawn bad values.
constexpr int kTrialsBeforeHopeless = 8;
// How often the time is stored while nothing else changes.
constexpr double kClockSeconds = 5;
constexpr int kMaxNotes = 100;
// Until a trial has reported the real number.
constexpr int64_t kGuessedStepsPerEpoch = 1000;

}  // namespace

StudyRun::StudyRun(Database& db, ArchiveChanges& changes, StudyRecord record)
    : db_(db),
      id_(record.id),
      study_(std::move(record.study)),
      policy_(PolicyFor(study_.spec().algorithm())),
      timeline_(study_.spec(), study_.steps_per_epoch(), study_.extension()),
      holds_(db, id_, changes) {}

absl::StatusOr<std::unique_ptr<StudyRun>> StudyRun::Load(Database& db, ArchiveChanges& changes,
                                                         StudyRecord record) {
  std::unique_ptr<StudyRun> run(new StudyRun(db, changes, std::move(record)));
  LINEAL_ASSIGN_OR_RETURN(run->space_, Space::Create(run->study_.spec(), run->timeline_));
  for (Database::TrialRecord& stored : db.LoadTrials(run->id_)) {
    TrialState& trial =
        run->trials_.emplace_back(std::move(stored.trial), std::move(stored.newest));
    if (trial.newest.state() != v1::Segment::STATE_OPEN || HasEnded(run->study_)) continue;
    run->SetStep(trial, trial.newest.start_step());
    run->SetState(trial, v1::Trial::STATE_PENDING);
    run->pending_.Add(trial.newest, Pending::End::kBack);
  }
  run->holds_.Add(run->study_.code().digest());
  if (run->trials_.empty()) LINEAL_RETURN_IF_ERROR(run->Plan());
  run->rounds_.Load(db, run->id_, run->Front());
  return run;
}

// Makes the first segments. A study in epochs does it again when it has been measured. Until then
// it has only the trials that it is sure to need, and their segments have no steps.
absl::Status StudyRun::Plan() {
  const v1::StudySpec& spec = study_.spec();
  timeline_ = Timeline(spec, study_.steps_per_epoch(), study_.extension());
  const Timeline timeline =
      timeline_.measured() ? timeline_ : Timeline(spec, kGuessedStepsPerEpoch);
  LINEAL_ASSIGN_OR_RETURN(space_, Space::Create(spec, timeline));
  std::vector<Move> moves = policy_.Start({spec, space_, timeline, study_.replay()});
  if (!timeline_.measured()) moves.resize(spec.population());
  const int64_t first_end = moves.back().next->end_step();
  std::vector<Move> new_trials;
  for (Move& move : moves) {
    v1::Segment& first = *move.next;
    if (!timeline_.measured()) {
      first.clear_end_step();
      first.clear_total_steps();
    }
    if (first.trial() == std::ssize(trials_)) {
      trials_.emplace_back().view.set_id(first.trial());
      new_trials.push_back(std::move(move));
      continue;
    }
    v1::Segment& planned = trials_[first.trial()].newest;
    planned.set_end_step(first.end_step());
    planned.set_total_steps(first.total_steps());
    *planned.mutable_params() = first.params();
    db_.PutSegment(id_, planned);
    changed_trials_.insert(first.trial());
  }
  Apply(std::move(new_trials));

  const int64_t burn_in = timeline_.Step(spec.pbt().burn_in());
  const int64_t first_mutation = burn_in > first_end ? timeline_.BoundaryFrom(burn_in) : first_end;
  const Dimension* warmup = space_.Find(kWarmupSteps);
  if (policy_.Mutates() && spec.space().contains(kWarmupSteps) && warmup->is_mutable() &&
      timeline_.measured() && warmup->high() <= first_mutation) {
    study_.add_notes(absl::StrCat("warmup_steps is at most ", warmup->high(),
                                  ", so warmup is over by the first perturbation at step ",
                                  first_mutation, ". It will be selected, but never mutated."));
  }
  TakeStock();
  return absl::OkStatus();
}

bool StudyRun::MayGoOn(const TrialState& trial) const {
  return !trial.given_up() &&
         (trial.newest.state() != v1::Segment::STATE_COMMITTED || !search().IsLast(trial.newest));
}

// See Rounds.
int64_t StudyRun::Front() const {
  int64_t front = INT64_MAX;
  for (const TrialState& trial : trials_) {
    if (MayGoOn(trial)) front = std::min(front, trial.newest.start_step());
  }
  return front;
}

void StudyRun::SetState(TrialState& trial, v1::Trial::State state) {
  trial.view.set_state(state);
  changed_trials_.insert(trial.view.id());
}

void StudyRun::SetStep(TrialState& trial, int64_t step) {
  study_.set_trained_steps(study_.trained_steps() + step - trial.view.step());
  trial.view.set_step(step);
  changed_trials_.insert(trial.view.id());
}

void StudyRun::CountTime(absl::Time now) {
  if (!running_.empty() && now > counted_) {
    study_.set_active_seconds(study_.active_seconds() + absl::ToDoubleSeconds(now - counted_));
  }
  counted_ = now;
}

void StudyRun::EndAttempt(TrialState& trial, absl::Time now) {
  CountTime(now);
  trial.attempt = 0;
  running_.erase(trial.view.id());
  const bool over = trial.newest.stopped_early() || HasEnded(study_);
  SetState(trial, over             ? v1::Trial::STATE_STOPPED
                  : MayGoOn(trial) ? v1::Trial::STATE_PENDING
                                   : v1::Trial::STATE_FINISHED);
}

bool StudyRun::LooksHopeless() const {
  return study_.committed_segments() == 0 && exhausted_one_ &&
         early_failures_.size() >= std::min<size_t>(trials_.size(), kTrialsBeforeHopeless);
}

bool StudyRun::WantsSlot() const {
  return study_.state() == v1::Study::STATE_RUNNING && pending_.size() > 0 && !LooksHopeless();
}

int64_t StudyRun::Begin(int id, const std::string& worker, absl::Time now) {
  CountTime(now);
  TrialState& trial = trials_[id];
  trial.attempt = db_.AddAttempt(trial.newest.id(), worker);
  trial.limits = LimitsOf(study_);
  SetState(trial, v1::Trial::STATE_RUNNING);
  running_.insert(id);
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
  rounds_.Add(segment);
  for (const v1::Candidate& candidate : segment.candidates()) holds_.Add(candidate.checkpoint());
  EnterCandidates(segment, study_);
  const double own_score = segment.candidates(0).score();
  if (search().IsKept(id) && Beats(study_.spec(), own_score,
                                   study_.has_baseline_score() ? study_.baseline_score() : NAN)) {
    study_.set_baseline_score(own_score);
  }
  study_.set_committed_segments(study_.committed_segments() + 1);
  trial.view.set_score(RankingScore(segment));
  SetStep(trial, segment.end_step());
  EndAttempt(trial, now);
  Advance(now);
}

void StudyRun::Fail(int id, v1::Failure failure, absl::Time now) {
  TrialState& trial = trials_[id];
  v1::Segment& segment = trial.newest;
  db_.FailAttempt(trial.attempt, failure);
  SetStep(trial, segment.start_step());
  EndAttempt(trial, now);

  if (failure.kind() != v1::Failure::KIND_LOST) {
    const std::string& message = failure.message();
    db_.AddLog(id_, id, now,
               absl::StrCat("lineal: the segment after step ", segment.start_step(),
                            " failed: ", message.substr(0, message.find('\n')), "\n"));
    failure.set_message(message + LeftOutHint(study_.code(), message));
    study_.set_failed_attempts(study_.failed_attempts() + 1);
    *segment.mutable_last_failure() = *study_.mutable_last_failure() = failure;
    if (!LowerBatchSize(trial.limits, failure, study_)) {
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
    pending_.Add(segment, try_others ? Pending::End::kBack : Pending::End::kFront);
  }
  if (failure.kind() == v1::Failure::KIND_INVALID_JOB && !HasEnded(study_)) {
    End(v1::Study::STATE_FAILED, failure.message(), now);
  }
  Advance(now);
}

Snapshot StudyRun::TakeSnapshot(v1::Segment::State waiting) const {
  Snapshot snapshot{.rounds = rounds_.all()};
  for (const TrialState& trial : trials_) {
    if (!MayGoOn(trial)) continue;
    const v1::Segment& segment = trial.newest;
    if (segment.state() == waiting) snapshot.waiting.push_back(&segment);
    if (segment.state() != v1::Segment::STATE_COMMITTED)
      ++snapshot.unfinished[segment.start_step()];
  }
  return snapshot;
}

void StudyRun::Open(v1::Segment segment) {
  TrialState& trial = trials_[segment.trial()];
  trial.newest = std::move(segment);
  db_.PutSegment(id_, trial.newest);
  SetState(trial, v1::Trial::STATE_PENDING);
  pending_.Add(trial.newest, Pending::End::kBack);
}

void StudyRun::Apply(std::vector<Move> moves) {
  std::ranges::sort(moves, {}, [](const Move& move) { return move.decision.trial(); });
  FormGroups(search(), FusedGroupSize(study_.spec()), moves);
  for (Move& move : moves) {
    v1::Decision& decision = move.decision;
    TrialState& trial = trials_[decision.trial()];
    decision.set_reason(Explain(search(), decision));
    if (move.next) {
      move.next->set_reason(decision.reason());
      Open(*std::move(move.next));
      decision.set_segment(trial.newest.id());
    } else {
      trial.view.set_reason(decision.reason());
      SetState(trial, decision.action() == v1::Decision::ACTION_GIVE_UP ? v1::Trial::STATE_FAILED
                                                                        : v1::Trial::STATE_STOPPED);
    }
    db_.AddDecision(id_, decision);
  }
}

// Asks the policy what comes next, if it is time to.
void StudyRun::Advance(absl::Time now) {
  const v1::StudySpec& spec = study_.spec();
  const auto settled = [&] { return running_.empty() && pending_.size() == 0; };
  const auto may_decide = [&] { return settled() || spec.asynchronous(); };
  if (HasEnded(study_)) return;
  const std::string& cause = study_.last_failure().message();
  if (LooksHopeless() && running_.empty()) {
    return End(v1::Study::STATE_FAILED, "No trial has finished a segment. " + cause, now);
  }
  if (!may_decide()) return;

  // Nobody is compared before the failed ranges have been tried again.
  Apply(policy_.Recover(search(), TakeSnapshot(v1::Segment::STATE_FAILED)));
  const int64_t front = Front();
  if (may_decide() && front != INT64_MAX) {
    rounds_.Prune(front);
    const Snapshot snapshot = TakeSnapshot(v1::Segment::STATE_COMMITTED);
    int64_t reached = snapshot.unfinished.empty() ? INT64_MAX : snapshot.unfinished.begin()->first;
    for (const v1::Segment* own : snapshot.waiting) reached = std::min(reached, own->end_step());
    if (const std::string why = StopByScore(study_, timeline_, reached); !why.empty()) {
      return End(v1::Study::STATE_FINISHED, why, now);
    }
    if (!snapshot.waiting.empty()) Apply(policy_.Decide(search(), snapshot));
  }
  if (!settled()) return TakeStock();

  if (Front() != INT64_MAX) {
    const int64_t step = TakeSnapshot(v1::Segment::STATE_FAILED).unfinished.begin()->first;
    End(v1::Study::STATE_FAILED, absl::StrCat("Every trial fails after step ", step, ". ", cause),
        now);
  } else if (study_.has_best()) {
    End(v1::Study::STATE_FINISHED, "", now);
  } else {
    End(v1::Study::STATE_FAILED, absl::StrCat("No checkpoint has a finite ", spec.metric(), "."),
        now);
  }
}

void StudyRun::Tick(absl::Time now) {
  if (HasEnded(study_)) return;
  const double stored = std::floor(study_.active_seconds() / kClockSeconds);
  CountTime(now);
  changed_ |= study_.active_seconds() >= (stored + 1) * kClockSeconds;
  const std::string why = StopByTime(study_);
  if (!why.empty()) End(v1::Study::STATE_FINISHED, why, now);
}

void StudyRun::End(v1::Study::State state, const std::string& reason, absl::Time now) {
  study_.set_state(state);
  study_.set_reason(reason);
  *study_.mutable_end_time() = ToTimestamp(now);
  for (TrialState& trial : trials_) {
    if (trial.view.state() != v1::Trial::STATE_PENDING) continue;
    const bool failing = state == v1::Study::STATE_FAILED && trial.newest.failures() > 0 &&
                         trial.newest.state() != v1::Segment::STATE_COMMITTED;
    SetState(trial, failing ? v1::Trial::STATE_FAILED : v1::Trial::STATE_STOPPED);
  }
  TakeStock();
}

// Counts the steps to expect, and lets go of the checkpoints that nothing needs any more.
void StudyRun::TakeStock() {
  std::set<std::string> needed = {study_.code().digest(), study_.best().checkpoint()};
  for (const v1::Best& kept : study_.next_best()) needed.insert(kept.checkpoint());
  // Any other study may be resumed or extended.
  const bool cancelled = study_.state() == v1::Study::STATE_CANCELLED;
  if (!cancelled) rounds_.AddDonors(search(), Front(), needed);
  int64_t planned_steps = 0;
  for (const TrialState& trial : trials_) {
    const v1::Segment& segment = trial.newest;
    planned_steps += MayGoOn(trial) ? search().LastStep(segment) : trial.view.step();
    if (cancelled || trial.given_up()) continue;
    needed.insert(segment.candidates().empty() ? segment.parent_checkpoint()
                                               : segment.candidates(0).checkpoint());
  }
  holds_.KeepOnly(needed);
  const int64_t budget = study_.spec().population() * timeline_.Step(timeline_.longest());
  study_.set_planned_steps(std::min(planned_steps, budget));
  changed_ = true;
}

absl::Status StudyRun::Pause() {
  if (HasEnded(study_)) return Refused("The study is already ", StateName(study_));
  study_.set_state(v1::Study::STATE_PAUSED);
  SetReason("");
  changed_ = true;
  return absl::OkStatus();
}

// Takes up a study that has failed or finished.
absl::Status StudyRun::Reopen(absl::Time now) {
  if (Front() == INT64_MAX) return Refused("Nothing is left to train. ", study_.reason());
  const bool stopped_early =
      study_.state() == v1::Study::STATE_FINISHED && !study_.reason().empty();
  if (stopped_early) study_.set_stop_rules_lifted(true);
  study_.set_state(v1::Study::STATE_RUNNING);
  study_.clear_reason();
  study_.clear_end_time();
  pending_ = {};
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
  Advance(now);
  return absl::OkStatus();
}

absl::Status StudyRun::Resume(absl::Time now) {
  if (study_.state() == v1::Study::STATE_CANCELLED) {
    return Refused("The study is cancelled, and cannot be resumed");
  }
  if (HasEnded(study_)) return Reopen(now);
  study_.set_state(v1::Study::STATE_RUNNING);
  changed_ = true;
  return absl::OkStatus();
}

absl::Status StudyRun::Extend(const v1::ExtendStudyRequest& request, absl::Time now) {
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
  if (HasEnded(study_)) LINEAL_RETURN_IF_ERROR(Reopen(now));
  Advance(now);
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
