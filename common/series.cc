#include "common/series.h"

#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr size_t kMaxMetricNameBytes = 500;

// Before the point at this step is added.
void AppendStep(int64_t step, v1::Series& to) {
  const int count = PointCount(to);
  if (count == 0) {
    to.set_first_step(step);
  } else if (!to.steps().empty() || step != to.first_step() + count) {
    for (int i = to.steps_size(); i < count; ++i) to.add_steps(to.first_step() + i);
    to.add_steps(step);
  }
}

// Whether the parts are numbers on consecutive steps, each beginning where the last one ended.
bool IsUnbroken(const std::vector<v1::Series>& parts) {
  int64_t next = parts.front().first_step();
  return std::ranges::all_of(parts, [&](const v1::Series& part) {
    return part.steps().empty() && !part.values().empty() &&
           part.first_step() == std::exchange(next, next + part.values_size());
  });
}

v1::Series Concatenate(const std::vector<v1::Series>& parts, int64_t first_step,
                       int64_t last_step) {
  v1::Series whole;
  const int64_t first = std::max(first_step, parts.front().first_step());
  const int64_t last = std::min(last_step, StepAt(parts.back(), parts.back().values_size() - 1));
  if (first > last) return whole;
  whole.set_name(parts.front().name());
  whole.set_first_step(first);
  whole.mutable_values()->Reserve(last - first + 1);
  for (const v1::Series& part : parts) {
    const auto at = [&](int64_t step) {
      return part.values().data() +
             std::clamp<int64_t>(step - part.first_step(), 0, part.values_size());
    };
    whole.mutable_values()->Add(at(first), at(last + 1));
  }
  return whole;
}

void Include(Stretch::Point point, Stretch& stretch) {
  stretch.last_step = point.step;
  if (std::isfinite(point.value)) [[likely]] {
    if (stretch.count == 0 || point.value < stretch.lowest.value) stretch.lowest = point;
    if (stretch.count == 0 || point.value > stretch.highest.value) stretch.highest = point;
    stretch.sum += point.value;
    ++stretch.count;
  } else if (std::isnan(point.value)) {
    if (stretch.nan.step == 0) stretch.nan = point;
  } else if (point.value < 0) {
    if (stretch.minus_infinity.step == 0) stretch.minus_infinity = point;
  } else if (stretch.plus_infinity.step == 0) {
    stretch.plus_infinity = point;
  }
}

double Width(const v1::Histogram& histogram) {
  return histogram.edges().empty() ? 0 : *histogram.edges().rbegin() - histogram.edges(0);
}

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
  if (PointCount(to) == 0) to.set_name(from.name());
  AppendStep(StepAt(from, index), to);
  if (from.histograms().empty()) {
    to.add_values(from.values(index));
  } else {
    *to.add_histograms() = from.histograms(index);
  }
}

v1::Series MergeSeries(const std::vector<v1::Series>& parts, int64_t first_step,
                       int64_t last_step) {
  if (!parts.empty() && IsUnbroken(parts)) return Concatenate(parts, first_step, last_step);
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
    : first_step_(first_step),
      stretch_steps_((last_step - first_step) / (max_points / kStretchPoints) + 1) {}

int64_t Downsampler::EndOfStretch(int64_t step) const {
  return step - (step - first_step_) % stretch_steps_ + stretch_steps_ - 1;
}

void Downsampler::Add(const v1::Series& series) {
  name_ = series.name();
  for (int i = 0; i < series.histograms_size(); ++i) AddHistogram(series, i);
  const std::span<const double> values(series.values().data(), series.values_size());
  const std::span<const int64_t> steps(series.steps().data(), series.steps_size());
  const int64_t first = series.first_step();
  const auto step_at = [&](size_t i) -> int64_t { return steps.empty() ? first + i : steps[i]; };
  for (size_t i = 0; i < values.size();) {
    const int64_t end = EndOfStretch(step_at(i));
    if (std::exchange(cut_, false) || stretches_.empty() ||
        EndOfStretch(stretches_.back().last_step) != end) {
      stretches_.push_back({.first_step = step_at(i)});
    }
    Stretch stretch = stretches_.back();  // A copy stays in registers.
    for (; i < values.size() && step_at(i) <= end; ++i) Include({step_at(i), values[i]}, stretch);
    stretches_.back() = stretch;
  }
}

void Downsampler::AddHistogram(const v1::Series& series, int index) {
  if (histograms_.empty() ||
      EndOfStretch(histograms_.back().first_step()) != EndOfStretch(StepAt(series, index))) {
    histograms_.emplace_back();
  } else if (Width(series.histograms(index)) > Width(histograms_.back().histograms(0))) {
    histograms_.back().Clear();
  } else {
    return;
  }
  AppendPoint(series, index, histograms_.back());
}

v1::Series Downsampler::Finish() const {
  v1::Series picked;
  if (stretches_.empty()) {
    for (const v1::Series& histogram : histograms_) AppendPoint(histogram, 0, picked);
    return picked;
  }
  picked.set_name(name_);
  for (const Stretch& stretch : stretches_) {
    const Stretch::Point low =
        stretch.minus_infinity.step != 0 ? stretch.minus_infinity : stretch.lowest;
    const Stretch::Point high =
        stretch.plus_infinity.step != 0 ? stretch.plus_infinity : stretch.highest;
    std::array points = {low, high, stretch.nan};
    std::ranges::sort(points, {}, &Stretch::Point::step);
    int64_t last_step = 0;
    for (const auto [step, value] : points) {
      if (step == std::exchange(last_step, step)) continue;
      AppendStep(step, picked);
      picked.add_values(value);
    }
  }
  return picked;
}

}  // namespace lineal
