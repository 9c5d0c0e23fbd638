#ifndef LINEAL_CLIENT_CLI_BEST_H_
#define LINEAL_CLIENT_CLI_BEST_H_

#include "client/cli/api.h"
#include "client/cli/commands.h"

namespace lineal {

// Writes the files of the checkpoint that `study` and `rank` name into the folder `output`.
absl::StatusOr<v1::Best> DownloadBest(const Api& api, const Arguments& arguments);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_BEST_H_
