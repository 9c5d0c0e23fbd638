#ifndef LINEAL_CLIENT_CLI_PROGRESS_H_
#define LINEAL_CLIENT_CLI_PROGRESS_H_

#include <stop_token>
#include <string>

#include "client/cli/api.h"

namespace lineal {

// Shows a study until it ends, and returns it: as a live table on a terminal, and as plain lines
// elsewhere. CANCELLED after `stop`; UNAVAILABLE if the scheduler goes away.
absl::StatusOr<v1::Study> ShowProgress(const Api& api, const std::string& study,
                                       const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_PROGRESS_H_
