// Operations on the points of one metric.
#ifndef LINEAL_COMMON_SERIES_H_
#define LINEAL_COMMON_SERIES_H_

#include <algorithm>
#include <cstdint>
#include <string>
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

// What a chart needs to know of the numbers in a stretch of steps.
struct Stretch {
  struct Point {
    int64_t step = 0;  // 0 if there is no such point.
    double value = 0;
  };

  int64_t first_step = 0;  // Of its points.
  int64_t last_step = 0;
  // These four are of the finite numbers.
  int64_t count = 0;
  double sum = 0;
  Point lowest, highest;
  // The first of each kind.
  Point nan, minus_infinity, plus_infinity;
};

// Sums up a metric that arrives in order, piece by piece, in stretches of equal length.
class Downsampler {
 public:
  // A stretch gives at most this many points to Finish.
  static constexpr int kStretchPoints = 3;

  // Keeps at most `max_points`, which is at least 3, of the steps from `first_step` to `last_step`.
  Downsampler(int64_t first_step, int64_t last_step, int max_points);

  void Add(const v1::Series& series);

  // The next number begins a stretch of its own, beyond those that `max_points` allows.
  void Cut() { cut_ = true; }

  // Those that have a number.
  const std::vector<Stretch>& stretches() const { return stretches_; }

  // The lowest, the highest and the first NaN of each stretch; of histograms, the widest.
  v1::Series Finish() const;

 private:
  int64_t EndOfStretch(int64_t step) const;
  void AddHistogram(const v1::Series& series, int index);

  int64_t first_step_;
  int64_t stretch_steps_;
  bool cut_ = false;
  std::string name_;
  std::vector<Stretch> stretches_;
  std::vector<v1::Series> histograms_;  // One for each stretch.
};

}  // namespace lineal

#endif  // LINEAL_COMMON_SERIES_H_
