#ifndef LINEAL_CLIENT_CLI_DAEMONS_H_
#define LINEAL_CLIENT_CLI_DAEMONS_H_

#include "client/cli/commands.h"
#include "scheduler/dashboard/http_server.h"
#include "worker/agent/worker.h"

namespace lineal {

// For a command that serves this machine's data folder, whatever cluster the environment names.
// Call it before any thread is started.
void ForgetOtherSchedulers();

// A worker for this machine, within what the arguments allow it.
WorkerOptions LocalWorker(const Arguments& arguments);

// Serves the dashboard of the data folder. Null if the arguments want none.
absl::StatusOr<std::unique_ptr<HttpServer>> StartDashboard(const Arguments& arguments);

// Does nothing without a dashboard.
void PrintLink(const HttpServer* dashboard, const std::string& study);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_DAEMONS_H_
