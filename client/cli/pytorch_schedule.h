#ifndef LINEAL_CLIENT_CLI_PYTORCH_SCHEDULE_H_
#define LINEAL_CLIENT_CLI_PYTORCH_SCHEDULE_H_

#include "client/cli/api.h"

namespace lineal {

// Writes a lineage's schedule as a Python module that needs only PyTorch.
absl::Status WritePytorchSchedule(const Api& api, v1::ReadHistoryRequest request,
                                  const fs::path& path, bool overwrite);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_PYTORCH_SCHEDULE_H_
