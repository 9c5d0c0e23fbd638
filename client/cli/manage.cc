// The commands that submit and steer studies.
#include <iostream>

#include "absl/time/clock.h"
#include "client/cli/job.h"
#include "client/cli/progress.h"
#include "client/cli/table.h"
#include "client/cli/views.h"
#include "common/study_state.h"
#include "common/timestamp.h"

namespace lineal {
namespace {

// How long a scheduler may be away, as for a restart, before watching gives up.
constexpr absl::Duration kRestartPatience = absl::Seconds(60);

// Ends with the study's outcome, unless the scheduler goes away.
absl::Status WatchOnce(const Arguments& arguments, const std::string& name, bool& reached) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kReadOnly));
  LINEAL_ASSIGN_OR_RETURN(v1::Study study, api.GetStudy(name));
  if (api.is_embedded() && !HasEnded(study)) return absl::UnavailableError(study.reason());
  reached = true;
  LINEAL_ASSIGN_OR_RETURN(study, ShowProgress(api, name, {}));
  return PrintOutcome(api, study);
}

absl::Status Watch(const Arguments& arguments, const std::string& name) {
  for (absl::Time deadline = absl::InfinitePast();;) {
    bool reached = false;
    absl::Status status = WatchOnce(arguments, name, reached);
    if (reached) deadline = absl::Now() + kRestartPatience;
    if (!absl::IsUnavailable(status) || absl::Now() > deadline) return status;
    if (reached) std::cerr << "The scheduler has gone. Waiting for it.\n";
    absl::SleepFor(absl::Milliseconds(200));
  }
}

template <typename Request>
absl::Status Steer(const Arguments& arguments,
                   grpc::Status (Api::Stub::*method)(grpc::ClientContext*, const Request&,
                                                     v1::Study*),
                   const Request& request) {
  LINEAL_ASSIGN_OR_RETURN(const Api api,
                          Api::Open(arguments.scheduler, Api::Fallback::kStartScheduler));
  LINEAL_ASSIGN_OR_RETURN(const v1::Study study, api.Call(method, request));
  std::cout << Printable(Headline(study)) << "\n";
  if (api.is_embedded() && study.state() == v1::Study::STATE_RUNNING) {
    std::cout << "No scheduler is running. It goes on with: " << Suggest("run JOB") << "\n";
  } else if (study.running_segments() == 0 && !study.reason().empty()) {
    std::cout << Printable(study.reason()) << "\n";
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SubmitCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Job job, Job::Load(arguments));
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kFail));
  const absl::Time start = absl::Now();
  LINEAL_RETURN_IF_ERROR(job.Upload(api));
  const absl::StatusOr<v1::Study> study = job.Submit(api);
  if (absl::IsAlreadyExists(study.status())) {
    return Refused(study.status().message(), " Give the job another name, or delete the study.");
  }
  LINEAL_RETURN_IF_ERROR(study.status());
  if (arguments.format != Format::kTable) {
    PrintStudies(arguments.format, {*study});
    return absl::OkStatus();
  }
  std::cout << (ToTime(study->create_time()) < start ? "Already submitted: " : "Submitted ")
            << study->name() << ".\n";
  if (arguments.wait) return Watch(arguments, study->name());
  for (const std::string& note : study->notes()) std::cout << "Note: " << Printable(note) << "\n";
  std::cout << "Follow it with: " << Suggest("watch " + study->name()) << "\n";
  return absl::OkStatus();
}

absl::Status WatchCommand(const Arguments& arguments) { return Watch(arguments, arguments.study); }

absl::Status PauseCommand(const Arguments& arguments) {
  auto request = About<v1::PauseStudyRequest>(arguments.study);
  request.set_now(arguments.now);
  return Steer(arguments, &Api::Stub::PauseStudy, request);
}

absl::Status ResumeCommand(const Arguments& arguments) {
  return Steer(arguments, &Api::Stub::ResumeStudy, About<v1::ResumeStudyRequest>(arguments.study));
}

absl::Status ExtendCommand(const Arguments& arguments) {
  auto request = About<v1::ExtendStudyRequest>(arguments.study);
  arguments.steps ? request.set_steps(*arguments.steps) : request.set_epochs(*arguments.epochs);
  return Steer(arguments, &Api::Stub::ExtendStudy, request);
}

absl::Status CancelCommand(const Arguments& arguments) {
  return Steer(arguments, &Api::Stub::CancelStudy, About<v1::CancelStudyRequest>(arguments.study));
}

absl::Status DeleteCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api,
                          Api::Open(arguments.scheduler, Api::Fallback::kStartScheduler));
  auto request = About<v1::DeleteStudyRequest>(arguments.study);
  request.set_force(arguments.force);
  LINEAL_RETURN_IF_ERROR(api.Call(&Api::Stub::DeleteStudy, request).status());
  std::cout << "Deleted " << arguments.study << ".\n";
  return absl::OkStatus();
}

}  // namespace lineal
