#include "scheduler/core/core.h"

#include "absl/strings/str_join.h"
#include "common/failure.h"
#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "google/protobuf/util/message_differencer.h"
#include "scheduler/core/replay.h"

namespace lineal {
namespace {

constexpr size_t kMaxTrialsNamed = 4;

}  // namespace

absl::Status Core::Load() {
  for (const StudyRecord& record : ReadStudies(db_.sql(), 0, -1)) {
    if (!HasEnded(record.study)) LINEAL_RETURN_IF_ERROR(Find(record.study.name()).status());
  }
  return db_.sql().status();
}

absl::StatusOr<StudyRun*> Core::Find(const std::string& name) {
  LINEAL_ASSIGN_OR_RETURN(StudyRecord record, FindStudy(db_.sql(), name));
  const int64_t id = record.id;
  if (!studies_.contains(id)) {
    LINEAL_ASSIGN_OR_RETURN(auto run, StudyRun::Load(db_, effects_.archive, std::move(record)));
    studies_[id] = std::move(run);
  }
  return studies_[id].get();
}

absl::Status Core::Add(v1::Study study, const std::string& request_id, absl::Time now) {
  const std::string name = study.spec().name();
  if (const absl::StatusOr<StudyRecord> old = FindStudy(db_.sql(), name); old.ok()) {
    std::vector<std::string> changed = ChangedKeys(study.spec(), old->study.spec());
    if (study.code().digest() != old->study.code().digest()) changed.emplace_back("its code");
    if (!google::protobuf::util::MessageDifferencer::Equals(study.replay(), old->study.replay())) {
      changed.emplace_back("its schedule or seed");
    }
    if (changed.empty() && (request_id.empty() || request_id == old->request_id)) {
      return absl::OkStatus();
    }
    return absl::AlreadyExistsError(absl::StrCat("The study \"", name, "\" already exists",
                                                 changed.empty() ? "" : ", and differs in ",
                                                 absl::StrJoin(changed, ", "), "."));
  }
  study.set_name(name);
  study.set_state(v1::Study::STATE_RUNNING);
  *study.mutable_create_time() = ToTimestamp(now);
  db_.AddStudy(study, request_id);
  return Find(name).status();
}

absl::Status Core::Create(const v1::StudySpec& spec, const v1::Code& code,
                          const std::string& request_id, absl::Time now) {
  v1::Study study;
  *study.mutable_spec() = spec;
  *study.mutable_code() = code;
  return Add(std::move(study), request_id, now);
}

absl::Status Core::Replay(const v1::ReplayStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(v1::Study study, PlanReplay(db_.sql(), request));
  return Add(std::move(study), "", now);
}

absl::Status Core::Pause(const v1::PauseStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study()));
  LINEAL_RETURN_IF_ERROR(run->Pause());
  if (request.now()) DropAttempts(*run, now);
  return absl::OkStatus();
}

absl::Status Core::Resume(const std::string& study, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(study));
  return run->Resume(now);
}

absl::Status Core::Extend(const v1::ExtendStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study()));
  LINEAL_RETURN_IF_ERROR(run->Extend(request, now));
  if (HasEnded(run->study())) DropAttempts(*run, now);
  return absl::OkStatus();
}

absl::Status Core::Cancel(const std::string& study, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(study));
  LINEAL_RETURN_IF_ERROR(run->Cancel(now));
  DropAttempts(*run, now);
  return absl::OkStatus();
}

absl::Status Core::Delete(const v1::DeleteStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study()));
  if (run->study().state() == v1::Study::STATE_RUNNING && !request.force()) {
    return Refused("The study is running. Pause or cancel it first, or force the deletion.");
  }
  DropAttempts(*run, now);
  const int64_t id = run->id();
  for (std::string& digest : db_.Holds(id)) effects_.archive.released.push_back(std::move(digest));
  db_.DeleteStudy(id);
  studies_.erase(id);
  effects_.changed = true;
  return absl::OkStatus();
}

void Core::HandleReport(int64_t id, const worker::v1::Report& report, absl::Time now) {
  if (report.has_offer() && !workers_.contains(id)) workers_[id].offer = report.offer();
  if (!workers_.contains(id)) return;
  workers_[id].last_heard = now;
  workers_[id].draining |= report.draining();
  for (const worker::v1::Event& event : report.events()) HandleEvent(id, event, now);
}

