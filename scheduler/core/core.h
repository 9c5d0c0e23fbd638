#ifndef LINEAL_SCHEDULER_CORE_CORE_H_
#define LINEAL_SCHEDULER_CORE_CORE_H_

#include <set>
#include <string>

#include "lineal/v1/study_service.pb.h"
#include "scheduler/core/fleet.h"
#include "scheduler/core/placer.h"

namespace lineal {

// The scheduler as a state machine, without threads, a clock or a network.
//
// The caller begins a transaction, makes any calls, calls Settle, commits, and only then carries
// out the effects. So nothing that the outside has seen can be lost. After a transaction that is
// rolled back, it takes a new core.
class Core {
 public:
  Core(Database& db, absl::Duration lease_timeout)
      : db_(db), copies_(db, effects_), fleet_(db, studies_, copies_, effects_, lease_timeout) {}

  // Takes up the stored studies and sessions. `archived` is what the archive has.
  absl::Status Load(const std::set<std::string>& archived, absl::Time now);

  // `spec` is normalized, and the archive has the code.
  absl::Status Create(const v1::StudySpec& spec, const v1::Code& code,
                      const std::string& request_id, absl::Time now);
  absl::Status Pause(const v1::PauseStudyRequest& request, absl::Time now);
  absl::Status Resume(const std::string& study, absl::Time now);
  absl::Status Extend(const v1::ExtendStudyRequest& request, absl::Time now);
  absl::Status Replay(const v1::ReplayStudyRequest& request, absl::Time now);
  absl::Status Cancel(const std::string& study, absl::Time now);
  absl::Status Delete(const v1::DeleteStudyRequest& request, absl::Time now);

  // `link` is the caller's number for a connection, which is not 0.
  void HandleReport(int64_t link, const worker::v1::Report& report, absl::Time now) {
    fleet_.HandleReport(link, report, now);
  }
  void Disconnect(int64_t link, absl::Time now) { fleet_.Disconnect(link, now); }

  // For news from the archive.
  Copies& copies() { return copies_; }

  Effects Settle(absl::Time now);

  v1::ListWorkersResponse ListWorkers(absl::Time now) const;

 private:
  absl::Status Take(StudyRecord record, const StudyRun::Attempts& under_way, absl::Time now);
  absl::StatusOr<StudyRun*> Find(const std::string& name, absl::Time now);
  absl::Status Add(v1::Study study, const std::string& request_id, absl::Time now);
  void RevokeAll(const StudyRun& run, absl::Time now);
  void Review(StudyRun& run, absl::Time now);

  Database& db_;
  Effects effects_;
  Copies copies_;
  Studies studies_;
  Fleet fleet_;
  Placer placer_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_CORE_H_
