#ifndef LINEAL_SCHEDULER_CORE_STUDY_RUN_H_
#define LINEAL_SCHEDULER_CORE_STUDY_RUN_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/metric_names.h"
#include "lineal/v1/study_service.pb.h"
#include "scheduler/core/failures.h"
#include "scheduler/core/pending.h"
#include "scheduler/core/retraining.h"
#include "scheduler/core/rounds.h"

namespace lineal {

// One study's progress, from its first segments to its end. It knows nothing of workers. All that
// it does is written to the database by the time Flush returns, and Load finds it there again.
class StudyRun {
 public:
  // By their segments.
  using Attempts = std::map<int64_t, int64_t>;

  // Takes up a stored study, and gives it its first segments if it has none. Of `under_way`, those
  // at its open segments go on.
  static absl::StatusOr<std::unique_ptr<StudyRun>> Load(Database& db, Copies& copies,
                                                        Effects& effects, StudyRecord record,
                                                        const Attempts& under_way, absl::Time now);

  int64_t id() const { return id_; }
  const v1::Study& study() const { return study_; }
  const Holds& holds() const { return holds_; }
  // What the built-in trainer's `auto` has come to in the first committed segment; empty before.
  const std::string& precision() const { return precision_; }
  // It only waits for its checkpoints to be archived.
  bool finishing() const { return finishing_.has_value(); }
  // It has ended, and has no checkpoint left to archive.
  bool IsDone() const;

  // Draws the consequences of all that has happened since the last call.
  void Review(absl::Time now);

  // Returns whether anything has changed.
  bool Flush();

  // Attempts (study_attempts.cc). `segment` is one that is open or to be retrained.

  // Whether a segment may be taken from pending() and begun.
  bool WantsSlot() const;
  Pending& pending() { return pending_; }
  const Pending& pending() const { return pending_; }
  const Attempts& running() const { return running_; }
  const v1::Segment& segment(int64_t id) const;
  // How far its attempt has got, if that is known.
  int64_t step(int64_t segment) const;

  // Returns the id of the new attempt, which lasts until Commit or Fail.
  int64_t Begin(int64_t segment, const std::string& worker, absl::Time now);
  // Returns whether this gave the first segments their steps.
  bool Measure(int64_t steps_per_epoch, absl::Time now);
  absl::Status AddMetrics(int64_t segment, const trial::v1::Metrics& metrics);
  void Commit(int64_t segment, const worker::v1::Result& result, absl::Time now);
  void Fail(int64_t segment, v1::Failure failure, absl::Time now);
  // The running segments that are of no use or cannot start. They go on until they are failed.
  std::vector<int64_t> TakeFutile();

  // Checkpoints (study_checkpoints.cc).

  // Takes note that a folder's copies have changed.
  void Notice(const std::string& digest);

  // Steering (study_steering.cc).

  absl::Status Pause();
  absl::Status Resume();
  absl::Status Extend(const v1::ExtendStudyRequest& request);
  absl::Status Cancel(absl::Time now);
  // Pauses it for want of room on a disk. With no reason, that pause ends.
  void WaitForRoom(const std::string& reason);
  void AddNote(const std::string& note);
  // What a running study is waiting for.
  void SetReason(const std::string& reason);

 private:
  struct TrialState {
    bool given_up() const { return !view.reason().empty(); }

    v1::Trial view;
    v1::Segment newest;
  };

  StudyRun(Database& db, Copies& copies, Effects& effects, StudyRecord record);
  Search search() const { return {study_.spec(), space_, timeline_, study_.replay()}; }
  absl::Status Plan();
  bool MayGoOn(const TrialState& trial) const;
  int64_t Front() const;
  void SetState(TrialState& trial, v1::Trial::State state);
  void SetStep(TrialState& trial, int64_t step);
  void CountTime(absl::Time now);
  Snapshot TakeSnapshot(v1::Segment::State waiting) const;
  void Apply(std::vector<Move> moves);
  void Open(v1::Segment segment);
  bool MayDecide() const;
  void Advance(absl::Time now);
  void Finish(const std::string& reason);
  void End(v1::Study::State state, const std::string& reason, absl::Time now);

  bool LooksHopeless() const;
  void EndAttempt(int64_t segment, absl::Time now);
  void PinPrecision(const v1::Segment& committed);
  void CommitOpen(v1::Segment scored, absl::Time now);
  void CommitRetrained(v1::Segment scored, absl::Time now);
  bool Charge(int64_t segment, v1::Failure& failure, absl::Time now);

  void Keep(const v1::Segment& committed);
  void Supersede(const v1::Segment& successor);
  void Rerank(absl::FunctionRef<bool(const v1::Best&)> is_out);
  void TakeStock();
  void Mend(absl::Time now);
  void DoWithout(const std::set<int64_t>& segments);
  void Requeue();

  absl::Status Reopen(bool extended);

  Database& db_;
  Effects& effects_;
  const int64_t id_;
  v1::Study study_;
  MetricNames metric_names_;
  std::string precision_;
  const Policy& policy_;
  Timeline timeline_;
  Space space_;
  Holds holds_;
  Retraining retraining_;
  Rounds rounds_;
  std::vector<TrialState> trials_;
  std::map<int64_t, int> open_;  // The open segments, with their trials.
  Pending pending_;
  Attempts running_;
  std::map<int64_t, BatchLimits> limits_;  // By segment, as they were when its attempt began.
  std::vector<int64_t> stranded_;          // Running, but the checkpoint to start from is lost.
  std::optional<std::string> finishing_;   // With the reason.
  absl::Time counted_;  // While any trial runs, `active_seconds` goes up to this.
  // Until a segment is committed: the trials that have failed, and whether one is out of retries.
  std::set<int> early_failures_;
  bool exhausted_one_ = false;
  // What Review has to look at: the reasons to ask the policy since it was last asked, and losses.
  size_t news_ = 1;
  bool needs_mending_ = false;
  std::set<int> changed_trials_;
  bool changed_ = false;
  v1::Study::State logged_state_ = v1::Study::STATE_UNSPECIFIED;
};

using Studies = std::map<int64_t, std::unique_ptr<StudyRun>>;

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_STUDY_RUN_H_
