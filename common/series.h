// Operations on the points of one metric.
#ifndef LINEAL_COMMON_SERIES_H_
#define LINEAL_COMMON_SERIES_H_

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lineal/v1/metrics.pb.h"

namespace lineal {

inline int PointCount(const v1::Series& series) {
  return std::max(series.values_size(), series.histograms_size());
}

inline int64_t StepAt(const v1::Series& series, int index) {
  return series.steps().empty() ? series.first_step() + index : series.steps(index);
}

absl::Status CheckMetricName(std::string_view name);

// Checks that a series from a trial is well formed and lies within the given steps.
absl::Status CheckSeries(const v1::Series& series, int64_t first_step, int64_t last_step);

// Adds a point of `from` to the end of `to`, which lists its steps only if they have a gap.
void AppendPoint(const v1::Series& from, int index, v1::Series& to);

// The points of `parts` within the given steps, in order. Of several at one step the last is kept,
// and so are only the points of the last part's kind, numbers or histograms.
v1::Series MergeSeries(const std::vector<v1::Series>& parts, int64_t first_step, int64_t last_step);

// Picks the points that are worth drawing from a metric that arrives in order, piece by piece.
class Downsampler {
 public:
  // Keeps at most `max_points`, which is at least 3, of the steps from `first_step` to `last_step`.
  Downsampler(int64_t first_step, int64_t last_step, int max_points);

  void Add(const v1::Series& series);

  // The lowest, the highest and the first NaN of each stretch of steps; of histograms, the first.
  v1::Series Finish();

 private:
  int64_t first_step_;
  int64_t stretch_steps_;
  std::vector<v1::Series> picks_;  // One point each: lowest, highest and NaN for each stretch.
  int64_t stretch_ = -1;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_SERIES_H_
