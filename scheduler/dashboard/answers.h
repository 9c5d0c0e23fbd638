#ifndef LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_
#define LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_

#include <functional>
#include <memory>
#include <string>

#include "common/home.h"
#include "lineal/v1/study_service.pb.h"
#include "scheduler/dashboard/http_server.h"
#include "scheduler/dashboard/monitor.h"

namespace lineal {

// What the dashboard shows. A scheduler may come and go in the folder.
struct DashboardSource {
  Home home;
  std::function<absl::StatusOr<v1::ListWorkersResponse>()> list_workers;
  std::shared_ptr<Monitor> monitor = std::make_shared<Monitor>();
};

// The text of /metrics or /healthz, or the JSON of /api/NAME, whose types are in
// web/src/data/api.ts.
absl::StatusOr<std::string> Answer(const DashboardSource& source, const std::string& path,
                                   const QueryString& query);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_
