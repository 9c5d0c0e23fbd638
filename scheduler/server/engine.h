#ifndef LINEAL_SCHEDULER_SERVER_ENGINE_H_
#define LINEAL_SCHEDULER_SERVER_ENGINE_H_

#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "scheduler/core/core.h"
#include "scheduler/server/archive.h"

namespace lineal {

// The scheduler's end of a worker's session. It is called on the engine's thread.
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
// If a commit fails, the process exits, since the database then no longer matches the core.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Start(const fs::path& database,
                                                       const fs::path& archive,
                                                       absl::Duration lease_timeout);
  // Every link must be closed.
  ~Engine();

  Archive& archive() { return archive_; }

  // Returns once the change is durable.
  absl::Status Call(absl::FunctionRef<absl::Status(Core&, absl::Time now)> change);

  // A link has one of these under way at a time. They end in ReadNext and in Close.
  void Report(WorkerLink& link, worker::v1::Report report);
  void Disconnect(WorkerLink& link);

  // Rises whenever something readable has changed.
  int64_t version();
  void WaitForChange(int64_t version, absl::Duration timeout);

 private:
  struct Task {
    std::function<void(absl::Time now)> run;
    std::function<void()> committed;
  };

  Engine(Database db, const fs::path& archive, const std::vector<std::string>& holds,
         absl::Duration lease_timeout);
  void Post(Task task);
  void Loop();
  void ClaimCheckpoints(worker::v1::Report& report);
  void CarryOut(Core::Effects effects, absl::Time now);

  // Only for the engine's thread.
  Database db_;
  Archive archive_;
  Core core_;
  std::map<WorkerLink*, int64_t> worker_ids_;
  std::map<int64_t, WorkerLink*> links_;
  int64_t last_worker_id_ = 0;
  std::vector<FolderRef> claimed_;

  absl::Mutex mutex_;
  std::vector<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  int64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_ENGINE_H_
