#include "common/series.h"

#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr size_t kMaxMetricNameBytes = 500;

}  // namespace

absl::Status CheckMetricName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxMetricNameBytes &&
      std::ranges::none_of(name, [](char c) { return absl::ascii_iscntrl(c); })) {
    return absl::OkStatus();
  }
  return Invalid("a metric's name must be 1 to ", kMaxMetricNameBytes,
                 " bytes, without control characters");
}

absl::Status CheckSeries(const v1::Series& series, int64_t first_step, int64_t last_step) {
  LINEAL_RETURN_IF_ERROR(CheckMetricName(series.name()));
  const int count = PointCount(series);
  if (!series.values().empty() && !series.histograms().empty()) {
    return Invalid("the metric \"", series.name(), "\" has both numbers and histograms");
  }
  if (!series.steps().empty() && series.steps_size() != count) {
    return Invalid("the metric \"", series.name(), "\" has ", count, " points but ",
                   series.steps_size(), " steps");
  }
  for (int i = 0; i < count; ++i) {
    if (const int64_t step = StepAt(series, i); step < first_step || step > last_step) {
      return Invalid("the metric \"", series.name(), "\" has a point at step ", step,
                     ", outside the segment's steps ", first_step, " to ", last_step);
    }
  }
  return absl::OkStatus();
}

void AppendPoint(const v1::Series& from, int index, v1::Series& to) {
  const int64_t step = StepAt(from, index);
  const int count = PointCount(to);
  if (count == 0) {
    to.set_name(from.name());
    to.set_first_step(step);
  } else if (!to.steps().empty() || step != to.first_step() + count) {
    for (int i = to.steps_size(); i < count; ++i) to.add_steps(to.first_step() + i);
    to.add_steps(step);
  }
  if (from.histograms().empty()) {
    to.add_values(from.values(index));
  } else {
    *to.add_histograms() = from.histograms(index);
  }
}

v1::Series MergeSeries(const std::vector<v1::Series>& parts, int64_t first_step,
                       int64_t last_step) {
  struct Point {
    int64_t step;
    const v1::Series* part;
    int index;
  };
  std::vector<Point> points;
  for (const v1::Series& part : parts) {
    if (part.histograms().empty() != parts.back().histograms().empty()) continue;
    for (int i = 0; i < PointCount(part); ++i) {
      const int64_t step = StepAt(part, i);
      if (step >= first_step && step <= last_step) points.push_back({step, &part, i});
    }
  }
  if (!std::ranges::is_sorted(points, {}, &Point::step)) {
    std::ranges::stable_sort(points, {}, &Point::step);
  }
  v1::Series merged;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i + 1 < points.size() && points[i + 1].step == points[i].step) continue;
    AppendPoint(*points[i].part, points[i].index, merged);
  }
  return merged;
}

Downsampler::Downsampler(int64_t first_step, int64_t last_step, int max_points)
    : first_step_(first_step), stretch_steps_((last_step - first_step) / (max_points / 3) + 1) {}

void Downsampler::Add(const v1::Series& series) {
  for (int i = 0; i < PointCount(series); ++i) {
    if (const int64_t stretch = (StepAt(series, i) - first_step_) / stretch_steps_;
        stretch != stretch_) {
      stretch_ = stretch;
      picks_.resize(picks_.size() + 3);
    }
    const auto keep = [&](v1::Series& pick) {
      pick.Clear();
      AppendPoint(series, i, pick);
    };
    v1::Series* const picks = &picks_.back() - 2;
    if (series.values().empty() || std::isnan(series.values(i))) {
      if (PointCount(picks[2]) == 0) keep(picks[2]);
      continue;
    }
    if (picks[0].values().empty() || series.values(i) < picks[0].values(0)) keep(picks[0]);
    if (picks[1].values().empty() || series.values(i) > picks[1].values(0)) keep(picks[1]);
  }
}

v1::Series Downsampler::Finish() {
  std::erase_if(picks_, [](const v1::Series& pick) { return PointCount(pick) == 0; });
  return MergeSeries(picks_, first_step_, std::numeric_limits<int64_t>::max());
}

}  // namespace lineal
