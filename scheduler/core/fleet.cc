#include "scheduler/core/fleet.h"

#include "common/failure.h"
#include "common/study_state.h"
#include "scheduler/core/plans.h"

namespace lineal {
namespace {

using worker::v1::Event;

// A worker that lives connects again at once, so a broken connection leaves it no more than this.
constexpr absl::Duration kReconnectPeriod = absl::Seconds(3);
// A scheduler that has not looked at the leases for longer was itself away.
constexpr absl::Duration kLongestNap = absl::Seconds(2);

// Whether its effect would outlast a restart. The others are not worth a write to the disk.
bool Matters(const Event& event) { return !event.has_ready() && !event.has_fetched(); }

}  // namespace

StudyRun::Attempts Fleet::Load(absl::Time now) {
  StudyRun::Attempts attempts;
  for (const auto& [id, session] : db_.LoadSessions()) {
    last_session_ = id;
    if (session.hello().transient()) {
      db_.DeleteSession(id);
      continue;
    }
    WorkerState& worker = workers_[id] = FromSession(session, now);
    worker.lease_end = now + lease_timeout_;
    by_name_[worker.hello.id()] = id;
    copies_.ExpectInventory(id);
    for (const auto& [attempt, task] : worker.tasks) attempts[task.segment] = attempt;
  }
  return attempts;
}

void Fleet::Reconcile() {
  std::set<int64_t> going_on;
  for (auto& [id, worker] : workers_) {
    for (const auto& [attempt, task] : std::map(worker.tasks)) {
      if (studies_.contains(task.study) &&
          studies_.at(task.study)->running().contains(task.segment)) {
        going_on.insert(attempt);
        continue;
      }
      if (worker.SlotOf(attempt) != nullptr) worker.slots.erase(task.slot);
      worker.tasks.erase(attempt);
    }
    std::erase_if(worker.slots, [&](auto& slot) { return !studies_.contains(slot.second.study); });
    for (auto& [slot_id, slot] : worker.slots) {
      slot.resources = studies_.at(slot.study)->study().spec().resources();
    }
  }
  for (const int64_t attempt : db_.UnendedAttempts()) {
    if (!going_on.contains(attempt)) db_.FailAttempt(attempt, Lost("The scheduler stopped"));
  }
}

void Fleet::Log(const WorkerState& worker, std::string_view news) {
  effects_.log.push_back(absl::StrCat("The worker ", worker.offer().name(), " ", news, "."));
}

void Fleet::Greet(int64_t link, const worker::v1::Hello& hello, absl::Time now) {
  for (const std::string& dead : hello.predecessors()) {
    if (dead != hello.id() && by_name_.contains(dead)) Remove(by_name_.at(dead), "has died", now);
  }
  const bool is_new = !by_name_.contains(hello.id());
  if (is_new) {
    // From the clock, so that no other scheduler has used it.
    by_name_[hello.id()] = last_session_ = std::max(last_session_ + 1, absl::ToUnixMicros(now));
    copies_.ExpectInventory(last_session_);
  }
  const int64_t id = by_link_[link] = by_name_.at(hello.id());
  WorkerState& worker = workers_[id];
  Cut(worker);
  worker.hello = hello;
  worker.link = link;
  worker.lease_end = now + lease_timeout_;
  worker.known_studies.clear();
  worker.needs_plan = true;
  Log(worker, is_new ? "has joined" : "is connected again");
}

void Fleet::Cut(WorkerState& worker) {
  if (worker.link == 0) return;
  by_link_.erase(worker.link);
  effects_.cut.push_back(std::exchange(worker.link, 0));
}

void Fleet::Remove(int64_t id, const std::string& why, absl::Time now) {
  WorkerState& worker = workers_.at(id);
  Log(worker, worker.tasks.empty()
                  ? why
                  : absl::StrCat(why, ", with ", worker.tasks.size(), " segments unfinished"));
  while (!worker.tasks.empty()) {
    Fail(worker, worker.tasks.rbegin()->first, Lost("The worker " + why), now);
  }
  Cut(worker);
  copies_.RemoveWorker(id);
  db_.DeleteSession(id);
  by_name_.erase(worker.hello.id());
  workers_.erase(id);
}

void Fleet::HandleReport(int64_t link, const worker::v1::Report& report, absl::Time now) {
  if (!by_link_.contains(link)) {
    return report.has_hello() ? Greet(link, report.hello(), now) : effects_.cut.push_back(link);
  }
  const int64_t id = by_link_.at(link);
  WorkerState& worker = workers_.at(id);
  if (report.first_event() > worker.received + 1) {
    return Remove(id, "is ahead of this database", now);
  }
  worker.lease_end = now + lease_timeout_;
  const std::string trouble = worker.Trouble();
  worker.draining |= report.draining();
  worker.disk_trouble = report.disk_trouble();
  if (worker.Trouble() != trouble) {
    Log(worker, worker.Trouble().empty() ? "has room again" : worker.Trouble());
  }
  worker.needs_receipt |= report.events().empty() || report.draining();
  for (int64_t number = report.first_event(); const Event& event : report.events()) {
    if (number++ <= worker.received || !db_.sql().status().ok()) continue;
    ++worker.received;
    worker.needs_receipt |= Matters(event);
    HandleEvent(id, event, now);
  }
  if (report.farewell()) Remove(id, "has left", now);
}

void Fleet::Disconnect(int64_t link, absl::Time now) {
  const auto known = by_link_.extract(link);
  if (!known) return;
  WorkerState& worker = workers_.at(known.mapped());
  worker.link = 0;
  if (worker.hello.transient()) return Remove(known.mapped(), "has left", now);
  worker.lease_end = std::min(worker.lease_end, now + kReconnectPeriod);
  Log(worker, "has lost its connection");
}

void Fleet::ExpireLeases(absl::Time now) {
  const absl::Duration nap = now - std::exchange(last_look_, now);
  std::vector<int64_t> expired;
  for (auto& [id, worker] : workers_) {
    if (nap > kLongestNap) worker.lease_end += nap;
    // The clock may also have been set back.
    worker.lease_end = std::min(worker.lease_end, now + lease_timeout_);
    if (worker.lease_end < now) expired.push_back(id);
  }
  for (const int64_t id : expired) Remove(id, "is given up for dead", now);
}

void Fleet::HandleEvent(int64_t id, const Event& event, absl::Time now) {
  if (event.has_output()) {
    db_.AddLog(event.output().study_id(), event.output().trial(), now, event.output().text());
    effects_.changed = true;
  }
  WorkerState& worker = workers_.at(id);
  if (event.has_inventory()) copies_.SetInventory(id, event.inventory());
  if (event.has_fetched()) copies_.Add(id, event.fetched());
  if (event.has_damaged()) {
    copies_.Damaged(id, event.damaged());
    Log(worker, "had a damaged copy of " + event.damaged());
  }
  for (const std::string& digest : event.result().checkpoints()) copies_.Add(id, digest);
  if (!worker.tasks.contains(event.attempt())) return;

  const WorkerState::Task task = worker.tasks.at(event.attempt());
  StudyRun& run = *studies_.at(task.study);
  if (HasEnded(run.study())) return;
  SlotState* const slot = worker.SlotOf(event.attempt());
  if (slot != nullptr && (event.trained() || event.has_result())) {
    slot->attempts.clear();
    slot->idle_since = now;
  }
  if (event.has_ready()) {
    HandleReady(worker, event, now);
  } else if (event.has_metrics()) {
    if (const absl::Status added = run.AddMetrics(task.segment, event.metrics()); !added.ok()) {
      Fail(worker, event.attempt(),
           MakeFailure(v1::Failure::KIND_INVALID_JOB, v1::Failure::PHASE_TRAIN, added.message()),
           now);
    }
  } else if (event.has_result()) {
    HandleResult(worker, event, now);
  } else if (event.has_failure()) {
    Fail(worker, event.attempt(), Blame(worker, event, now), now);
  }
}

void Fleet::HandleReady(WorkerState& worker, const Event& event, absl::Time now) {
  const WorkerState::Task& task = worker.tasks.at(event.attempt());
  StudyRun& run = *studies_.at(task.study);
  if (SlotState* slot = worker.SlotOf(event.attempt())) {
    if (!slot->startup) slot->startup = now - slot->opened;
    slot->fixed_params.clear();
    for (const auto& [name, value] : run.segment(task.segment).params()) {
      if (std::ranges::count(event.ready().fixed_params(), name) > 0) {
        slot->fixed_params[name] = value;
      }
    }
  }
  if (run.Measure(event.ready().steps_per_epoch(), now)) {
    for (auto& [id, other] : workers_) other.needs_plan = true;
  }
}

void Fleet::HandleResult(WorkerState& worker, const Event& event, absl::Time now) {
  const WorkerState::Task task = worker.tasks.at(event.attempt());
  StudyRun& run = *studies_.at(task.study);
  if (run.precision().empty() ||
      run.precision() == event.result().finish().execution().precision()) {
    worker.tasks.erase(event.attempt());
    worker.streaks.erase(task.study);
    return run.Commit(task.segment, event.result(), now);
  }
  // Its process began before the choice was made. The next one is told.
  const v1::Failure failure = Lost("The study trains in " + run.precision());
  if (worker.slots.contains(task.slot) && !worker.slots.at(task.slot).attempts.empty()) {
    Fail(worker, worker.slots.at(task.slot).attempts.begin()->second, failure, now);
  }
  worker.slots.erase(task.slot);
  worker.known_studies.erase(task.study);
  Fail(worker, event.attempt(), failure, now);
}

// A failure that is likelier the worker's than the trial's uses up no retry.
v1::Failure Fleet::Blame(WorkerState& worker, const Event& event, absl::Time now) {
  v1::Failure failure = event.failure();
  // Each of these is dealt with in its own way.
  if (failure.kind() == v1::Failure::KIND_LOST || failure.kind() == v1::Failure::KIND_INVALID_JOB ||
      failure.kind() == v1::Failure::KIND_OUT_OF_MEMORY) {
    return failure;
  }
  const WorkerState::Task& task = worker.tasks.at(event.attempt());
  StudyRun& run = *studies_.at(task.study);
  Streak& streak = worker.streaks[task.study];
  const bool is_new = streak.segments.insert(task.segment).second;
  streak.last = now;
  streak.retry = task.segment;
  const bool others_are_well = std::ranges::any_of(workers_, [&](const auto& other) {
    return !other.second.streaks.contains(task.study) && other.second.Suits(run.study().spec());
  });
  if (!others_are_well || !is_new || streak.segments.size() == 1) return failure;
  if (streak.segments.size() == Streak::kSegments) {
    run.AddNote(absl::StrCat("The worker ", worker.offer().name(), " is set aside, since ",
                             Streak::kSegments, " segments in a row failed on it. The last: ",
                             Tail(absl::StripAsciiWhitespace(failure.message()), 200)));
    Log(worker, "is set aside for " + run.study().name());
  }
  failure.set_kind(v1::Failure::KIND_LOST);
  return failure;
}

void Fleet::Fail(WorkerState& worker, int64_t attempt, const v1::Failure& failure, absl::Time now) {
  const WorkerState::Task task = worker.tasks.at(attempt);
  StudyRun::Attempts ended = {{task.segment, attempt}};
  // Its process is gone, or has to go.
  if (worker.SlotOf(attempt) != nullptr) ended = worker.slots.extract(task.slot).mapped().attempts;
  worker.needs_plan = true;
  for (const auto [segment, id] : ended) {
    worker.tasks.erase(id);
    studies_.at(task.study)->Fail(segment, failure, now);
  }
}

void Fleet::Revoke(const StudyRun& run, const std::vector<int64_t>& segments, absl::Time now) {
  std::set<int64_t> attempts;
  for (const int64_t segment : segments) {
    if (run.running().contains(segment)) attempts.insert(run.running().at(segment));
  }
  if (attempts.empty()) return;
  for (auto& [id, worker] : workers_) {
    for (const auto& [attempt, task] : std::map(worker.tasks)) {
      if (attempts.contains(attempt) && worker.tasks.contains(attempt)) {
        Fail(worker, attempt, Lost("The scheduler called it off"), now);
      }
    }
  }
}

void Fleet::CloseIdleSlots() {
  const auto is_running = [&](int64_t study) {
    return studies_.contains(study) &&
           studies_.at(study)->study().state() == v1::Study::STATE_RUNNING;
  };
  for (auto& [id, worker] : workers_) {
    const auto is_spare = [&](const auto& entry) {
      return entry.second.attempts.empty() && (worker.draining || !is_running(entry.second.study));
    };
    worker.needs_plan |= std::erase_if(worker.slots, is_spare) > 0;
    // A segment that is not to be retried keeps no worker waiting.
    for (auto& [study, streak] : worker.streaks) {
      if (!is_running(study) || studies_.at(study)->pending().admitted() == 0) streak.retry.reset();
    }
  }
}

void Fleet::SendOrders(const std::map<int64_t, Copies::News>& news) {
  for (auto& [id, worker] : workers_) {
    const auto own = news.find(id);
    worker.needs_plan |= own != news.end() && own->second.uploads_changed;
    const bool receipt =
        std::exchange(worker.needs_receipt, false) && worker.acknowledged < worker.received;
    if (!worker.needs_plan && !receipt && own == news.end()) continue;
    const worker::v1::Session session = ToSession(worker);
    if (std::string bytes = session.SerializeAsString(); bytes != worker.stored) {
      worker.stored = std::move(bytes);
      db_.PutSession(id, session);
    }
    worker.acknowledged = worker.received;
    const bool with_plan = std::exchange(worker.needs_plan, false);
    if (worker.link == 0) continue;
    worker::v1::Orders& orders = effects_.orders[worker.link];
    orders.set_session(id);
    orders.set_received(worker.received);
    orders.set_lease_timeout_ms(absl::ToInt64Milliseconds(lease_timeout_));
    if (with_plan) *orders.mutable_plan() = MakePlan(id, workers_, studies_, copies_);
    if (own != news.end()) {
      orders.mutable_drop()->Assign(own->second.drop.begin(), own->second.drop.end());
    }
  }
}

}  // namespace lineal