void Core::HandleEvent(int64_t worker_id, const worker::v1::Event& event, absl::Time now) {
  if (event.has_output()) {
    db_.AddLog(event.output().study_id(), event.output().trial(), now, event.output().text());
    effects_.changed = true;
    return;
  }
  WorkerState& worker = workers_.at(worker_id);
  const auto known = attempts_.find(event.attempt());
  const bool counts = known != attempts_.end() && known->second.worker == worker_id;
  for (const std::string& digest : event.result().checkpoints()) {
    // Those of an attempt that no longer counts belong to no study, and so are dropped.
    worker.checkpoints[digest] = counts ? known->second.study : 0;
    may_drop_ |= !counts;
  }
  if (!counts) return;

  const Attempt attempt = known->second;
  StudyRun& run = *studies_.at(attempt.study);
  if (SlotState* slot = SlotOf(event.attempt()); slot && (event.trained() || event.has_result())) {
    slot->attempts.clear();
    slot->idle_since = now;
  }
  if (event.has_ready()) {
    HandleReady(attempt, event.ready(), now);
  } else if (event.has_metrics()) {
    if (const absl::Status added = run.AddMetrics(attempt.trial, event.metrics()); !added.ok()) {
      Fail(event.attempt(),
           MakeFailure(v1::Failure::KIND_INVALID_JOB, v1::Failure::PHASE_TRAIN, added.message()),
           now);
    }
  } else if (event.has_result()) {
    attempts_.erase(known);
    worker.streaks.erase(attempt.study);
    run.Commit(attempt.trial, event.result(), now);
  } else if (event.has_failure()) {
    Fail(event.attempt(), Blame(attempt, event.failure(), now), now);
  }
  if (HasEnded(run.study())) DropAttempts(run, now);
}

void Core::HandleReady(const Attempt& attempt, const trial::v1::Ready& ready, absl::Time now) {
  StudyRun& run = *studies_.at(attempt.study);
  if (SlotState* slot = SlotOf(run.attempt(attempt.trial))) {
    if (!slot->startup) slot->startup = now - slot->opened;
    slot->fixed_params.clear();
    for (const auto& [name, value] : run.segment(attempt.trial).params()) {
      if (std::ranges::count(ready.fixed_params(), name) > 0) slot->fixed_params[name] = value;
    }
  }
  if (run.Measure(ready.steps_per_epoch(), now)) {
    for (auto& [id, worker] : workers_) worker.needs_orders = true;
  }
}

SlotState* Core::SlotOf(int64_t attempt_id) {
  const Attempt& attempt = attempts_.at(attempt_id);
  auto& slots = workers_.at(attempt.worker).slots;
  const auto slot = slots.find(attempt.slot);
  if (slot == slots.end()) return nullptr;
  const auto current = slot->second.attempts.find(attempt.trial);
  const bool has_it = current != slot->second.attempts.end() && current->second == attempt_id;
  return has_it ? &slot->second : nullptr;
}

// A failure that is likelier the worker's than the trial's uses up no retry.
v1::Failure Core::Blame(const Attempt& attempt, v1::Failure failure, absl::Time now) {
  // Each of these is dealt with in its own way.
  if (failure.kind() == v1::Failure::KIND_LOST || failure.kind() == v1::Failure::KIND_INVALID_JOB ||
      failure.kind() == v1::Failure::KIND_OUT_OF_MEMORY) {
    return failure;
  }
  WorkerState& worker = workers_.at(attempt.worker);
  StudyRun& run = *studies_.at(attempt.study);
  Streak& streak = worker.streaks[attempt.study];
  const bool is_new = streak.segments.insert(run.segment(attempt.trial).id()).second;
  streak.last = now;
  streak.retry = attempt.trial;
  const bool others_are_well = std::ranges::any_of(workers_, [&](const auto& other) {
    return !other.second.streaks.contains(attempt.study) && other.second.Suits(run.study().spec());
  });
  if (!others_are_well || !is_new || streak.segments.size() == 1) return failure;
  if (streak.segments.size() == Streak::kSegments) {
    run.AddNote(absl::StrCat("The worker ", worker.offer.name(), " is set aside, since ",
                             Streak::kSegments, " segments in a row failed on it. The last: ",
                             Tail(absl::StripAsciiWhitespace(failure.message()), 200)));
  }
  failure.set_kind(v1::Failure::KIND_LOST);
  return failure;
}

