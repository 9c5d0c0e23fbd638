#include "scheduler/policy/stages.h"

#include <algorithm>
#include <ranges>

namespace lineal {
namespace {

constexpr int kMaxTrials = 1'000'000;

}  // namespace

Stages::Stages(const Search& search, const std::map<int64_t, double>& shape) {
  const int64_t full_run = search.timeline.FullRunSteps();
  // Sets the widths for a given first one, and returns whether they are within the budget.
  const auto fits = [&](int first) {
    int64_t steps = 0, end = full_run;
    for (const auto& [start, width] : std::views::reverse(shape)) {
      widths_[start] = std::max(1, static_cast<int>(first * width / shape.begin()->second + 1e-9));
      steps += widths_[start] * (end - std::min(start, end));
      end = std::min(start, end);
    }
    return steps <= search.Budget() * full_run;
  };
  const auto firsts = std::views::iota(search.Budget(), kMaxTrials);
  fits(*std::ranges::prev(std::ranges::partition_point(firsts, fits)));
}

}  // namespace lineal
