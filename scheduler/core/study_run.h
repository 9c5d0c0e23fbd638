#ifndef LINEAL_SCHEDULER_CORE_STUDY_RUN_H_
#define LINEAL_SCHEDULER_CORE_STUDY_RUN_H_

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lineal/v1/study_service.pb.h"
#include "lineal/worker/v1/worker_service.pb.h"
#include "scheduler/core/failures.h"
#include "scheduler/core/holds.h"
#include "scheduler/core/pending.h"
#include "scheduler/core/rounds.h"

namespace lineal {

// One study's progress, from its first segments to its end. It knows nothing of workers. All that
// it does is written to the database by the time Flush returns, and Load finds it there again.
class StudyRun {
 public:
  // Takes up a stored study, and gives it its first segments if it has none.
  static absl::StatusOr<std::unique_ptr<StudyRun>> Load(Database& db, ArchiveChanges& changes,
                                                        StudyRecord record);

  int64_t id() const { return id_; }
  const v1::Study& study() const { return study_; }
  const v1::Segment& segment(int trial) const { return trials_[trial].newest; }
  int64_t step(int trial) const { return trials_[trial].view.step(); }
  bool Needs(const std::string& digest) const { return holds_.Contains(digest); }

  // Whether a trial may be taken from pending() and begun.
  bool WantsSlot() const;
  Pending& pending() { return pending_; }
  // The trials that have an attempt.
  const std::set<int>& running() const { return running_; }
  int64_t attempt(int trial) const { return trials_[trial].attempt; }

  // Returns the id of the new attempt, which lasts until Commit or Fail.
  int64_t Begin(int trial, const std::string& worker, absl::Time now);
  // Returns whether this gave the first segments their steps.
  bool Measure(int64_t steps_per_epoch, absl::Time now);
  absl::Status AddMetrics(int trial, const trial::v1::Metrics& metrics);
  void Commit(int trial, const worker::v1::Result& result, absl::Time now);
  void Fail(int trial, v1::Failure failure, absl::Time now);

  // Attempts go on until the caller fails them, also when the study ends.
  void Tick(absl::Time now);
  absl::Status Pause();
  absl::Status Resume(absl::Time now);
  absl::Status Extend(const v1::ExtendStudyRequest& request, absl::Time now);
  absl::Status Cancel(absl::Time now);

  void AddNote(const std::string& note);

  // What a running study is waiting for.
  void SetReason(const std::string& reason);

  // Returns whether anything has changed.
  bool Flush();

 private:
  struct TrialState {
    bool given_up() const { return !view.reason().empty(); }

    v1::Trial view;
    v1::Segment newest;
    int64_t attempt = 0;
    BatchLimits limits;  // When the attempt began.
  };

  StudyRun(Database& db, ArchiveChanges& changes, StudyRecord record);
  Search search() const { return {study_.spec(), space_, timeline_, study_.replay()}; }
  absl::Status Plan();
  bool MayGoOn(const TrialState& trial) const;
  int64_t Front() const;
  void SetState(TrialState& trial, v1::Trial::State state);
  void SetStep(TrialState& trial, int64_t step);
  void EndAttempt(TrialState& trial, absl::Time now);
  void CountTime(absl::Time now);
  bool LooksHopeless() const;
  Snapshot TakeSnapshot(v1::Segment::State waiting) const;
  void Apply(std::vector<Move> moves);
  void Open(v1::Segment segment);
  void Advance(absl::Time now);
  void End(v1::Study::State state, const std::string& reason, absl::Time now);
  absl::Status Reopen(absl::Time now);
  void TakeStock();

  Database& db_;
  const int64_t id_;
  v1::Study study_;
  const Policy& policy_;
  Timeline timeline_;
  Space space_;
  Holds holds_;
  Rounds rounds_;
  std::vector<TrialState> trials_;
  Pending pending_;
  std::set<int> running_;
  absl::Time counted_;  // While any trial runs, `active_seconds` goes up to this.
  // Until a segment is committed: the trials that have failed, and whether one is out of retries.
  std::set<int> early_failures_;
  bool exhausted_one_ = false;
  std::set<int> changed_trials_;
  bool changed_ = false;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_STUDY_RUN_H_