void Core::Fail(int64_t attempt_id, const v1::Failure& failure, absl::Time now) {
  const Attempt attempt = attempts_.at(attempt_id);
  WorkerState& worker = workers_.at(attempt.worker);
  std::map<int, int64_t> ended = {{attempt.trial, attempt_id}};
  // Its process is gone, or has to go.
  if (SlotOf(attempt_id) != nullptr) ended = worker.slots.extract(attempt.slot).mapped().attempts;
  worker.needs_orders = true;
  for (const auto [trial, id] : ended) {
    attempts_.erase(id);
    studies_.at(attempt.study)->Fail(trial, failure, now);
  }
}

void Core::DropAttempts(const StudyRun& run, absl::Time now) {
  while (!run.running().empty()) {
    Fail(run.attempt(*run.running().rbegin()), Lost("The study was stopped"), now);
  }
}

void Core::RemoveWorker(int64_t worker, absl::Time now) {
  std::vector<int64_t> lost;
  for (const auto& [id, attempt] : attempts_) {
    if (attempt.worker == worker) lost.push_back(id);
  }
  for (const int64_t id : lost) {
    if (attempts_.contains(id)) Fail(id, Lost("The worker went away"), now);
  }
  workers_.erase(worker);
}

void Core::ForgetRetries(int64_t study) {
  for (auto& [id, worker] : workers_) {
    if (worker.streaks.contains(study)) worker.streaks[study].retry.reset();
  }
}

void Core::CloseIdleSlots() {
  const auto is_running = [&](int64_t study) {
    return studies_.contains(study) &&
           studies_.at(study)->study().state() == v1::Study::STATE_RUNNING;
  };
  for (auto& [id, worker] : workers_) {
    const auto is_spare = [&](const auto& entry) {
      return entry.second.attempts.empty() && (worker.draining || !is_running(entry.second.study));
    };
    worker.needs_orders |= std::erase_if(worker.slots, is_spare) > 0;
  }
}

std::string Core::WaitingFor(StudyRun& run) const {
  const v1::StudySpec& spec = run.study().spec();
  if (run.pending().size() == 0 && !spec.asynchronous()) {
    std::vector<std::string> names;
    for (const int trial : run.running()) {
      if (names.size() == kMaxTrialsNamed) {
        names.push_back(absl::StrCat("and ", run.running().size() - kMaxTrialsNamed, " more"));
        break;
      }
      const WorkerState& worker = workers_.at(attempts_.at(run.attempt(trial)).worker);
      names.push_back(absl::StrCat("trial ", trial, " on ", worker.offer.name()));
    }
    return absl::StrCat("The round is waiting for ", absl::StrJoin(names, ", "), ".");
  }
  if (!run.running().empty()) return "";
  if (std::ranges::any_of(workers_, [&](const auto& entry) { return entry.second.Suits(spec); })) {
    return "Waiting for a free slot.";
  }
  if (workers_.empty()) {
    return "Waiting for a worker. None is connected; start one with `lineal worker`.";
  }
  const WorkerState& worker = workers_.begin()->second;
  return absl::StrCat("Waiting for a worker that suits it. ", worker.offer.name(), " ",
                      worker.Objection(spec), workers_.size() > 1 ? ", and no other does." : ".");
}

