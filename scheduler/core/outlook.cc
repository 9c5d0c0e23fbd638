#include "scheduler/core/outlook.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lineal {
namespace {

constexpr size_t kMaxTrialsNamed = 4;

std::string NameRunning(const StudyRun& run, const Workers& workers) {
  std::vector<std::string> names;
  for (const auto& [id, worker] : workers) {
    for (const auto& [attempt, task] : worker.tasks) {
      if (task.study != run.id() || names.size() == kMaxTrialsNamed) continue;
      const v1::Segment& segment = run.segment(task.segment);
      names.push_back(
          absl::StrCat(segment.state() == v1::Segment::STATE_OPEN ? "" : "the lost checkpoint of ",
                       "trial ", segment.trial(), " on ", worker.offer().name(),
                       worker.link == 0 ? " (not connected)" : ""));
    }
    if (names.size() == kMaxTrialsNamed) break;
  }
  if (const size_t others = run.running().size() - names.size(); others > 0) {
    names.push_back(absl::StrCat("and ", others, " more"));
  }
  return absl::StrJoin(names, ", ");
}

bool AnySuits(const Workers& workers, const v1::StudySpec& spec) {
  return std::ranges::any_of(workers, [&](const auto& entry) { return entry.second.Suits(spec); });
}

}  // namespace

std::string WaitingFor(const StudyRun& run, const Workers& workers) {
  const v1::StudySpec& spec = run.study().spec();
  if (run.pending().admitted() == 0 && run.running().empty()) {
    const bool all_here =
        std::ranges::all_of(workers, [](const auto& entry) { return entry.second.link != 0; });
    return all_here ? "Waiting for checkpoints to reach the archive."
                    : "Waiting for checkpoints, which a worker that is not connected may have.";
  }
  if (run.pending().admitted() == 0 && !spec.asynchronous()) {
    return absl::StrCat("The round is waiting for ", NameRunning(run, workers),
                        run.pending().any_held_back() ? ", and for checkpoints." : ".");
  }
  if (!run.running().empty()) return "";
  if (AnySuits(workers, spec)) return "Waiting for a free slot.";
  if (workers.empty()) {
    return "Waiting for a worker. None is connected; start one with `lineal worker`.";
  }
  const WorkerState& worker = workers.begin()->second;
  return absl::StrCat("Waiting for a worker that suits it. ", worker.offer().name(), " ",
                      worker.Objection(spec), workers.size() > 1 ? ", and no other does." : ".");
}

std::string LackOfRoom(const StudyRun& run, const Workers& workers) {
  const char* const outlook = ". The study goes on once there is room.";
  if (const std::string trouble = run.holds().ArchiveTrouble(); !trouble.empty()) {
    return absl::StrCat("The archive's disk is full or failing: ", trouble, outlook);
  }
  const v1::StudySpec& spec = run.study().spec();
  if (!run.running().empty() || run.pending().admitted() == 0 || AnySuits(workers, spec)) return "";
  for (const auto& [id, worker] : workers) {
    if (worker.disk_trouble.empty() || !worker.Unfitness(spec).empty()) continue;
    return absl::StrCat("The disk of ", worker.offer().name(), " is full: ", worker.disk_trouble,
                        outlook);
  }
  return "";
}

v1::ListWorkersResponse DescribeWorkers(const Workers& workers, const Studies& studies,
                                        absl::Time now) {
  v1::ListWorkersResponse response;
  for (const auto& [worker_id, state] : workers) {
    v1::Worker& worker = *response.add_workers();
    worker.set_name(state.offer().name());
    worker.set_cpus(state.offer().cpus());
    worker.set_gpus(state.offer().gpus());
    worker.set_max_slots(state.offer().slots());
    worker.set_trouble(state.Trouble());
    for (const auto& [study, streak] : state.streaks) {
      if (!worker.trouble().empty() || !streak.SetsAside(now) || !studies.contains(study)) continue;
      worker.set_trouble("is set aside for " + studies.at(study)->study().name());
    }
    for (const auto& [slot_id, share] : state.slots) {
      // Until Settle, a slot may outlast its study.
      if (!studies.contains(share.study)) continue;
      const StudyRun& run = *studies.at(share.study);
      v1::Worker::Slot& slot = *worker.add_slots();
      slot.set_study(run.study().name());
      slot.set_cpus(share.resources.cpus());
      slot.mutable_gpus()->Assign(share.gpus.begin(), share.gpus.end());
      for (const auto& [segment, attempt] : share.attempts) {
        v1::Worker::Task& task = *slot.add_tasks();
        task.set_trial(run.segment(segment).trial());
        task.set_segment(segment);
        task.set_start_step(run.segment(segment).start_step());
        task.set_step(run.step(segment));
        task.set_end_step(run.segment(segment).end_step());
      }
    }
  }
  return response;
}

}  // namespace lineal
