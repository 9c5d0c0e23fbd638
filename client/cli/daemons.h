#ifndef LINEAL_CLIENT_CLI_DAEMONS_H_
#define LINEAL_CLIENT_CLI_DAEMONS_H_

#include "client/cli/commands.h"
#include "worker/agent/worker.h"

namespace lineal {

// A worker for this machine, within what the arguments allow it.
WorkerOptions LocalWorker(const Arguments& arguments);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_DAEMONS_H_
