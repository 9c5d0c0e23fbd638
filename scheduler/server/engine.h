#ifndef LINEAL_SCHEDULER_SERVER_ENGINE_H_
#define LINEAL_SCHEDULER_SERVER_ENGINE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "common/home.h"
#include "scheduler/core/core.h"
#include "scheduler/server/archive.h"

namespace lineal {

// The scheduler's end of a worker's connection. It is called on the engine's thread.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;
  virtual void Send(worker::v1::Orders orders) = 0;
  // The last report is committed.
  virtual void ReadNext() = 0;
  virtual void Cancel() = 0;
  // The engine is done with the link.
  virtual void Close() = 0;
};

// Runs the core on a thread of its own. Whatever has come in meanwhile shares one transaction.
// While the database's disk is full it turns workers away, and then goes on as after a restart.
// If a commit fails for another reason, the process exits.
class Engine {
 public:
  using Log = std::function<void(std::string_view)>;

  static absl::StatusOr<std::unique_ptr<Engine>> Start(const Home& home,
                                                       absl::Duration lease_timeout, Log log);
  // Every link must be closed.
  ~Engine();

  Archive& archive() { return archive_; }

  // Returns once the change is durable.
  absl::Status Call(absl::FunctionRef<absl::Status(Core&, absl::Time now)> change);

  // Takes a folder out of the archive, so that it is replaced or trained again.
  void ReportDamage(const FolderRef& folder);

  // A link has one of these under way at a time. They end in ReadNext and in Close.
  void Report(WorkerLink& link, worker::v1::Report report);
  void Disconnect(WorkerLink& link);

  // From now on a closed link says nothing about its worker.
  void PrepareToStop();

  // Why nothing can be stored for now; empty if all can.
  std::string trouble();

  // Rises whenever something readable has changed.
  int64_t version();
  void WaitForChange(int64_t version, absl::Duration timeout);

 private:
  struct Task {
    // Not called if the transaction cannot succeed.
    std::function<void(absl::Time now)> run;
    std::function<void(const absl::Status&)> done;
    bool from_user = false;
  };

  Engine(Database db, const Home& home, const std::set<std::string>& holds,
         absl::Duration lease_timeout, Log log);
  void Post(Task task);
  void Loop();
  absl::Status Transact(const std::vector<Task>& tasks, absl::Time now);
  void CarryOut(Effects effects, absl::Time now);
  void SetTrouble(const absl::Status& trouble);

  const fs::path folder_;
  const absl::Duration lease_timeout_;
  const Log log_;

  // Only for the engine's thread.
  Database db_;
  Archive archive_;
  std::optional<Core> core_;
  std::map<WorkerLink*, int64_t> link_ids_;
  std::map<int64_t, WorkerLink*> links_;
  int64_t last_link_id_ = 0;

  std::atomic<bool> leaving_ = false;
  absl::Mutex mutex_;
  std::vector<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_);
  int64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_ENGINE_H_
