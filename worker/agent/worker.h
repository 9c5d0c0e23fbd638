#ifndef LINEAL_WORKER_AGENT_WORKER_H_
#define LINEAL_WORKER_AGENT_WORKER_H_

#include <functional>
#include <stop_token>
#include <string_view>

#include "worker/agent/session.h"

namespace lineal {

struct WorkerOptions : SessionOptions {
  // Asked again for each connection, since a restarted scheduler may have another port.
  std::function<absl::StatusOr<Endpoint>()> find_scheduler;
  // Several workers may share it.
  fs::path work_dir;
  // Told when the connection is made or lost.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// Options that offer all of this machine.
WorkerOptions WholeMachine();

// Trains for a scheduler until `stop`, and waits for it whenever it is away. Returns early only for
// what waiting cannot mend, such as a wrong token. No trial process is left when it returns.
absl::Status RunWorker(const WorkerOptions& options, const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_WORKER_H_
