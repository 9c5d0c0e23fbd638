#include "worker/trainer/diagnostics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "worker/trainer/cpu/kernels.h"

namespace lineal::trainer {
namespace {

constexpr int kBins = 32;

using Parts = std::vector<std::span<const float>>;

void Add(Series& series, int64_t step, double value) {
  series.steps.push_back(step);
  series.values.push_back(value);
}

// `parts` are finite, and not all empty.
Histogram Count(const Parts& parts, double scale) {
  cpu::Range range = {INFINITY, -INFINITY};
  for (const auto part : parts) cpu::GetKernels().widen_range(part.data(), std::ssize(part), range);
  double low = range.low;
  double high = range.high;
  if (high - low < 1e-30) {
    const double margin = std::max(1e-3 * std::abs(high), 1e-9 * scale);
    low -= margin;
    high += margin;
  }
  const double width = (high - low) / kBins;
  std::array<int64_t, kBins> counts = {};
  for (const auto part : parts) {
    cpu::GetKernels().count_bins(part.data(), std::ssize(part), low, 1 / width, counts);
  }
  Histogram histogram = {.counts = {counts.begin(), counts.end()}};
  for (int edge = 0; edge <= kBins; ++edge) histogram.edges.push_back((low + width * edge) / scale);
  return histogram;
}

// Returns how many elements are not finite.
int64_t Log(const std::string& kind, const std::string& layer, Parts parts, double scale,
            int64_t step, Metrics& metrics) {
  double squares = 0;
  int64_t size = 0;
  for (const auto part : parts) {
    squares += cpu::GetKernels().sum_of_squares(part.data(), std::ssize(part));
    size += std::ssize(part);
  }
  Add(metrics[kind + "_norm/" + layer], step, std::sqrt(squares) / scale);
  int64_t finite_size = size;
  std::vector<float> finite;
  if (!std::isfinite(squares)) {
    for (const auto part : parts) {
      std::ranges::copy_if(part, std::back_inserter(finite),
                           [](float x) { return std::isfinite(x); });
    }
    parts = {finite};
    finite_size = std::ssize(finite);
  }
  if (finite_size > 0) {
    Series& series = metrics[kind + "_hist/" + layer];
    series.steps.push_back(step);
    series.histograms.push_back(Count(parts, scale));
  }
  return size - finite_size;
}

}  // namespace

void LogLayers(const std::vector<WeightView>& weights, double loss_scale, int64_t step,
               Metrics& metrics) {
  std::map<std::string, std::pair<Parts, Parts>> layers;
  for (const WeightView& weight : weights) {
    auto& [values, gradients] = layers[weight.name.substr(0, weight.name.rfind('.'))];
    values.push_back(weight.values);
    gradients.push_back(weight.gradients);
  }
  for (const auto& [layer, parts] : layers) {
    Log("weight", layer, parts.first, 1, step, metrics);
    const int64_t others = Log("grad", layer, parts.second, loss_scale, step, metrics);
    Add(metrics["grad_nonfinite/" + layer], step, static_cast<double>(others));
  }
}

}  // namespace lineal::trainer
