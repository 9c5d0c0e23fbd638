#ifndef LINEAL_WORKER_AGENT_WORKER_H_
#define LINEAL_WORKER_AGENT_WORKER_H_

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "common/home.h"

namespace lineal {

struct WorkerOptions {
  // Asked again for each connection, since a restarted scheduler may have another port.
  std::function<absl::StatusOr<Endpoint>()> find_scheduler;
  // Several workers may share it.
  fs::path work_dir;
  int cpus = 1;
  std::vector<std::string> gpus;
  // If set, this many trials run at once, whatever cores they need.
  int slots = 0;
  // If set, only this study is served.
  std::string study;
  bool link = true;
  // Told when the connection is made or lost.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// Trains for a scheduler until `stop`, and waits for it whenever it is away. Returns early only for
// what waiting cannot mend, such as a wrong token. No trial process is left when it returns.
absl::Status RunWorker(const WorkerOptions& options, const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_WORKER_H_
