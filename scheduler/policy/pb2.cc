#include "scheduler/policy/pb2.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "scheduler/policy/gaussian_process.h"
#include "scheduler/policy/mutation.h"
#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

// Fitting takes the cube of the points, so they are bounded. Further copies are perturbed as in
// PBT.
constexpr size_t kMaxObservations = 192;
constexpr int kMaxChoices = 64;
constexpr int kCandidates = 256;

using Point = GaussianProcess::Point;

// A segment that starts from `parent`, as its mutable values and the parent's standing in its
// round.
Point Locate(const Search& search, const Snapshot& snapshot, const v1::Segment& parent,
             const Params& params, double age) {
  Point point{.time = -age};
  for (const Dimension& dimension : search.space.dimensions()) {
    if (dimension.is_mutable())
      point.x.push_back(dimension.QuantileOf(params.at(dimension.name())));
  }
  const Round& round = snapshot.rounds.at(parent.start_step());
  const auto better = std::ranges::count_if(round, [&](const auto& other) {
    return Beats(search.spec, RankingScore(other.second), RankingScore(parent));
  });
  point.x.push_back(static_cast<double>(better) / round.size());
  return point;
}

// Gains shrink as training goes on, and a diverged trial's is unbounded. So each becomes its rank
// among those of its round, scaled to a mean of 0 and a variance near 1.
std::vector<double> RankGains(const std::vector<double>& gains) {
  std::vector<double> ranks;
  for (const double gain : gains) {
    double above = 0;
    for (const double other : gains) above += (gain > other) - (gain < other);
    ranks.push_back(std::sqrt(3) * above / gains.size());
  }
  return ranks;
}

// Null until some segments have had parents.
std::shared_ptr<GaussianProcess> FitGains(const Search& search, const Snapshot& snapshot) {
  std::vector<Point> points;
  std::vector<double> values;
  double age = 0;
  for (auto round = snapshot.rounds.rbegin(); round != snapshot.rounds.rend(); ++round) {
    ++age;
    std::vector<double> gains;
    for (const auto& [trial, segment] : round->second) {
      const v1::Segment* parent = snapshot.ParentOf(segment);
      if (points.size() == kMaxObservations) break;
      if (parent == nullptr || !std::isfinite(RankingScore(*parent))) continue;
      const double rise = RankingScore(segment) - RankingScore(*parent);
      gains.push_back(!std::isfinite(rise)          ? -HUGE_VAL
                      : search.spec.mode() == "max" ? rise
                                                    : -rise);
      points.push_back(Locate(search, snapshot, *parent, segment.params(), age));
    }
    std::ranges::copy(RankGains(gains), std::back_inserter(values));
  }
  return points.size() < 2 ? nullptr : std::make_shared<GaussianProcess>(points, values);
}

}  // namespace

Pbt::Explorer Pb2::NewExplorer(const Search& search, const Snapshot& snapshot) const {
  return [&search, &snapshot, perturb = Pbt::NewExplorer(search, snapshot),
          model = FitGains(search, snapshot),
          choices = 0](const v1::Segment& donor, Random& random) mutable {
    if (model == nullptr || ++choices > kMaxChoices) return perturb(donor, random);
    std::vector<Params> candidates;
    std::vector<Point> points;
    for (int i = 0; i < kCandidates; ++i) {
      candidates.push_back(Mutate(search, donor.params(), donor.end_step(),
                                  [&](const Dimension& dimension, const v1::Scalar&) {
                                    return dimension.At(random.Uniform());
                                  }));
      points.push_back(Locate(search, snapshot, donor, candidates.back(), 0));
    }
    return candidates[model->Choose(points)];
  };
}

}  // namespace lineal
