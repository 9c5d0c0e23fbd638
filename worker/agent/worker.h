#ifndef LINEAL_WORKER_AGENT_WORKER_H_
#define LINEAL_WORKER_AGENT_WORKER_H_

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "common/home.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

struct WorkerOptions {
  worker::v1::Offer offer;
  // As many as the offer has.
  std::vector<std::string> gpus;
  // Asked again for each connection, since a restarted scheduler may have another port.
  std::function<absl::StatusOr<Endpoint>()> find_scheduler;
  // Several workers may share it.
  fs::path work_dir;
  // For the other workers; see PeerServer.
  std::string listen;
  // Whether to link checkpoints that are on the same file system, in place of sending them.
  bool link = true;
  // It lives no longer than its scheduler, so it serves no other worker and is not waited for.
  bool transient = false;
  // After a stop is requested, how long the running segments get to finish.
  absl::Duration grace;
  // Told of what an operator would want to know, from any thread.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// Options that offer all of this machine.
WorkerOptions WholeMachine();

// Trains for a scheduler until `stop`, and waits for it whenever it is away. Returns early only for
// what waiting cannot mend, such as a wrong token. No trial process is left when it returns.
absl::Status RunWorker(const WorkerOptions& options, const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_WORKER_H_