worker::v1::Orders Core::MakeOrders(WorkerState& worker) const {
  worker::v1::Orders orders;
  orders.set_lease_timeout_ms(absl::ToInt64Milliseconds(lease_timeout_));
  std::set<int64_t> studies;
  for (const auto& [id, state] : worker.slots) {
    const StudyRun& run = *studies_.at(state.study);
    if (studies.insert(state.study).second && !worker.known_studies.contains(state.study)) {
      worker::v1::Job& job = *orders.add_jobs();
      job.set_study_id(state.study);
      *job.mutable_spec() = run.study().spec();
      *job.mutable_code() = run.study().code();
    }
    worker::v1::Slot& slot = *orders.add_slots();
    slot.set_id(id);
    slot.set_study_id(state.study);
    slot.mutable_gpus()->Assign(state.gpus.begin(), state.gpus.end());
    slot.set_max_micro_batch_size(run.study().max_micro_batch_size());
    slot.set_max_eval_batch_size(run.study().max_eval_batch_size());
    for (const auto [trial, attempt_id] : state.attempts) {
      worker::v1::Attempt& attempt = *slot.add_attempts();
      attempt.set_id(attempt_id);
      *attempt.mutable_segment() = run.segment(trial);
    }
  }
  worker.known_studies = std::move(studies);
  worker.needs_orders = false;
  return orders;
}

v1::ListWorkersResponse Core::ListWorkers() const {
  v1::ListWorkersResponse response;
  for (const auto& [worker_id, state] : workers_) {
    v1::Worker& worker = *response.add_workers();
    worker.set_name(state.offer.name());
    worker.set_cpus(state.offer.cpus());
    worker.set_gpus(state.offer.gpus());
    worker.set_max_slots(state.offer.slots());
    for (const auto& [slot_id, share] : state.slots) {
      // Until Settle, a slot may outlast its study.
      if (!studies_.contains(share.study)) continue;
      const StudyRun& run = *studies_.at(share.study);
      v1::Worker::Slot& slot = *worker.add_slots();
      slot.set_study(run.study().name());
      slot.set_cpus(share.resources.cpus());
      slot.mutable_gpus()->Assign(share.gpus.begin(), share.gpus.end());
      for (const auto& [trial, attempt] : share.attempts) {
        v1::Worker::Task& task = *slot.add_tasks();
        task.set_trial(trial);
        task.set_segment(run.segment(trial).id());
        task.set_start_step(run.segment(trial).start_step());
        task.set_step(run.step(trial));
        task.set_end_step(run.segment(trial).end_step());
      }
    }
  }
  return response;
}

Core::Effects Core::Settle(absl::Time now) {
  for (const auto& [id, worker] : workers_) {
    if (now - worker.last_heard > lease_timeout_) effects_.expired_workers.push_back(id);
  }
  for (const int64_t worker : effects_.expired_workers) RemoveWorker(worker, now);
  for (const auto& [id, run] : studies_) {
    run->Tick(now);
    // A trial that is not to be retried keeps no worker waiting.
    if (run->pending().size() == 0) ForgetRetries(id);
    if (HasEnded(run->study())) DropAttempts(*run, now);
  }
  CloseIdleSlots();
  placer_.Place(studies_, workers_, now, [&](int64_t worker_id, int64_t slot_id) {
    WorkerState& worker = workers_.at(worker_id);
    const SlotState& slot = worker.slots.at(slot_id);
    for (const auto [trial, attempt] : slot.attempts) {
      attempts_[attempt] = {slot.study, trial, worker_id, slot_id};
      const std::string& parent = studies_.at(slot.study)->segment(trial).parent_checkpoint();
      if (!parent.empty()) worker.checkpoints[parent] = slot.study;
    }
    worker.needs_orders = true;
  });

  may_drop_ |= !effects_.archive.released.empty();
  for (const auto& [id, run] : studies_) {
    if (run->study().state() == v1::Study::STATE_RUNNING) run->SetReason(WaitingFor(*run));
    effects_.changed |= run->Flush();
  }
  may_drop_ |= 0 < std::erase_if(studies_, [](auto& run) { return HasEnded(run.second->study()); });

  for (auto& [id, worker] : workers_) {
    std::vector<std::string> dropped;
    if (may_drop_) {
      std::erase_if(worker.checkpoints, [&](const auto& entry) {
        const auto run = studies_.find(entry.second);
        if (run != studies_.end() && run->second->Needs(entry.first)) return false;
        dropped.push_back(entry.first);
        return true;
      });
    }
    if (!worker.needs_orders && dropped.empty()) continue;
    effects_.orders[id] = MakeOrders(worker);
    effects_.orders[id].mutable_drop_checkpoints()->Assign(dropped.begin(), dropped.end());
  }
  may_drop_ = false;
  return std::exchange(effects_, {});
}

}  // namespace lineal
