#include "client/cli/daemons.h"

#include <iostream>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "client/cli/api.h"
#include "client/cli/interrupt.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/dashboard/answers.h"
#include "scheduler/server/scheduler.h"
#include "storage/queries.h"

namespace lineal {
namespace {

constexpr size_t kTokenBytes = 32;

std::string ReadToken(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
}

void WaitFor(const std::stop_token& stop) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  stopped.WaitForNotification();
}

absl::StatusOr<v1::ListWorkersResponse> ListWorkers() {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open("", Api::Fallback::kFail));
  return api.Call(&Api::Stub::ListWorkers, v1::ListWorkersRequest());
}

}  // namespace

WorkerOptions LocalWorker(const Arguments& arguments) {
  const Home home = Home::FromEnvironment();
  WorkerOptions options = WholeMachine();
  options.find_scheduler = [=] { return home.FindScheduler(arguments.scheduler); };
  options.work_dir = arguments.work_dir.empty() ? home.work() : fs::path(arguments.work_dir);
  options.link = !arguments.no_links;
  options.offer.set_slots(arguments.slots);
  if (arguments.cpus > 0) options.offer.set_cpus(arguments.cpus);
  if (arguments.memory_gb > 0) options.offer.set_memory_gb(arguments.memory_gb);
  for (const std::string& label : arguments.labels) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(label, absl::MaxSplits('=', 1));
    (*options.offer.mutable_labels())[ToUtf8(parts.first)] = ToUtf8(parts.second);
  }
  return options;
}

absl::Status WorkerCommand(const Arguments& arguments) {
  const std::stop_token stop = CatchInterrupts();
  // It may be here before the scheduler, and must not leave the data folder open to others.
  if (arguments.work_dir.empty()) {
    LINEAL_RETURN_IF_ERROR(MakePrivateFolder(Home::FromEnvironment().root));
  }
  WorkerOptions options = LocalWorker(arguments);
  options.log = [](std::string_view line) { std::cout << line << "\n" << std::flush; };
  options.grace = absl::Seconds(arguments.grace_seconds);
  const std::stop_callback on_stop(stop, [&] {
    options.log("Leaving once the running segments are done. A second Ctrl-C leaves at once.");
  });
  return RunWorker(options, stop);
}

absl::Status SchedulerCommand(const Arguments& arguments) {
  const std::stop_token stop = CatchInterrupts();
  const Home home = Home::FromEnvironment();
  LINEAL_ASSIGN_OR_RETURN(
      const auto scheduler,
      Scheduler::Start(home, {arguments.listen, absl::Seconds(arguments.lease_timeout_seconds)}));
  LINEAL_ASSIGN_OR_RETURN(const auto dashboard, StartDashboard(arguments));
  PrintLink(dashboard.get(), "");
  std::cout << "The scheduler is listening on " << scheduler->endpoint().address
            << ", with its data and token in " << home.root.native() << "\n"
            << std::flush;
  WaitFor(stop);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<HttpServer>> StartDashboard(const Arguments& arguments) {
  if (arguments.no_dashboard || !arguments.scheduler.empty()) return nullptr;
  const DashboardSource source{Home::FromEnvironment(), ListWorkers};
  const Home& home = source.home;
  std::string read_token = ReadToken(home.root / "read-token");
  if (read_token.size() < kTokenBytes) {
    read_token = RandomHex(kTokenBytes);
    // In a folder that can only be read, it lasts as long as this process.
    MakePrivateFolder(home.root).IgnoreError();
    WritePrivateFile(home.root / "read-token", read_token).IgnoreError();
  }
  return HttpServer::Start({arguments.dashboard, arguments.dashboard_cert, arguments.dashboard_key,
                            read_token, ReadToken(home.token()), std::bind_front(Answer, source)});
}

void PrintLink(const HttpServer* dashboard, const std::string& study) {
  if (dashboard != nullptr)
    std::cout << "Dashboard: " << dashboard->Link(study) << "\n" << std::flush;
}

absl::Status DashboardCommand(const Arguments& arguments) {
  const std::stop_token stop = CatchInterrupts();
  LINEAL_ASSIGN_OR_RETURN(auto db, OpenForReading(Home::FromEnvironment().database()));
  if (!arguments.study.empty()) LINEAL_RETURN_IF_ERROR(FindStudy(*db, arguments.study).status());
  db.reset();
  LINEAL_ASSIGN_OR_RETURN(const auto dashboard, StartDashboard(arguments));
  PrintLink(dashboard.get(), arguments.study);
  std::cout << "Ctrl-C stops it.\n" << std::flush;
  WaitFor(stop);
  return absl::OkStatus();
}

absl::Status ServeQueriesCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kReadOnly));
  std::cout << api.endpoint().address << " " << api.endpoint().token << "\n" << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return absl::OkStatus();
}

}  // namespace lineal
