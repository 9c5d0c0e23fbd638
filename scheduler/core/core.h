#ifndef LINEAL_SCHEDULER_CORE_CORE_H_
#define LINEAL_SCHEDULER_CORE_CORE_H_

#include <map>
#include <string>
#include <vector>

#include "lineal/v1/study_service.pb.h"
#include "scheduler/core/placer.h"

namespace lineal {

// The scheduler as a state machine, without threads, a clock or a network.
//
// The caller begins a transaction, makes any calls, calls Settle, commits, and only then carries
// out the effects. So nothing that the outside has seen can be lost.
class Core {
 public:
  struct Effects {
    std::map<int64_t, worker::v1::Orders> orders;
    // Their leases have run out, and they are already removed.
    std::vector<int64_t> expired_workers;
    ArchiveChanges archive;
    // Something that a client can read has changed.
    bool changed = false;
  };

  Core(Database& db, absl::Duration lease_timeout) : db_(db), lease_timeout_(lease_timeout) {}

  // Takes up the studies that have not ended.
  absl::Status Load();

  // `spec` is normalized, and the archive has the code.
  absl::Status Create(const v1::StudySpec& spec, const v1::Code& code,
                      const std::string& request_id, absl::Time now);
  absl::Status Pause(const v1::PauseStudyRequest& request, absl::Time now);
  absl::Status Resume(const std::string& study, absl::Time now);
  absl::Status Extend(const v1::ExtendStudyRequest& request, absl::Time now);
  absl::Status Replay(const v1::ReplayStudyRequest& request, absl::Time now);
  absl::Status Cancel(const std::string& study, absl::Time now);
  absl::Status Delete(const v1::DeleteStudyRequest& request, absl::Time now);

  // A report with an offer adds the worker. The archive has the checkpoints of every result.
  void HandleReport(int64_t worker, const worker::v1::Report& report, absl::Time now);
  void RemoveWorker(int64_t worker, absl::Time now);

  Effects Settle(absl::Time now);

  v1::ListWorkersResponse ListWorkers() const;

 private:
  struct Attempt {
    int64_t study;
    int trial;
    int64_t worker;
    int64_t slot;
  };

  absl::StatusOr<StudyRun*> Find(const std::string& name);
  absl::Status Add(v1::Study study, const std::string& request_id, absl::Time now);
  void HandleEvent(int64_t worker, const worker::v1::Event& event, absl::Time now);
  void HandleReady(const Attempt& attempt, const trial::v1::Ready& ready, absl::Time now);
  // Null once the slot has moved on from the attempt.
  SlotState* SlotOf(int64_t attempt_id);
  v1::Failure Blame(const Attempt& attempt, v1::Failure failure, absl::Time now);
  void Fail(int64_t attempt_id, const v1::Failure& failure, absl::Time now);
  void DropAttempts(const StudyRun& run, absl::Time now);
  void ForgetRetries(int64_t study);
  void CloseIdleSlots();
  std::string WaitingFor(StudyRun& run) const;
  worker::v1::Orders MakeOrders(WorkerState& worker) const;

  Database& db_;
  const absl::Duration lease_timeout_;
  Studies studies_;
  Workers workers_;
  std::map<int64_t, Attempt> attempts_;
  Placer placer_;
  Effects effects_;
  // A worker may have checkpoints that no study needs.
  bool may_drop_ = false;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_CORE_H_
