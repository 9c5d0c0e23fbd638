#include "client/cli/daemons.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <iostream>
#include <limits>

#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "client/cli/api.h"
#include "client/cli/interrupt.h"
#include "client/cli/table.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/dashboard/answers.h"
#include "scheduler/server/scheduler.h"
#include "storage/backup.h"
#include "storage/queries.h"

namespace lineal {
namespace {

constexpr size_t kMaxLogBytes = 1000;

void WaitFor(const std::stop_token& stop) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  stopped.WaitForNotification();
}

// A log that nobody reads, or that has no room, loses lines and holds nothing up.
void Log(std::string_view text) {
  const std::string time = absl::FormatTime("%FT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  const std::string line =
      absl::StrCat(time, " ", Printable(ToUtf8(text.substr(0, kMaxLogBytes))), "\n");
  pollfd output = {STDOUT_FILENO, POLLOUT, 0};
  if (poll(&output, 1, 0) == 1 && output.revents == POLLOUT) {
    [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, line.data(), line.size());
  }
}

// Each worker has two connections, and the usual limit is 1,024 files.
void AllowManyConnections() {
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

absl::StatusOr<v1::ListWorkersResponse> ListWorkers() {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open("", Api::Fallback::kFail));
  return api.Call(&Api::Stub::ListWorkers, v1::ListWorkersRequest());
}

}  // namespace

void ForgetOtherSchedulers() {
  for (const char* variable : {"LINEAL_TOKEN", "LINEAL_TOKEN_FILE"}) unsetenv(variable);
}

WorkerOptions LocalWorker(const Arguments& arguments) {
  const Home home = Home::FromEnvironment();
  WorkerOptions options = WholeMachine();
  options.find_scheduler = [=] { return home.FindScheduler(arguments.scheduler, Role::kWorker); };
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
  options.log = Log;
  options.listen = arguments.worker_listen;
  options.grace = absl::Seconds(arguments.grace_seconds);
  const std::stop_callback on_stop(stop, [&] {
    options.log("Leaving once the running segments are done. A second Ctrl-C leaves at once.");
  });
  return RunWorker(options, stop);
}

absl::Status SchedulerCommand(const Arguments& arguments) {
  AllowManyConnections();
  ForgetOtherSchedulers();
  const std::stop_token stop = CatchInterrupts();
  const Home home = Home::FromEnvironment();
  LINEAL_ASSIGN_OR_RETURN(
      const auto scheduler,
      Scheduler::Start(home, {arguments.listen, absl::Seconds(arguments.lease_timeout_seconds),
                              arguments.advertise, arguments.tls_cert, arguments.tls_key,
                              arguments.tls_ca, arguments.archive, Log}));
  LINEAL_ASSIGN_OR_RETURN(const auto dashboard, StartDashboard(arguments));
  PrintLink(dashboard.get(), "");
  const std::string& advertised = scheduler->advertised();
  if (!advertised.empty()) {
    const std::string fetch =
        ShellWord("cat " + ShellWord(home.join_token(Role::kWorker).native()));
    std::cout << "To join a worker from another machine, run this there:\n  ssh "
              << ShellWord(HostName()) << " " << fetch << " | lineal worker --token-file -\n";
  }
  std::cout << "The scheduler is listening on "
            << (advertised.empty() ? scheduler->endpoint(Role::kSubmit).address
                                   : advertised + " with TLS")
            << ", with its data and tokens in " << home.root.native() << "\n"
            << std::flush;
  WaitFor(stop);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<HttpServer>> StartDashboard(const Arguments& arguments) {
  if (arguments.no_dashboard) return nullptr;
  const DashboardSource source{Home::FromEnvironment(), ListWorkers};
  // In a folder that can only be read, a token lasts as long as this process.
  const std::string spare = source.home.KeepToken(Role::kDashboard).ok() ? "" : RandomHex(32);
  const auto token = [home = source.home, spare](Role role) {
    return home.ReadToken(role).value_or(spare);
  };
  return HttpServer::Start({arguments.dashboard, arguments.dashboard_cert, arguments.dashboard_key,
                            token, std::bind_front(Answer, source)});
}

void PrintLink(const HttpServer* dashboard, const std::string& study) {
  if (dashboard != nullptr)
    std::cout << "Dashboard: " << dashboard->Link(study) << "\n" << std::flush;
}

absl::Status DashboardCommand(const Arguments& arguments) {
  ForgetOtherSchedulers();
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

absl::Status BackupCommand(const Arguments& arguments) {
  const fs::path target =
      fs::absolute(fs::path(arguments.output) / "").lexically_normal().parent_path();
  LINEAL_ASSIGN_OR_RETURN(const auto damaged, BackUp(Home::FromEnvironment(), target));
  for (const std::string& study : damaged) {
    std::cerr << "lineal: a checkpoint of " << study << " is damaged, and is left out.\n";
  }
  std::cout << "Backed up. To restore it, use it or a copy as LINEAL_HOME="
            << ShellWord(target.native()) << "\n";
  return absl::OkStatus();
}

absl::Status RotateCommand(const Arguments& arguments) {
  const Home home = Home::FromEnvironment();
  const Role role = static_cast<Role>(std::ranges::find(kRoleNames, arguments.role) - kRoleNames);
  LINEAL_RETURN_IF_ERROR(home.RotateToken(role));
  std::cout
      << "The old " << arguments.role << " token is refused from now on. The new one is in "
      << (fs::exists(home.join_token(role)) ? home.join_token(role) : home.token(role)).native()
      << "\n";
  return absl::OkStatus();
}

absl::Status ServeQueriesCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kReadOnly));
  std::cout << api.endpoint().address << " " << api.endpoint().token << "\n" << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return absl::OkStatus();
}

}  // namespace lineal
