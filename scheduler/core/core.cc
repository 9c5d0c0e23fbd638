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
    slot->attempt = 0;
    slot->last_segment = run.segment(attempt.trial).id();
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
    run.Commit(attempt.trial, event.result(), now);
  } else if (event.has_failure()) {
    Fail(event.attempt(), event.failure(), now);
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
  return slot != slots.end() && slot->second.attempt == attempt_id ? &slot->second : nullptr;
}

void Core::Fail(int64_t attempt_id, const v1::Failure& failure, absl::Time now) {
  const Attempt attempt = attempts_.at(attempt_id);
  // Its process is gone, or has to go.
  if (SlotOf(attempt_id) != nullptr) workers_.at(attempt.worker).slots.erase(attempt.slot);
  workers_.at(attempt.worker).needs_orders = true;
  attempts_.erase(attempt_id);
  studies_.at(attempt.study)->Fail(attempt.trial, failure, now);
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
  for (const int64_t id : lost) Fail(id, Lost("The worker went away"), now);
  workers_.erase(worker);
}

void Core::CloseIdleSlots() {
  for (auto& [id, worker] : workers_) {
    worker.needs_orders |= 0 < std::erase_if(worker.slots, [&](const auto& entry) {
                             const auto run = studies_.find(entry.second.study);
                             return entry.second.attempt == 0 &&
                                    (run == studies_.end() ||
                                     run->second->study().state() != v1::Study::STATE_RUNNING);
                           });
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
  return absl::StrCat(
      "Waiting for a worker with cpus: ", spec.resources().cpus(),
      " and gpus: ", spec.resources().gpus(), ".",
      workers_.empty() ? " None is connected; start one with `lineal worker`." : "");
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
    if (state.attempt == 0) continue;
    worker::v1::Attempt& attempt = *slot.add_attempts();
    attempt.set_id(state.attempt);
    *attempt.mutable_segment() = run.segment(state.trial);
  }
  worker.known_studies = std::move(studies);
  worker.needs_orders = false;
  return orders;
}

Core::Effects Core::Settle(absl::Time now) {
  for (const auto& [id, worker] : workers_) {
    if (now - worker.last_heard > lease_timeout_) effects_.expired_workers.push_back(id);
  }
  for (const int64_t worker : effects_.expired_workers) RemoveWorker(worker, now);
  for (const auto& [id, run] : studies_) {
    run->Tick(now);
    if (HasEnded(run->study())) DropAttempts(*run, now);
  }
  CloseIdleSlots();
  placer_.Place(studies_, workers_, now, [&](int64_t worker_id, int64_t slot_id) {
    WorkerState& worker = workers_.at(worker_id);
    const SlotState& slot = worker.slots.at(slot_id);
    attempts_[slot.attempt] = {slot.study, slot.trial, worker_id, slot_id};
    const std::string& parent = studies_.at(slot.study)->segment(slot.trial).parent_checkpoint();
    if (!parent.empty()) worker.checkpoints[parent] = slot.study;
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
