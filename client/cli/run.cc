// `lineal run`: a scheduler, a worker and one study, in one process.
#include <iostream>
#include <thread>

#include "absl/strings/str_join.h"
#include "client/cli/daemons.h"
#include "client/cli/interrupt.h"
#include "client/cli/job.h"
#include "client/cli/progress.h"
#include "client/cli/views.h"

namespace lineal {
namespace {

constexpr size_t kChangesShown = 8;

absl::Status CheckMachine(const v1::Resources& resources, const WorkerOptions& worker) {
  if (resources.gpus() > worker.gpus.size()) {
    return Refused("resources.gpus is ", resources.gpus(), ", but this machine has ",
                   worker.gpus.size(), " GPUs.");
  }
  if (worker.slots == 0 && resources.cpus() > worker.cpus) {
    return Refused("resources.cpus is ", resources.cpus(), ", but this machine has ", worker.cpus,
                   " cores. With --slots, it runs all the same.");
  }
  return absl::OkStatus();
}

absl::Status CheckUnchanged(const Api& api, const Job& job, const v1::Study& study) {
  LINEAL_ASSIGN_OR_RETURN(std::vector<std::string> changes, job.ChangesSince(api, study));
  if (changes.empty()) return absl::OkStatus();
  if (changes.size() > kChangesShown) {
    changes.resize(kChangesShown);
    changes.emplace_back("...");
  }
  return Refused(
      "The study ", study.name(),
      " exists, and its job or code has changed: ", absl::StrJoin(changes, ", "),
      ".\nGive the job another name, pass --restart to ",
      "delete the study and start again, or pass --continue to go on with it as it was.");
}

// Leaves the study running, or finished.
absl::Status Prepare(const Api& api, const Job& job, const Arguments& arguments) {
  const std::string& name = job.spec.name();
  const absl::StatusOr<v1::Study> old = api.GetStudy(name);
  if (!old.ok() && (arguments.continue_stored || !absl::IsNotFound(old.status()))) {
    return old.status();
  }
  const bool replace = old.ok() && !arguments.continue_stored &&
                       (arguments.restart || (old->state() == v1::Study::STATE_FAILED &&
                                              old->committed_segments() == 0));
  if (old.ok() && !replace) {
    if (!arguments.continue_stored) LINEAL_RETURN_IF_ERROR(CheckUnchanged(api, job, *old));
    if (old->state() == v1::Study::STATE_FINISHED) {
      std::cout << name << " has already finished. To run it again, pass --restart.\n";
      return absl::OkStatus();
    }
    const auto resumed = api.Call(&Api::Stub::ResumeStudy, About<v1::ResumeStudyRequest>(name));
    if (resumed.ok()) return absl::OkStatus();
    return Refused(resumed.status().message(), "\nTo start again, pass --restart.");
  }
  LINEAL_RETURN_IF_ERROR(job.Upload(api));
  if (replace) {
    auto request = About<v1::DeleteStudyRequest>(name);
    request.set_force(true);
    LINEAL_RETURN_IF_ERROR(api.Call(&Api::Stub::DeleteStudy, request).status());
  }
  return job.Submit(api).status();
}

// Works on the study until it ends, the scheduler goes away, or the user interrupts.
absl::StatusOr<v1::Study> Work(const Api& api, WorkerOptions options,
                               const std::stop_token& interrupt) {
  options.find_scheduler = [&] { return api.endpoint(); };
  std::stop_source stop;
  const std::stop_callback on_interrupt(interrupt, [&] { stop.request_stop(); });
  absl::Status worked;
  std::jthread worker([&](const std::stop_token& done) {
    worked = RunWorker(options, done);
    stop.request_stop();
  });
  absl::StatusOr<v1::Study> study = ShowProgress(api, options.study, stop.get_token());
  if (!study.ok() && interrupt.stop_requested()) {
    // Paused, so that no other worker takes it up unasked. It may just have ended.
    auto request = About<v1::PauseStudyRequest>(options.study);
    request.set_now(true);
    api.Call(&Api::Stub::PauseStudy, request).IgnoreError();
    study = absl::CancelledError("Stopped. The same command resumes the study.");
  }
  worker = {};
  LINEAL_RETURN_IF_ERROR(worked);
  return study;
}

}  // namespace

absl::Status RunCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Job job, Job::Load(arguments));
  const std::stop_token interrupt = CatchInterrupts();
  WorkerOptions worker = LocalWorker(arguments);
  worker.study = job.spec.name();
  LINEAL_RETURN_IF_ERROR(CheckMachine(job.spec.resources(), worker));
  // The scheduler may be that of another `lineal run`. When that ends, this one takes over.
  for (bool prepared = false;;) {
    LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open("", Api::Fallback::kStartScheduler));
    absl::Status status = prepared ? absl::OkStatus() : Prepare(api, job, arguments);
    if (status.ok()) {
      if (!prepared && !worker.gpus.empty() && job.spec.resources().gpus() == 0) {
        std::cout << "Note: trials see no GPU unless the job asks, as in `resources: {gpus: 1}`.\n";
      }
      prepared = true;
      const absl::StatusOr<v1::Study> study = Work(api, worker, interrupt);
      status = study.ok() ? PrintOutcome(api, *study) : study.status();
    }
    if (!absl::IsUnavailable(status) || interrupt.stop_requested()) return status;
    absl::SleepFor(absl::Milliseconds(50));
  }
}

}  // namespace lineal
