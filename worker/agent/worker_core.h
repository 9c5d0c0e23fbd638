#ifndef LINEAL_WORKER_AGENT_WORKER_CORE_H_
#define LINEAL_WORKER_AGENT_WORKER_CORE_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "worker/agent/outbox.h"
#include "worker/agent/transfers.h"

namespace lineal {

// A worker as a state machine, without threads, a clock, a disk or a network. It follows the
// scheduler's plan, also while the scheduler is away, and delivers every event exactly once.
class WorkerCore {
 public:
  explicit WorkerCore(Host& host) : host_(host), transfers_(host) {}

  // The connection. It begins with a hello, which the caller sends.

  void Receive(const worker::v1::Orders& orders, absl::Time now);
  void Disconnect();
  bool connected() const { return connected_; }
  // When NextReport should be called: at once if there is news, and never without a connection.
  absl::Time report_due() const;
  worker::v1::Report NextReport(absl::Time now);

  // What the host has to tell.

  // What slots of an earlier session have to tell is of no use.
  int64_t session() const { return session_; }
  bool has_room() const { return !outbox_.full(); }
  // The host has the checkpoints of the results until it is told to drop them.
  void Add(std::span<worker::v1::Event> events, absl::Time now);
  // The errors are those of storage/folder_transfer.h. After a fetch, the host has the folder.
  void EndTransfer(const std::string& digest, const absl::Status& status, absl::Time now);
  // The host has found its copy damaged.
  void Discard(const std::string& digest, absl::Time now);
  // Empty if there is none.
  void SetDiskTrouble(const std::string& trouble);

  void Tick(absl::Time now) { Pursue(now); }
  absl::Time tick_due() const { return transfers_.due(); }

  // Leaving.

  // Asks for no more attempts.
  void Drain();
  // Whether it has no attempt left that could count.
  bool IsIdle() const;
  // Closes the slots for good.
  void StopTraining(absl::Time now);
  // Whether the scheduler has all that it can take.
  bool HasDelivered() const;
  // The last report will end the session.
  void SayFarewell();

 private:
  void BeginSession(int64_t session);
  void Follow(const worker::v1::Plan& plan);
  void CloseSlots(const worker::v1::Plan& kept);
  void Pursue(absl::Time now);
  int64_t Announce(worker::v1::Event event) { return outbox_.Add({&event, 1}); }
  void Drop(const std::string& digest);
  void FailFor(const std::string& digest, std::string_view message);

  Host& host_;
  Transfers transfers_;
  Outbox outbox_;
  int64_t session_ = 0;
  bool connected_ = false;
  absl::Duration heartbeat_;
  absl::Time last_report_;
  bool has_news_ = false;  // Other than events.
  std::map<int64_t, worker::v1::Job> jobs_;
  std::map<int64_t, worker::v1::Slot> slots_;
  std::vector<std::string> uploads_;
  // The folders that the host has, each with the last event that says so.
  std::map<std::string, int64_t> folders_;
  std::string disk_trouble_;
  bool draining_ = false;
  bool stopped_ = false;
  bool farewell_ = false;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_WORKER_CORE_H_
