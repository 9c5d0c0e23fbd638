#include "scheduler/policy/halving.h"

#include <algorithm>
#include <cmath>

#include "scheduler/policy/ranking.h"
#include "scheduler/policy/stages.h"

namespace lineal {
namespace {

Stages Rungs(const Search& search) {
  const Timeline& timeline = search.timeline;
  const double factor = search.spec.asha().reduction_factor();
  std::map<int64_t, double> shape = {{0, 1}};
  // NOLINTBEGIN(bugprone-float-loop-counter): the counter is whole.
  // A rung close to the end would save next to nothing.
  for (int64_t step = timeline.BoundaryFrom(timeline.Step(search.spec.asha().grace()));
       step * std::sqrt(factor) <= timeline.FullRunSteps();
       step = timeline.BoundaryFrom(static_cast<int64_t>(std::ceil(step * factor)))) {
    shape.emplace(step, shape.rbegin()->second / factor);
  }
  // NOLINTEND(bugprone-float-loop-counter)
  return {search, shape};
}

}  // namespace

std::vector<Params> Halving::Draw(const Search& search) const {
  return DrawAtRandom(search, Rungs(search).WidthFrom(0));
}

std::vector<Move> Halving::Decide(const Search& search, const Snapshot& snapshot) const {
  const Stages rungs = Rungs(search);
  std::vector<Move> moves;
  // Trials may yet arrive from rounds that start at or after this step.
  int64_t unsettled = snapshot.unfinished.empty() ? INT64_MAX : snapshot.unfinished.begin()->first;
  ForEachBoundary(search, snapshot, [&](const Ranking& ranking, std::vector<int> waiting) {
    const int64_t step = ranking[0].end_step();
    const bool complete = unsettled >= step;
    const int before = rungs.WidthFrom(step - 1), after = rungs.WidthFrom(step);
    // A kept baseline takes no part in the contest.
    int kept_place = ranking.size();
    for (int place = 0; place < ranking.size(); ++place) {
      if (search.IsKept(ranking[place].trial())) kept_place = place;
    }
    std::ranges::sort(waiting);
    const int arrived = ranking.size() - (kept_place < ranking.size());
    // Nobody is stopped until all have arrived, so those who no longer wait have passed.
    int passed = arrived - std::ssize(waiting) + std::ranges::count(waiting, kept_place);
    const int64_t top = complete || after == before ? arrived : int64_t{arrived} * after / before;
    for (const int place : waiting) {
      const v1::Segment& own = ranking[place];
      const bool earned = place - (place > kept_place) < top && passed < after &&
                          (after == before || place < ranking.finite());
      if (place == kept_place || earned) {
        passed += place != kept_place;
        unsettled = std::min(unsettled, step);
        moves.push_back(Follow(search, ranking.About(place), own, own.params()));
      } else if (complete) {
        moves.push_back({ranking.About(place)});
      }
    }
  });
  return moves;
}

}  // namespace lineal
