// The search itself: asking the policy, and carrying out its moves.
#include "scheduler/core/study_run.h"

#include "common/failure.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "common/trainer_spec.h"
#include "scheduler/core/explain.h"
#include "scheduler/core/stop_rules.h"
#include "scheduler/policy/groups.h"

namespace lineal {
namespace {

// How often the time is stored while nothing else changes.
constexpr double kClockSeconds = 5;
// Until a trial has reported the real number.
constexpr int64_t kGuessedStepsPerEpoch = 1000;
// Asking the policy takes time in proportion to the population. While the queue is long, no slot
// waits for its answer, so an asynchronous study asks once for this share of the queue.
constexpr size_t kDecisionsPerQueue = 8;

}  // namespace

StudyRun::StudyRun(Database& db, Copies& copies, Effects& effects, StudyRecord record)
    : db_(db),
      effects_(effects),
      id_(record.id),
      study_(std::move(record.study)),
      policy_(PolicyFor(study_.spec().algorithm())),
      timeline_(study_.spec(), study_.steps_per_epoch(), study_.extension()),
      holds_(db, id_, copies),
      retraining_(db, id_, holds_) {
  if (HasEnded(study_)) logged_state_ = study_.state();
}

absl::StatusOr<std::unique_ptr<StudyRun>> StudyRun::Load(Database& db, Copies& copies,
                                                         Effects& effects, StudyRecord record,
                                                         const Attempts& under_way,
                                                         absl::Time now) {
  std::unique_ptr<StudyRun> run(new StudyRun(db, copies, effects, std::move(record)));
  LINEAL_ASSIGN_OR_RETURN(run->space_, Space::Create(run->study_.spec(), run->timeline_));
  run->counted_ = now;
  for (Database::TrialRecord& stored : db.LoadTrials(run->id_)) {
    TrialState& trial =
        run->trials_.emplace_back(std::move(stored.trial), std::move(stored.newest));
    if (trial.newest.state() != v1::Segment::STATE_OPEN || HasEnded(run->study_)) continue;
    run->open_[trial.newest.id()] = trial.view.id();
    if (const auto attempt = under_way.find(trial.newest.id()); attempt != under_way.end()) {
      run->running_.insert(*attempt);
    } else if (trial.view.state() != v1::Trial::STATE_PENDING) {
      run->SetStep(trial, trial.newest.start_step());
      run->SetState(trial, v1::Trial::STATE_PENDING);
    }
  }
  run->Requeue();
  if (run->trials_.empty()) LINEAL_RETURN_IF_ERROR(run->Plan());
  run->rounds_.Load(db, run->id_, run->Front());
  db.LoadSegments(run->id_, [&](const v1::Segment& any) {
    run->PinPrecision(any);
    return false;
  });
  run->TakeStock();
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
  open_[trial.newest.id()] = trial.view.id();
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

bool StudyRun::MayDecide() const { return open_.empty() || study_.spec().asynchronous(); }

// Asks the policy what comes next.
void StudyRun::Advance(absl::Time now) {
  const v1::StudySpec& spec = study_.spec();
  news_ = 0;
  // Nobody is compared before the failed ranges have been tried again.
  Apply(policy_.Recover(search(), TakeSnapshot(v1::Segment::STATE_FAILED)));
  const int64_t front = Front();
  if (MayDecide() && front != INT64_MAX) {
    rounds_.Prune(front);
    const Snapshot snapshot = TakeSnapshot(v1::Segment::STATE_COMMITTED);
    int64_t reached = snapshot.unfinished.empty() ? INT64_MAX : snapshot.unfinished.begin()->first;
    for (const v1::Segment* own : snapshot.waiting) reached = std::min(reached, own->end_step());
    if (const std::string why = StopByScore(study_, timeline_, reached); !why.empty()) {
      return Finish(why);
    }
    if (!snapshot.waiting.empty()) Apply(policy_.Decide(search(), snapshot));
  }
  if (!open_.empty()) return TakeStock();

  if (Front() != INT64_MAX) {
    const int64_t step = TakeSnapshot(v1::Segment::STATE_FAILED).unfinished.begin()->first;
    End(v1::Study::STATE_FAILED,
        absl::StrCat("Every trial fails after step ", step, ". ", study_.last_failure().message()),
        now);
  } else if (study_.has_best()) {
    Finish("");
  } else {
    End(v1::Study::STATE_FAILED, absl::StrCat("No checkpoint has a finite ", spec.metric(), "."),
        now);
  }
}

void StudyRun::Review(absl::Time now) {
  const double stored = std::floor(study_.active_seconds() / kClockSeconds);
  CountTime(now);
  changed_ |= study_.active_seconds() >= (stored + 1) * kClockSeconds;
  if (!HasEnded(study_) && !finishing_) {
    const bool on_target = study_.spec().asynchronous() && ReachedTarget(study_);
    if (LooksHopeless() && running_.empty()) {
      End(v1::Study::STATE_FAILED,
          "No trial has finished a segment. " + study_.last_failure().message(), now);
    } else if (news_ > 0 && MayDecide() &&
               (news_ >= pending_.admitted() / kDecisionsPerQueue || on_target)) {
      Advance(now);
    }
  }
  if (const std::string why = StopByTime(study_);
      !why.empty() && !HasEnded(study_) && !finishing_) {
    Finish(why);
  }
  if (needs_mending_) Mend(now);
  pending_.Admit(holds_);
  if (finishing_ && !needs_mending_ && holds_.awaited() == 0 && retraining_.orders().empty()) {
    End(v1::Study::STATE_FINISHED, std::string(*finishing_), now);
  }
  if (IsDone() && !study_.reserve().empty()) TakeStock();
}

// Trains nothing new, and ends once the checkpoints to keep are archived.
void StudyRun::Finish(const std::string& reason) {
  finishing_ = reason;
  Requeue();
  TakeStock();
}

void StudyRun::End(v1::Study::State state, const std::string& reason, absl::Time now) {
  study_.set_state(state);
  study_.set_reason(reason);
  study_.clear_waits_for_room();
  *study_.mutable_end_time() = ToTimestamp(now);
  finishing_.reset();
  for (TrialState& trial : trials_) {
    if (trial.view.state() != v1::Trial::STATE_PENDING) continue;
    const bool failing = state == v1::Study::STATE_FAILED && trial.newest.failures() > 0 &&
                         trial.newest.state() != v1::Segment::STATE_COMMITTED;
    SetState(trial, failing ? v1::Trial::STATE_FAILED : v1::Trial::STATE_STOPPED);
  }
  TakeStock();
}

bool StudyRun::IsDone() const { return HasEnded(study_) && holds_.awaited() == 0; }

bool StudyRun::Flush() {
  if (std::exchange(logged_state_, study_.state()) != study_.state()) {
    std::string line = absl::StrCat("The study ", study_.name(), " is ", StateName(study_), ".");
    if (study_.state() != v1::Study::STATE_RUNNING && !study_.reason().empty()) {
      absl::StrAppend(&line, " ", Gist(study_.reason()));
    }
    effects_.log.push_back(std::move(line));
  }
  changed_ |= std::cmp_not_equal(study_.unarchived_checkpoints(), holds_.awaited());
  if (!changed_ && changed_trials_.empty()) return false;
  for (const int id : changed_trials_) {
    TrialState& trial = trials_[id];
    *trial.view.mutable_params() = trial.newest.params();
    db_.PutTrial(id_, trial.view, trial.newest.id());
  }
  study_.set_running_segments(running_.size());
  study_.set_unarchived_checkpoints(holds_.awaited());
  db_.UpdateStudy(id_, study_);
  changed_trials_.clear();
  changed_ = false;
  return true;
}

}  // namespace lineal
