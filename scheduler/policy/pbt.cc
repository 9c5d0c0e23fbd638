#include "scheduler/policy/pbt.h"

#include <algorithm>
#include <cmath>

#include "scheduler/policy/mutation.h"
#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

Params Perturb(const Search& search, const Params& params, int64_t step, Random& random) {
  const v1::PbtSettings& pbt = search.spec.pbt();
  return Mutate(search, params, step, [&](const Dimension& dimension, const v1::Scalar& value) {
    return random.Uniform() < pbt.resample_probability()
               ? dimension.At(random.Uniform())
               : dimension.Perturb(value, pbt.factors(random.Below(pbt.factors_size())));
  });
}

// How many of the ranked trials keep their own state.
int CountSurvivors(const Search& search, const Ranking& ranking, bool complete) {
  const v1::PbtSettings& pbt = search.spec.pbt();
  const bool burning_in = ranking[0].end_step() < search.timeline.Step(pbt.burn_in());
  if (burning_in || pbt.quantile() == 0 || ranking.finite() == 0) return ranking.size();
  // Among the first few to arrive, rounding up would replace far more than the quantile.
  const double share = ranking.size() * pbt.quantile();
  const int bottom = static_cast<int>(complete ? std::ceil(share - 1e-9) : share + 1e-9);
  // A trial whose score is not finite is replaced even outside the quantile.
  return std::min(ranking.size() - std::min(bottom, ranking.size() / 2), ranking.finite());
}

}  // namespace

Pbt::Explorer Pbt::NewExplorer(const Search& search, const Snapshot&) const {
  return [&search](const v1::Segment& donor, Random& random) {
    return Perturb(search, donor.params(), donor.end_step(), random);
  };
}

Params Pbt::Retry(const Search& search, const Params& working, int64_t step, Random& random) const {
  return Perturb(search, working, step, random);
}

std::vector<Move> Pbt::Decide(const Search& search, const Snapshot& snapshot) const {
  std::vector<Move> moves;
  const Explorer explore = NewExplorer(search, snapshot);
  ForEachBoundary(search, snapshot, [&](const Ranking& ranking, const std::vector<int>& waiting) {
    const bool complete =
        snapshot.unfinished.empty() || snapshot.unfinished.begin()->first > ranking[0].start_step();
    const int survivors = CountSurvivors(search, ranking, complete);
    for (const int place : waiting) {
      const v1::Segment& own = ranking[place];
      v1::Decision decision = ranking.About(place);
      if (place < survivors || search.IsKept(own.trial())) {
        moves.push_back(Follow(search, std::move(decision), own, own.params()));
        continue;
      }
      Random random = search.RandomFor(own.trial(), own.end_step());
      const int donor = random.Below(ranking.leaders());
      *decision.mutable_donor() = ranking.Place(donor);
      moves.push_back(
          Follow(search, std::move(decision), ranking[donor], explore(ranking[donor], random)));
    }
  });
  return moves;
}

}  // namespace lineal
