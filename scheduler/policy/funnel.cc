#include "scheduler/policy/funnel.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "scheduler/policy/mutation.h"
#include "scheduler/policy/ranking.h"
#include "scheduler/policy/stages.h"

namespace lineal {
namespace {

struct Stage {
  double start;  // As a share of a full run.
  double width;  // Relative to the others.
};
constexpr Stage kStages[] = {{0, 4},      {0.05, 2},    {0.1, 1.5}, {0.2, 1},
                             {0.3, 0.75}, {0.45, 0.75}, {0.6, 0.5}, {0.8, 0.5}};

int64_t StartOf(const Search& search, const Stage& stage) {
  const int64_t step = search.timeline.Step(stage.start * search.timeline.full_run());
  const bool on_grid = step > 0 && search.spec.has_perturbation_interval();
  return on_grid ? search.timeline.BoundaryFrom(step) : step;
}

Stages Plan(const Search& search) {
  std::map<int64_t, double> shape;
  for (const Stage& stage : kStages) shape[StartOf(search, stage)] = stage.width;
  return {search, shape};
}

// With equal streams, the directions 1 and -1 give opposite changes.
Params Nudge(const Search& search, const Params& params, int64_t step, int direction,
             Random random) {
  const bool early = 4 * step <= search.timeline.FullRunSteps();
  return Mutate(search, params, step, [&](const Dimension& dimension, const v1::Scalar& value) {
    const double factor = dimension.name() == kWeightDecay             ? 3
                          : dimension.name() == kLearningRate && early ? 2
                                                                       : 1.5;
    return dimension.Perturb(value, std::pow(factor, random.Below(2) ? direction : -direction));
  });
}

}  // namespace

// A Latin hypercube: in each dimension, each of as many equal slices as trials has one trial.
std::vector<Params> Funnel::Draw(const Search& search) const {
  const int count = Plan(search).WidthFrom(0);
  Random random = search.RandomFor(0, 0);
  std::vector<std::vector<int>> slices(search.space.dimensions().size(), std::vector<int>(count));
  for (std::vector<int>& order : slices) {
    std::iota(order.begin(), order.end(), 0);
    for (int i = count - 1; i > 0; --i) std::swap(order[i], order[random.Below(i + 1)]);
  }
  std::vector<Params> draws(count);
  for (int i = 0; i < count; ++i) {
    draws[i] = search.space.Draw(i, [&](size_t dimension) {
      return std::min((slices[dimension][i] + random.Uniform()) / count, std::nextafter(1.0, 0));
    });
  }
  return draws;
}

void Funnel::Span(const Search& search, v1::Segment& segment) const {
  Policy::Span(search, segment);
  const int64_t full_run = search.timeline.FullRunSteps();
  if (search.spec.has_perturbation_interval() || segment.start_step() >= full_run) return;
  const Stage* next = std::ranges::find_if(
      kStages, [&](const Stage& stage) { return StartOf(search, stage) > segment.start_step(); });
  segment.set_end_step(std::min(next == std::end(kStages) ? full_run : StartOf(search, *next),
                                segment.total_steps()));
}

Params Funnel::Retry(const Search& search, const Params& working, int64_t step,
                     Random& random) const {
  return Nudge(search, working, step, 1, random);
}

std::vector<Move> Funnel::Decide(const Search& search, const Snapshot& snapshot) const {
  std::vector<Move> moves;
  ForEachBoundary(search, snapshot, [&](const Ranking& ranking, const std::vector<int>&) {
    const int64_t step = ranking[0].end_step();
    const int width = Plan(search).WidthFrom(step);
    const int survivors = std::min((width + 1) / 2, ranking.finite());
    for (int place = 0, members = 0, copies = 0; place < ranking.size(); ++place) {
      const v1::Segment& own = ranking[place];
      v1::Decision decision = ranking.About(place);
      const bool kept = search.IsKept(own.trial());
      if (!kept && members++ >= width) {
        moves.push_back({std::move(decision)});
        continue;
      }
      if (!kept && place >= survivors && survivors > 0) {
        const int pair = copies / 2, donor = pair % survivors;
        Params params = Nudge(search, ranking[donor].params(), step, copies++ % 2 ? -1 : 1,
                              search.RandomFor(pair, step));
        // An unchanged copy would only repeat its donor.
        if (!Equal(params, ranking[donor].params()) || place >= ranking.finite()) {
          *decision.mutable_donor() = ranking.Place(donor);
          moves.push_back(Follow(search, std::move(decision), ranking[donor], std::move(params)));
          continue;
        }
      }
      moves.push_back(Follow(search, std::move(decision), own, own.params()));
    }
  });
  return moves;
}

}  // namespace lineal
