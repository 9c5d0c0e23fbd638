#include "scheduler/core/plans.h"

namespace lineal {
namespace {

constexpr int kMaxSources = 3;

// The newest workers first, since the oldest holder is the one that sends it to the archive.
void AddSources(const std::set<int64_t>& holders, const Workers& workers,
                worker::v1::Attempt& attempt) {
  for (auto id = holders.rbegin(); id != holders.rend(); ++id) {
    const WorkerState& holder = workers.at(*id);
    if (holder.link != 0 && holder.hello.has_peer()) *attempt.add_sources() = holder.hello.peer();
    if (attempt.sources_size() == kMaxSources) break;
  }
}

void Outline(int64_t id, const SlotState& state, worker::v1::Slot& slot) {
  slot.set_id(id);
  slot.set_study_id(state.study);
  slot.mutable_gpus()->Assign(state.gpus.begin(), state.gpus.end());
}

}  // namespace

worker::v1::Plan MakePlan(int64_t id, Workers& workers, const Studies& studies,
                          const Copies& copies) {
  WorkerState& worker = workers.at(id);
  worker::v1::Plan plan;
  std::set<int64_t> named;
  for (const auto& [slot_id, state] : worker.slots) {
    const StudyRun& run = *studies.at(state.study);
    if (named.insert(state.study).second && !worker.known_studies.contains(state.study)) {
      worker::v1::Job& job = *plan.add_jobs();
      job.set_study_id(state.study);
      *job.mutable_spec() = run.study().spec();
      if (!run.precision().empty())
        job.mutable_spec()->mutable_trainer()->set_precision(run.precision());
      *job.mutable_code() = run.study().code();
    }
    worker::v1::Slot& slot = *plan.add_slots();
    Outline(slot_id, state, slot);
    slot.set_max_micro_batch_size(run.study().max_micro_batch_size());
    slot.set_max_eval_batch_size(run.study().max_eval_batch_size());
    for (const auto [segment, attempt_id] : state.attempts) {
      worker::v1::Attempt& attempt = *slot.add_attempts();
      attempt.set_id(attempt_id);
      *attempt.mutable_segment() = run.segment(segment);
      const std::set<int64_t>& holders = copies.Holders(attempt.segment().parent_checkpoint());
      if (!holders.contains(id)) AddSources(holders, workers, attempt);
    }
  }
  worker.known_studies = std::move(named);
  for (std::string& digest : copies.Uploads(id)) plan.add_uploads(std::move(digest));
  return plan;
}

worker::v1::Session ToSession(WorkerState& worker) {
  worker::v1::Session session;
  session.mutable_hello()->set_id(worker.hello.id());
  session.mutable_hello()->set_transient(worker.hello.transient());
  // No later scheduler will take it up, so nothing is worth a write.
  if (worker.hello.transient()) return session;
  *session.mutable_hello()->mutable_offer() = worker.offer();
  session.set_received(worker.received);
  for (const auto& [id, slot] : worker.slots) Outline(id, slot, *session.add_slots());
  for (const auto& [attempt, state] : worker.tasks) {
    worker::v1::Session::Task& task = *session.add_tasks();
    task.set_attempt(attempt);
    task.set_study_id(state.study);
    task.set_segment(state.segment);
    if (worker.SlotOf(attempt) != nullptr) task.set_slot(state.slot);
  }
  return session;
}

WorkerState FromSession(const worker::v1::Session& session, absl::Time now) {
  WorkerState worker{.hello = session.hello(),
                     .received = session.received(),
                     .acknowledged = session.received(),
                     .stored = session.SerializeAsString()};
  for (const worker::v1::Slot& slot : session.slots()) {
    worker.slots[slot.id()] = {.study = slot.study_id(),
                               .gpus = {slot.gpus().begin(), slot.gpus().end()},
                               .opened = now,
                               .idle_since = now};
  }
  for (const worker::v1::Session::Task& task : session.tasks()) {
    worker.tasks[task.attempt()] = {task.study_id(), task.segment(), task.slot()};
    if (task.slot() == 0) continue;
    worker.slots[task.slot()].attempts[task.segment()] = task.attempt();
    worker.slots[task.slot()].segments.push_back(task.segment());
  }
  return worker;
}

}  // namespace lineal
