#include "scheduler/server/engine.h"

#include <cstdlib>
#include <iostream>

#include "absl/synchronization/notification.h"
#include "common/failure.h"
#include "common/status.h"

namespace lineal {
namespace {

// How soon an expired lease or the end of a slot's turn is noticed.
constexpr absl::Duration kTick = absl::Milliseconds(250);

}  // namespace

Engine::Engine(Database db, const fs::path& archive, const std::vector<std::string>& holds,
               absl::Duration lease_timeout)
    : db_(std::move(db)), archive_(archive, holds), core_(db_, lease_timeout) {}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const fs::path& database,
                                                      const fs::path& archive,
                                                      absl::Duration lease_timeout) {
  LINEAL_ASSIGN_OR_RETURN(Database db, Database::Open(database));
  // The archive deletes what is not held, so it must not see a list that an error cut short.
  const std::vector<std::string> holds = db.AllHolds();
  LINEAL_RETURN_IF_ERROR(db.sql().status());
  LINEAL_RETURN_IF_ERROR(MakeFolders(archive));
  std::unique_ptr<Engine> engine(new Engine(std::move(db), archive, holds, lease_timeout));
  engine->thread_ = std::jthread(&Engine::Loop, engine.get());
  LINEAL_RETURN_IF_ERROR(engine->Call([](Core& core, absl::Time) { return core.Load(); }));
  return engine;
}

Engine::~Engine() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void Engine::Post(Task task) {
  const absl::MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
}

absl::Status Engine::Call(absl::FunctionRef<absl::Status(Core&, absl::Time)> change) {
  absl::Status status;
  absl::Notification done;
  Post({[&](absl::Time now) { status = change(core_, now); }, [&] { done.Notify(); }});
  done.WaitForNotification();
  return status;
}

void Engine::Report(WorkerLink& link, worker::v1::Report report) {
  Post({[this, &link, report = std::move(report)](absl::Time now) mutable {
          int64_t& id = worker_ids_[&link];
          if (id == 0) links_[id = ++last_worker_id_] = &link;
          ClaimCheckpoints(report);
          core_.HandleReport(id, report, now);
        },
        [&link] { link.ReadNext(); }});
}

void Engine::Disconnect(WorkerLink& link) {
  Post({[this, &link](absl::Time now) {
          if (const auto known = worker_ids_.extract(&link)) {
            links_.erase(known.mapped());
            core_.RemoveWorker(known.mapped(), now);
          }
        },
        [&link] { link.Close(); }});
}

void Engine::ClaimCheckpoints(worker::v1::Report& report) {
  for (worker::v1::Event& event : *report.mutable_events()) {
    bool complete = true;
    for (const std::string& digest : event.result().checkpoints()) {
      complete &= claimed_.emplace_back(archive_.Claim(digest)) != nullptr;
    }
    if (!complete) *event.mutable_failure() = Lost("The checkpoint is not in the archive");
  }
}

int64_t Engine::version() {
  const absl::MutexLock lock(mutex_);
  return version_;
}

void Engine::WaitForChange(int64_t version, absl::Duration timeout) {
  const auto changed = [&] { return version_ != version; };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&changed), timeout);
}

void Engine::Loop() {
  const auto has_work = [this] { return stopping_ || !tasks_.empty(); };
  while (true) {
    std::vector<Task> tasks;
    {
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&has_work), kTick);
      if (stopping_ && tasks_.empty()) return;
      tasks.swap(tasks_);
    }
    const absl::Time now = absl::Now();
    db_.Begin();
    for (Task& task : tasks) task.run(now);
    Core::Effects effects = core_.Settle(now);
    if (const absl::Status status = db_.Commit(); !status.ok()) {
      std::cerr << "lineal: " << status.message()
                << "\nThe scheduler has to stop. It goes on from its last commit when restarted.\n";
      std::_Exit(1);
    }
    CarryOut(std::move(effects), now);
    for (Task& task : tasks) task.committed();
  }
}

void Engine::CarryOut(Core::Effects effects, absl::Time now) {
  archive_.Apply(effects.archive, now);
  claimed_.clear();
  for (auto& [worker, orders] : effects.orders) links_.at(worker)->Send(std::move(orders));
  for (const int64_t worker : effects.expired_workers) links_.at(worker)->Cancel();
  if (effects.changed) {
    const absl::MutexLock lock(mutex_);
    ++version_;
  }
}

}  // namespace lineal
