#ifndef LINEAL_SCHEDULER_DASHBOARD_MONITOR_H_
#define LINEAL_SCHEDULER_DASHBOARD_MONITOR_H_

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace lineal {

struct DashboardSource;

// What Prometheus and health probes are told. Thread-safe.
class Monitor {
 public:
  // In Prometheus's text format. It reads no segment, point or log, and only the trials of studies
  // that have not ended or have only just.
  absl::StatusOr<std::string> Metrics(const DashboardSource& source);

  // Whether a scheduler answers. Anyone may ask, so the scheduler is asked at most once a second.
  bool IsHealthy(const DashboardSource& source);

 private:
  struct File {
    ino_t inode;
    off_t size_bytes;
    auto operator<=>(const File&) const = default;
  };

  int64_t ArchiveBytes(const std::string& archive);

  absl::Mutex archive_mutex_;
  // By digest. A stored folder never changes, so it is measured once.
  std::map<std::string, std::vector<File>> stored_ ABSL_GUARDED_BY(archive_mutex_);

  absl::Mutex health_mutex_;
  bool healthy_ ABSL_GUARDED_BY(health_mutex_) = false;
  absl::Time asked_ ABSL_GUARDED_BY(health_mutex_) = absl::InfinitePast();
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_MONITOR_H_
