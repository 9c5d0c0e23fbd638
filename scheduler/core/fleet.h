#ifndef LINEAL_SCHEDULER_CORE_FLEET_H_
#define LINEAL_SCHEDULER_CORE_FLEET_H_

#include <map>
#include <string>

#include "scheduler/core/study_run.h"
#include "scheduler/core/worker_state.h"

namespace lineal {

// The workers' sessions and leases. Each event has its effect once, and only while its attempt
// counts.
class Fleet {
 public:
  Fleet(Database& db, Studies& studies, Copies& copies, Effects& effects,
        absl::Duration lease_timeout)
      : db_(db),
        studies_(studies),
        copies_(copies),
        effects_(effects),
        lease_timeout_(lease_timeout) {}

  Workers& workers() { return workers_; }
  const Workers& workers() const { return workers_; }

  // Takes up the stored sessions with fresh leases, and returns their attempts. Once the studies
  // are loaded, Reconcile ends every stored attempt that they have not taken up.
  StudyRun::Attempts Load(absl::Time now);
  void Reconcile();

  void HandleReport(int64_t link, const worker::v1::Report& report, absl::Time now);
  void Disconnect(int64_t link, absl::Time now);
  void ExpireLeases(absl::Time now);

  // Ends the attempts at these segments, at no cost in retries.
  void Revoke(const StudyRun& run, const std::vector<int64_t>& segments, absl::Time now);
  void CloseIdleSlots();

  // Stores the sessions that have changed, and makes their orders.
  void SendOrders(const std::map<int64_t, Copies::News>& news);

 private:
  void Greet(int64_t link, const worker::v1::Hello& hello, absl::Time now);
  void Cut(WorkerState& worker);
  void Remove(int64_t id, const std::string& why, absl::Time now);
  void HandleEvent(int64_t id, const worker::v1::Event& event, absl::Time now);
  void HandleReady(WorkerState& worker, const worker::v1::Event& event, absl::Time now);
  void HandleResult(WorkerState& worker, const worker::v1::Event& event, absl::Time now);
  v1::Failure Blame(WorkerState& worker, const worker::v1::Event& event, absl::Time now);
  void Fail(WorkerState& worker, int64_t attempt, const v1::Failure& failure, absl::Time now);
  void Log(const WorkerState& worker, std::string_view news);

  Database& db_;
  Studies& studies_;
  Copies& copies_;
  Effects& effects_;
  const absl::Duration lease_timeout_;
  Workers workers_;
  std::map<int64_t, int64_t> by_link_;
  std::map<std::string, int64_t> by_name_;  // By the id in the hello.
  int64_t last_session_ = 0;
  absl::Time last_look_ = absl::InfiniteFuture();
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_FLEET_H_
