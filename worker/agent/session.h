#ifndef LINEAL_WORKER_AGENT_SESSION_H_
#define LINEAL_WORKER_AGENT_SESSION_H_

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/home.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

struct SessionOptions {
  worker::v1::Offer offer;
  // As many as the offer has.
  std::vector<std::string> gpus;
  // An empty folder for checkpoints and copies of code.
  fs::path folder;
  // Whether to link checkpoints that are on the same file system, in place of sending them.
  bool link = true;
  // After a stop is requested, how long the running segments get to finish.
  absl::Duration grace;
  // Called when the scheduler has answered.
  std::function<void()> on_connect;
};

// Serves one scheduler until the connection breaks or `stop` is requested. When it returns, no
// trial process is left. OK only after `stop`.
absl::Status RunSession(const Endpoint& endpoint, const SessionOptions& options,
                        const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_SESSION_H_
