#include "worker/agent/worker.h"

#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/notification.h"
#include "common/status.h"
#include "worker/agent/machine.h"

namespace lineal {
namespace {

constexpr absl::Duration kReconnectDelay = absl::Milliseconds(200);
constexpr std::string_view kFolderPrefix = "lineal-worker-";

// Removes what workers that were killed have left. A live one holds the lock in its folder.
void SweepWorkDir(const fs::path& work_dir) {
  std::error_code ignored;
  for (const fs::path& folder :
       std::vector<fs::path>(fs::directory_iterator(work_dir, ignored), {})) {
    if (folder.filename().native().starts_with(kFolderPrefix) && !IsLocked(folder / "lock")) {
      RemoveAll(folder);
    }
  }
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
  SweepWorkDir(work_dir);
  // It gets the name that others sweep only once it is locked.
  const std::string id = RandomHex(8);
  const fs::path folder = work_dir / absl::StrCat(kFolderPrefix, id);
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(work_dir / id));
  LINEAL_ASSIGN_OR_RETURN(const Fd lock, TryLock(work_dir / id / "lock"));
  LINEAL_RETURN_IF_ERROR(Rename(work_dir / id, folder));
  const absl::Cleanup remove = [&] { RemoveAll(folder); };

  SessionOptions session = static_cast<const SessionOptions&>(options);
  session.folder = folder;
  bool waiting = false;
  session.on_connect = [&] {
    waiting = false;
    options.log(absl::StrCat("Worker ", session.offer.name(), " is connected, with ",
                             options.offer.cpus(), " cores and ", options.gpus.size(), " GPUs."));
  };

  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  do {
    const absl::StatusOr<Endpoint> endpoint = options.find_scheduler();
    absl::Status status = endpoint.ok() ? RunSession(*endpoint, session, stop) : endpoint.status();
    if (!absl::IsUnavailable(status)) return status;
    if (!std::exchange(waiting, true)) options.log(absl::StrCat(status.message(), ". Waiting."));
  } while (!stopped.WaitForNotificationWithTimeout(kReconnectDelay));
  return absl::OkStatus();
}

}  // namespace lineal
