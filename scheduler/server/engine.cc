#include "scheduler/server/engine.h"

#include <cstdlib>
#include <iostream>

#include "absl/synchronization/notification.h"
#include "common/status.h"

namespace lineal {
namespace {

// How soon an expired lease or the end of a slot's turn is noticed.
constexpr absl::Duration kTick = absl::Milliseconds(250);
// A full disk is tried again after this time, if it has this much room.
constexpr absl::Duration kFullDiskPause = absl::Seconds(1);
constexpr uintmax_t kRoomBytes = 2 << 20;

}  // namespace

Engine::Engine(Database db, const Home& home, const std::set<std::string>& holds,
               absl::Duration lease_timeout, Log log)
    : folder_(home.root),
      lease_timeout_(lease_timeout),
      log_(std::move(log)),
      db_(std::move(db)),
      archive_(home.archive(), holds) {}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const Home& home,
                                                      absl::Duration lease_timeout, Log log) {
  LINEAL_ASSIGN_OR_RETURN(Database db, Database::Open(home.database()));
  // The archive deletes what is not held, so it must not see a list that an error cut short.
  std::set<std::string> holds;
  for (Database::Hold& hold : db.AllHolds()) holds.insert(std::move(hold.digest));
  LINEAL_RETURN_IF_ERROR(db.sql().status());
  if (std::error_code error;
      fs::is_symlink(home.archive(), error) && !fs::exists(home.archive(), error)) {
    return Refused("The archive ", fs::read_symlink(home.archive(), error).native(),
                   " is not there. Is its disk mounted?");
  }
  LINEAL_RETURN_IF_ERROR(MakeFolders(home.archive()));
  std::unique_ptr<Engine> engine(
      new Engine(std::move(db), home, holds, lease_timeout, std::move(log)));
  const absl::Status loaded = engine->Transact({}, absl::Now());
  if (!absl::IsResourceExhausted(loaded)) LINEAL_RETURN_IF_ERROR(loaded);
  engine->thread_ = std::jthread(&Engine::Loop, engine.get());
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
  Post({[&](absl::Time now) { status = change(*core_, now); },
        [&](const absl::Status& committed) {
          if (!committed.ok()) status = committed;
          done.Notify();
        },
        true});
  done.WaitForNotification();
  return status;
}

void Engine::ReportDamage(const FolderRef& folder) {
  Call([&](Core& core, absl::Time) {
    if (archive_.store().Evict(folder)) core.copies().DamagedInArchive(folder->digest);
    return absl::OkStatus();
  }).IgnoreError();
}

void Engine::Report(WorkerLink& link, worker::v1::Report report) {
  Post({[this, &link, report = std::move(report)](absl::Time now) {
          int64_t& id = link_ids_[&link];
          if (id == 0) links_[id = ++last_link_id_] = &link;
          core_->HandleReport(id, report, now);
        },
        [&link](const absl::Status& committed) {
          if (!committed.ok()) link.Cancel();
          link.ReadNext();
        }});
}

void Engine::Disconnect(WorkerLink& link) {
  Post({[this, &link](absl::Time now) {
          if (link_ids_.contains(&link) && !leaving_) core_->Disconnect(link_ids_.at(&link), now);
        },
        [this, &link](const absl::Status&) {
          if (const auto known = link_ids_.extract(&link)) links_.erase(known.mapped());
          link.Close();
        }});
}

void Engine::PrepareToStop() { leaving_ = true; }

std::string Engine::trouble() {
  const absl::MutexLock lock(mutex_);
  return std::string(trouble_.message());
}

void Engine::SetTrouble(const absl::Status& trouble) {
  {
    const absl::MutexLock lock(mutex_);
    if (std::exchange(trouble_, trouble) == trouble) return;
    ++version_;
  }
  log_(trouble.ok() ? "The database has room again."
                    : absl::StrCat(trouble.message(), ". All studies wait for room."));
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

absl::Status Engine::Transact(const std::vector<Task>& tasks, absl::Time now) {
  db_.Begin();
  absl::Status status;
  if (!core_) status = core_.emplace(db_, lease_timeout_).Load(archive_.Contents(), now);
  const auto is_sound = [&] { return status.ok() && db_.sql().status().ok(); };
  for (const Task& task : tasks) {
    if (is_sound()) task.run(now);
  }
  Effects effects;
  if (is_sound()) effects = core_->Settle(now);
  if (status.ok()) status = db_.Commit();
  if (status.ok()) {
    CarryOut(std::move(effects), now);
  } else {
    db_.RollBack();
    core_.reset();
    for (const auto& [id, link] : links_) link->Cancel();
  }
  return status;
}

void Engine::Loop() {
  const auto has_work = [this] { return stopping_ || !tasks_.empty(); };
  absl::Status full;
  absl::Time next_try;
  while (true) {
    std::vector<Task> tasks;
    {
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&has_work), kTick);
      if (stopping_ && tasks_.empty()) return;
      tasks.swap(tasks_);
    }
    const absl::Time now = absl::Now();
    const bool waits = !full.ok() && (now < next_try || FreeBytes(folder_) < kRoomBytes);
    if (waits) {
      // A user's call is tried all the same, since it may be one that makes room.
      std::erase_if(tasks, [&](const Task& task) {
        if (!task.from_user) task.done(full);
        return !task.from_user;
      });
      if (tasks.empty()) continue;
    }
    const absl::Status status = Transact(tasks, now);
    if (!status.ok() && !absl::IsResourceExhausted(status)) {
      std::cerr << "lineal: " << status.message()
                << "\nThe scheduler has to stop. It goes on from its last commit when restarted.\n";
      std::_Exit(1);
    }
    if (waits) {
      core_.reset();  // The workers' leases start over when they are let in again.
    } else {
      SetTrouble(full = status);
      next_try = now + kFullDiskPause;
    }
    for (const Task& task : tasks) task.done(status);
  }
}

void Engine::CarryOut(Effects effects, absl::Time now) {
  archive_.Apply(effects.keep, now);
  for (auto& [id, orders] : effects.orders) {
    if (links_.contains(id)) links_.at(id)->Send(std::move(orders));
  }
  for (const int64_t id : effects.cut) {
    if (links_.contains(id)) links_.at(id)->Cancel();
  }
  for (const std::string& line : effects.log) log_(line);
  if (effects.changed) {
    const absl::MutexLock lock(mutex_);
    ++version_;
  }
}

}  // namespace lineal
