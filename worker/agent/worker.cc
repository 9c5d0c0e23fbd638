#include "worker/agent/worker.h"

#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/notification.h"
#include "common/release.h"
#include "common/status.h"
#include "common/text.h"
#include "lineal/worker/v1/worker_service.grpc.pb.h"
#include "worker/agent/machine.h"
#include "worker/agent/peer_server.h"

namespace lineal {
namespace {

constexpr absl::Duration kReconnectDelay = absl::Milliseconds(200);
// For the last checkpoints. With the default grace it fits into the 30 s of Kubernetes and Slurm.
constexpr absl::Duration kFarewellPeriod = absl::Seconds(5);
constexpr std::string_view kFolderPrefix = "lineal-worker-";

// Removes what workers that were killed have left, and names them. A live one holds the lock in its
// folder.
void SweepWorkDir(const fs::path& work_dir, worker::v1::Hello& hello) {
  std::error_code ignored;
  for (const fs::path& folder :
       std::vector<fs::path>(fs::directory_iterator(work_dir, ignored), {})) {
    const std::string name = folder.filename();
    if (!name.starts_with(kFolderPrefix) || IsLocked(folder / "lock")) continue;
    RemoveAll(folder);
    hello.add_predecessors(ToUtf8(name.substr(kFolderPrefix.size())));
  }
}

// Passes reports and orders until the connection ends or `cut` is requested, and says why it did.
absl::Status Converse(const Endpoint& endpoint, const worker::v1::Hello& hello, Agent& agent,
                      absl::FunctionRef<void()> on_answer, const std::stop_token& cut) {
  LINEAL_ASSIGN_OR_RETURN(const Connection connection, Connection::Open(endpoint));
  const auto context = connection.Context();
  const std::stop_callback on_cut(cut, [&] { context->TryCancel(); });
  const auto stub = worker::v1::WorkerService::NewStub(connection.channel);
  const auto stream = stub->Connect(context.get());
  // With a connection of their own, checkpoints hold up no report.
  agent.Connect(*Connection::Open(endpoint));
  std::jthread writer([&] {
    std::optional<worker::v1::Report> report(std::in_place);
    *report->mutable_hello() = hello;
    while (report && stream->Write(*report)) report = agent.NextReport();
  });
  worker::v1::Orders orders;
  for (bool first = true; stream->Read(&orders); first = false) {
    agent.Receive(orders);
    if (first) on_answer();
  }
  agent.Disconnect();
  writer.join();
  absl::Status status = FromGrpc(stream->Finish());
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
      absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status)) {
    return status;
  }
  return absl::UnavailableError("No connection to the scheduler at " + endpoint.address);
}

// Connects again and again, until `cut` or an error that waiting cannot mend.
absl::Status StayConnected(const WorkerOptions& options, worker::v1::Hello hello, Agent& agent,
                           const std::stop_token& cut) {
  std::unique_ptr<PeerServer> server;
  bool waiting = false;
  const auto on_answer = [&] {
    waiting = false;
    options.log(absl::StrCat("Worker ", options.offer.name(), " is connected, with ",
                             options.offer.cpus(), " cores and ", options.gpus.size(), " GPUs.",
                             server ? " Other workers reach it at " + hello.peer().address() : ""));
  };
  const auto connect = [&]() -> absl::Status {
    LINEAL_ASSIGN_OR_RETURN(const Endpoint endpoint, options.find_scheduler());
    if (server == nullptr && !options.transient) {
      LINEAL_ASSIGN_OR_RETURN(server, PeerServer::Start(options.listen, endpoint, agent));
    }
    if (server != nullptr) *hello.mutable_peer() = server->Invite();
    absl::Status status = Converse(endpoint, hello, agent, on_answer, cut);
    // The token may have been rotated, and its file with it.
    const bool has_another = absl::IsUnauthenticated(status) &&
                             options.find_scheduler().value_or(endpoint).token != endpoint.token;
    return has_another ? absl::UnavailableError("The token has changed") : status;
  };
  absl::Notification ended;
  const std::stop_callback on_cut(cut, [&] { ended.Notify(); });
  do {
    absl::Status status = connect();
    if (!absl::IsUnavailable(status)) return status;
    if (!std::exchange(waiting, true) && !agent.has_left()) {
      options.log(absl::StrCat(status.message(), ". Waiting; running segments go on."));
    }
  } while (!agent.has_left() && !ended.WaitForNotificationWithTimeout(kReconnectDelay));
  return absl::OkStatus();
}

}  // namespace

WorkerOptions WholeMachine() {
  WorkerOptions options;
  options.offer.set_name(absl::StrCat(HostName(), ":", getpid()));
  options.offer.set_cpus(CountCores());
  options.offer.set_memory_gb(CountMemoryGb());
  for (const Gpu& gpu : FindGpus()) {
    options.gpus.push_back(gpu.id);
    options.offer.add_gpu_memory_gb(gpu.memory_gb);
  }
  options.offer.set_gpus(options.gpus.size());
  return options;
}

absl::Status RunWorker(const WorkerOptions& options, const std::stop_token& stop) {
  const fs::path work_dir = fs::absolute(options.work_dir);
  LINEAL_RETURN_IF_ERROR(MakeFolders(work_dir));
  worker::v1::Hello hello;
  SweepWorkDir(work_dir, hello);
  // It gets the name that others sweep only once it is locked.
  const std::string id = RandomHex(8);
  const fs::path folder = work_dir / absl::StrCat(kFolderPrefix, id);
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(work_dir / id));
  LINEAL_ASSIGN_OR_RETURN(const Fd lock, TryLock(work_dir / id / "lock"));
  LINEAL_RETURN_IF_ERROR(Rename(work_dir / id, folder));
  const absl::Cleanup remove = [&] { RemoveAll(folder); };

  hello.set_id(id);
  hello.set_release(Release());
  hello.set_transient(options.transient);
  *hello.mutable_offer() = options.offer;
  Agent agent({options.gpus, options.link, options.log}, folder);
  std::stop_source ending;
  const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
  absl::Status status;
  std::jthread connection([&](const std::stop_token& cut) {
    status = StayConnected(options, hello, agent, cut);
    ending.request_stop();
  });
  agent.Run(ending.get_token());
  if (stop.stop_requested()) {
    agent.Leave(options.grace, options.transient ? absl::InfiniteDuration() : kFarewellPeriod);
  }
  connection = {};
  return stop.stop_requested() ? absl::OkStatus() : status;
}

}  // namespace lineal
