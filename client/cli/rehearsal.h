#ifndef LINEAL_CLIENT_CLI_REHEARSAL_H_
#define LINEAL_CLIENT_CLI_REHEARSAL_H_

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cli/job.h"
#include "worker/agent/trial_process.h"

namespace lineal {

// Trains segments of the caller's choosing in a job's own trial process, outside any study.
class Rehearsal {
 public:
  // The steps after `start_step` up to `end_step`, of a run of `total_steps`.
  struct Order {
    Params params;
    int64_t start_step = 0;
    int64_t end_step = 0;
    int64_t total_steps = 0;
    bool keep = false;  // Its checkpoint.
  };

  struct Result {
    // With those of `finish` at the last step. Histograms are left out.
    std::map<std::string, std::map<int64_t, double>> metrics;
    int64_t metric_bytes = 0;
    int64_t checkpoint_bytes = 0;
    absl::Duration time;
  };

  // `job` must outlive it. After `stop`, every call is CANCELLED.
  Rehearsal(const Job& job, std::vector<std::string> gpus, const std::stop_token& stop);
  ~Rehearsal();

  // Makes sure of a process that can train with these values. An error explains a trial's failure.
  absl::Status Prepare(const Params& params);

  // A segment that does not start at step 0 loads the checkpoint that was kept last.
  absl::StatusOr<Result> Train(const Order& order);

  // The next segment gets a new process.
  void EndProcess() { process_.reset(); }

  // Known after Prepare.
  int64_t steps_per_epoch() const { return ready_.steps_per_epoch(); }

 private:
  absl::Status CopyCode() const;
  absl::StatusOr<trial::v1::FromTrial> Receive();
  absl::Status AwaitReady();

  const Job& job_;
  const std::vector<std::string> gpus_;
  const fs::path scratch_;
  const Fd wake_;
  const std::stop_callback<std::function<void()>> on_stop_;
  std::unique_ptr<TrialProcess> process_;
  trial::v1::Ready ready_;
  bool is_ready_ = false;
  int64_t segments_ = 0;
  int64_t kept_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_REHEARSAL_H_
