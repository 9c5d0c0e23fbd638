#ifndef LINEAL_COMMON_METRIC_NAMES_H_
#define LINEAL_COMMON_METRIC_NAMES_H_

#include <string_view>
#include <unordered_set>

#include "common/series.h"
#include "common/status.h"

namespace lineal {

// Bounds how many metrics one study has, against a script that puts the step into a name.
class MetricNames {
 public:
  static constexpr size_t kMaxCount = 100'000;

  // Refuses a malformed name, and a new one beyond the limit.
  absl::Status Admit(std::string_view name) {
    LINEAL_RETURN_IF_ERROR(CheckMetricName(name));
    const size_t hash = std::hash<std::string_view>()(name);
    if (hashes_.size() == kMaxCount && !hashes_.contains(hash)) {
      return Invalid("A study may have at most ", kMaxCount, " metrics, and \"", name,
                     "\" is one more. Does the name hold a step or a time?");
    }
    hashes_.insert(hash);
    return absl::OkStatus();
  }

 private:
  std::unordered_set<size_t> hashes_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_METRIC_NAMES_H_
