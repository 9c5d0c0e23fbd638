// What a trial process is started with.
#ifndef LINEAL_WORKER_AGENT_LAUNCH_H_
#define LINEAL_WORKER_AGENT_LAUNCH_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/files.h"
#include "common/params.h"
#include "lineal/trial/v1/trial.pb.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

struct Launch {
  std::vector<std::string> argv;
  fs::path folder;
  std::map<std::string, std::string> env;
  // The values to mask.
  std::vector<std::string> secrets;
  trial::v1::Welcome welcome;
};

// `params` are those of the process's first segment. An error means that this worker can never
// start the job.
absl::StatusOr<Launch> PrepareLaunch(const worker::v1::Job& job, const Params& params,
                                     const std::vector<std::string>& gpus, const fs::path& folder);

// One line of the trial protocol, without its newline.
std::string ToTrialJson(const google::protobuf::Message& message);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_LAUNCH_H_
