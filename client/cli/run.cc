// `lineal run` and `lineal replay`: a scheduler, a worker and one study, in one process.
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

absl::Status CheckUnchanged(const Api& api, const Job& job, const v1::Study& study) {
  LINEAL_ASSIGN_OR_RETURN(std::vector<std::string> changes, job.ChangesSince(api, study));
  if (changes.empty()) return absl::OkStatus();
  const bool longer = changes.size() == 1 && (changes[0] == "steps" || changes[0] == "epochs");
  if (changes.size() > kChangesShown) {
    changes.resize(kChangesShown);
    changes.emplace_back("...");
  }
  return Refused("The study ", study.name(),
                 " exists, and its job or code has changed: ", absl::StrJoin(changes, ", "),
                 ".\nGive the job another name, pass --restart to ",
                 "delete the study and start again, or pass --continue to go on with it as it was.",
                 longer ? absl::StrCat("\nTo make it longer: ", Suggest("extend " + study.name()),
                                       " --", changes[0], " N")
                        : "");
}

// Leaves the study running, or finished.
absl::Status GoOn(const Api& api, const v1::Study& study) {
  if (study.state() == v1::Study::STATE_FINISHED) {
    std::cout << study.name() << " has already finished. To run it again, pass --restart.\n";
    return absl::OkStatus();
  }
  const auto resumed =
      api.Call(&Api::Stub::ResumeStudy, About<v1::ResumeStudyRequest>(study.name()));
  if (resumed.ok()) return absl::OkStatus();
  return Refused(resumed.status().message(), "\nTo start again, pass --restart.");
}

absl::Status Delete(const Api& api, const std::string& name) {
  auto request = About<v1::DeleteStudyRequest>(name);
  request.set_force(true);
  return api.Call(&Api::Stub::DeleteStudy, request).status();
}

absl::Status PrepareJob(const Api& api, const Job& job, const Arguments& arguments) {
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
    return GoOn(api, *old);
  }
  LINEAL_RETURN_IF_ERROR(job.Upload(api));
  if (replace) LINEAL_RETURN_IF_ERROR(Delete(api, name));
  return job.Submit(api).status();
}

absl::Status PrepareReplay(const Api& api, const v1::ReplayStudyRequest& request, bool restart) {
  const absl::StatusOr<v1::Study> old = api.GetStudy(request.name());
  const bool replays = old.ok() && old->has_replay() && request.name() != request.study();
  if (replays && restart) LINEAL_RETURN_IF_ERROR(Delete(api, request.name()));
  const absl::StatusOr<v1::Study> study = api.Call(&Api::Stub::ReplayStudy, request);
  if (absl::IsAlreadyExists(study.status())) {
    return Refused(study.status().message(), " Pass --name", replays ? " or --restart." : ".");
  }
  return study.ok() ? GoOn(api, *study) : study.status();
}

// Works on the study until it ends, the scheduler goes away, or the user interrupts.
absl::StatusOr<v1::Study> Work(const Api& api, WorkerOptions options,
                               const std::stop_token& interrupt) {
  options.find_scheduler = [&]() -> absl::StatusOr<Endpoint> {
    LINEAL_ASSIGN_OR_RETURN(std::string token, Home::FromEnvironment().ReadToken(Role::kWorker));
    return Endpoint{api.endpoint().address, std::move(token)};
  };
  std::stop_source stop;
  const std::stop_callback on_interrupt(interrupt, [&] { stop.request_stop(); });
  absl::Status worked;
  std::jthread worker([&](const std::stop_token& done) {
    worked = RunWorker(options, done);
    stop.request_stop();
  });
  absl::StatusOr<v1::Study> study = ShowProgress(api, options.offer.study(), stop.get_token());
  if (!study.ok() && interrupt.stop_requested()) {
    // Paused, so that no other worker takes it up unasked. It may just have ended.
    auto request = About<v1::PauseStudyRequest>(options.offer.study());
    request.set_now(true);
    api.Call(&Api::Stub::PauseStudy, request).IgnoreError();
    study = absl::CancelledError("Stopped. The same command resumes the study.");
  }
  worker = {};
  LINEAL_RETURN_IF_ERROR(worked);
  return study;
}

// Calls `prepare`, and trains the study to its end.
absl::Status RunHere(const std::string& name, const Arguments& arguments,
                     absl::FunctionRef<absl::Status(const Api&, const WorkerOptions&)> prepare) {
  ForgetOtherSchedulers();
  const std::stop_token interrupt = CatchInterrupts();
  WorkerOptions worker = LocalWorker(arguments);
  worker.offer.set_study(name);
  worker.transient = true;
  std::unique_ptr<HttpServer> dashboard;
  // The scheduler may be that of another `lineal run`. When that ends, this one takes over.
  for (bool prepared = false;;) {
    LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open("", Api::Fallback::kStartScheduler));
    if (dashboard == nullptr) {
      LINEAL_ASSIGN_OR_RETURN(dashboard, StartDashboard(arguments));
    }
    absl::Status status = prepared ? absl::OkStatus() : prepare(api, worker);
    if (status.ok()) {
      if (!prepared) {
        PrintLink(dashboard.get(), name);
        if (const Fd listener(arguments.notify_fd); listener.is_open()) {
          LINEAL_RETURN_IF_ERROR(WriteAll(listener, name, "--notify-fd"));
        }
      }
      prepared = true;
      const absl::StatusOr<v1::Study> study = Work(api, worker, interrupt);
      status = study.ok() ? PrintOutcome(api, *study) : study.status();
    }
    if (!absl::IsUnavailable(status) || interrupt.stop_requested()) return status;
    absl::SleepFor(absl::Milliseconds(50));
  }
}

}  // namespace

absl::Status RunCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Job job, Job::Load(arguments));
  return RunHere(job.spec.name(), arguments, [&](const Api& api, const WorkerOptions& worker) {
    LINEAL_RETURN_IF_ERROR(CheckMachine(job.spec.resources(), worker.offer));
    if (!worker.gpus.empty() && job.spec.resources().gpus() == 0) {
      std::cout << "Note: trials see no GPU unless the job asks, as in `resources: {gpus: 1}`.\n";
    }
    return PrepareJob(api, job, arguments);
  });
}

absl::Status ReplayCommand(const Arguments& arguments) {
  auto request = About<v1::ReplayStudyRequest>(arguments.study);
  request.set_name(arguments.study + "-replay");
  if (arguments.seed) {
    request.set_seed(*arguments.seed);
    absl::StrAppend(request.mutable_name(), "-", request.seed());
  }
  if (!arguments.name.empty()) request.set_name(arguments.name);
  if (arguments.submit) {
    LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kFail));
    LINEAL_RETURN_IF_ERROR(PrepareReplay(api, request, arguments.restart));
    std::cout << "Follow it with: " << Suggest("watch " + request.name()) << "\n";
    return absl::OkStatus();
  }
  if (!arguments.scheduler.empty() || !arguments.token_file.empty()) {
    return Invalid("A replay on another scheduler needs --submit.");
  }
  return RunHere(request.name(), arguments, [&](const Api& api, const WorkerOptions& worker) {
    LINEAL_ASSIGN_OR_RETURN(const v1::Study source, api.GetStudy(arguments.study));
    LINEAL_RETURN_IF_ERROR(CheckMachine(source.spec().resources(), worker.offer));
    return PrepareReplay(api, request, arguments.restart);
  });
}

}  // namespace lineal
