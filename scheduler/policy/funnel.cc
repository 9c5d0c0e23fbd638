// The constants here were tuned with the benchmark of docs/search-quality.md.
#include "scheduler/policy/funnel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "scheduler/policy/mutation.h"
#include "scheduler/policy/ranking.h"
#include "scheduler/policy/stages.h"

namespace lineal {
namespace {

struct Stage {
  double start;  // As a share of a full run.
  double width;  // Relative to the others.
};
constexpr Stage kStages[] = {{0, 8},     {0.05, 3.5}, {0.1, 3.5}, {0.2, 3.5},
                             {0.3, 2.4}, {0.45, 1},   {0.6, 1},   {0.8, 1}};
// Before this share of a run, scores say more about speed than about the result.
constexpr double kEarly = 0.2;
constexpr double kRateFactor = 1.7;
constexpr double kQuantileStep = 0.2;
constexpr int kCopiesPerDonor = 2;
// Values that were tried within this many rounds are not given to a copy.
constexpr int kRoundsRemembered = 3;
const double kTopQuantile = std::nextafter(1.0, 0);

int64_t StepAt(const Search& search, double share) {
  return search.timeline.Step(share * search.timeline.full_run());
}

int64_t StartOf(const Search& search, const Stage& stage) {
  const int64_t step = StepAt(search, stage.start);
  const bool on_grid = step > 0 && search.spec.has_perturbation_interval();
  return on_grid ? search.timeline.BoundaryFrom(step) : step;
}

Stages Plan(const Search& search) {
  std::map<int64_t, double> shape;
  for (const Stage& stage : kStages) shape[StartOf(search, stage)] = stage.width;
  return {search, shape};
}

// The next value up or down, or `value` if there is none.
v1::Scalar Shift(const Dimension& dimension, const v1::Scalar& value, bool up) {
  const double factor = up ? kRateFactor : 1 / kRateFactor;
  std::vector<v1::Scalar> ways = {dimension.Perturb(value, factor),
                                  dimension.Perturb(value, 1 / factor)};
  if (dimension.options().empty() && dimension.name() != kLearningRate) {
    const double from = dimension.QuantileOf(value);
    double to = from + (up ? kQuantileStep : -kQuantileStep);
    if (dimension.name() == kWeightDecay) {
      // Only the top of its range has much effect, so it moves in long strides.
      if (up ? from > 0.9 : from < 0.1) return value;
      to = up ? (from + 3) / 4 : 0.6 * from;
    }
    ways.insert(ways.begin(), dimension.At(std::clamp(to, 0.0, kTopQuantile)));
  }
  const auto height = [&](const v1::Scalar& of) {
    return (dimension.is_numeric() ? ToDouble(of) : dimension.QuantileOf(of)) * (up ? 1 : -1);
  };
  const auto way = std::ranges::find_if(ways, [&](auto& to) { return height(to) > height(value); });
  return way == ways.end() ? value : *way;
}

// Reads from a committed segment which changes to its values look promising. Each change is to one
// value, so that the next comparison says what that value did.
class Guide {
 public:
  Guide(const Search& search, const Snapshot& snapshot, const v1::Segment& segment)
      : search_(search), segment_(segment), parent_(snapshot.ParentOf(segment)) {}

  // Values for its copies, the likeliest first. Some may repeat, or change nothing.
  std::vector<Params> Probes(bool leads) const {
    std::vector<Params> probes;
    const bool early = segment_.end_step() < StepAt(search_, kEarly);
    if (leads && (early || parent_ == nullptr)) AddExits(probes);
    for (const Dimension& dimension : search_.space.dimensions()) {
      // A change that has survived is made again.
      if (parent_ == nullptr) break;
      const double before = dimension.QuantileOf(parent_->params().at(dimension.name()));
      if (Place(dimension) != before) {
        probes.push_back(Shifted(dimension.name(), Place(dimension) > before));
      }
    }
    if (Worsened()) probes.push_back(Restrained());
    if (leads && parent_ != nullptr && Climbs()) {
      probes.push_back(Shifted(kLearningRate, true));
      probes.push_back(Shifted(kWarmupSteps, false));
    }
    if (early) return probes;
    for (const bool against : {false, true}) {
      for (const Dimension* dimension : ByImportance()) {
        probes.push_back(Shifted(dimension->name(), LeansUp(*dimension) != against));
      }
    }
    return probes;
  }

  // Values for a trial that no copy challenges. One that has begun to get worse has little to lose,
  // so it is changed without a comparison, but at most once in a stage.
  Params Onward() const {
    const bool new_stage = std::ranges::any_of(kStages, [&](const Stage& stage) {
      return StartOf(search_, stage) == segment_.end_step();
    });
    const bool restrain = new_stage && Worsened() && Equal(parent_->params(), segment_.params());
    return restrain ? Restrained() : segment_.params();
  }

 private:
  double Score(int candidate) const { return segment_.candidates(candidate).score(); }
  bool HasAverage() const { return segment_.candidates_size() > 1; }

  double Place(const Dimension& dimension) const {
    return dimension.QuantileOf(segment_.params().at(dimension.name()));
  }

  // The last weights beat the average while progress outweighs noise, so the rate has room to rise.
  // With no average to tell, that is taken to hold early on.
  bool Climbs() const {
    return HasAverage() ? Beats(search_.spec, Score(0), Score(1))
                        : segment_.end_step() < StepAt(search_, kEarly);
  }

  // The scores of raw weights are too noisy to tell.
  bool Worsened() const {
    return parent_ != nullptr && HasAverage() &&
           Beats(search_.spec, parent_->candidates(parent_->candidates_size() > 1).score(),
                 Score(1));
  }

  bool LeansUp(const Dimension& dimension) const {
    if (dimension.name() == kLearningRate) return Climbs();
    if (dimension.name() == kWarmupSteps) return false;
    return Place(dimension) < (dimension.name() == kWeightDecay ? 2.0 / 3 : 0.5);
  }

  // The decay, the rate, and then the others in an order that changes.
  std::vector<const Dimension*> ByImportance() const {
    Random random = search_.RandomFor(segment_.trial(), segment_.end_step());
    std::multimap<double, const Dimension*> order;
    for (const Dimension& dimension : search_.space.dimensions()) {
      const std::string& name = dimension.name();
      order.emplace(name == kWeightDecay    ? -2
                    : name == kLearningRate ? -1
                                            : random.Uniform(),
                    &dimension);
    }
    const auto dimensions = std::views::values(order);
    return {dimensions.begin(), dimensions.end()};
  }

  // For values that are still in their starting range: half and a quarter of the way to a bound.
  void AddExits(std::vector<Params>& probes) const {
    for (const double share : {0.5, 0.25}) {
      for (const Dimension* dimension : ByImportance()) {
        const double low = dimension->QuantileOf(dimension->StartAt(0));
        const double high = dimension->QuantileOf(dimension->StartAt(kTopQuantile));
        if (Place(*dimension) < low || Place(*dimension) > high) continue;
        for (const bool up : {LeansUp(*dimension), !LeansUp(*dimension)}) {
          const double bound = up ? kTopQuantile : 0;
          if (Equal(dimension->StartAt(bound), dimension->At(bound))) continue;
          const v1::Scalar outside = dimension->At(std::lerp(up ? high : low, bound, share));
          probes.push_back(With(dimension->name(), outside));
        }
      }
    }
  }

  // Against overfitting: more decay, or else a lower rate.
  Params Restrained() const {
    Params params = Shifted(kWeightDecay, true);
    return Equal(params, segment_.params()) ? Shifted(kLearningRate, false) : params;
  }

  Params Shifted(std::string_view name, bool up) const {
    const Dimension* dimension = search_.space.Find(name);
    if (dimension == nullptr) return segment_.params();
    return With(name, Shift(*dimension, segment_.params().at(name), up));
  }

  Params With(std::string_view name, const v1::Scalar& changed) const {
    return Mutate(search_, segment_.params(), segment_.end_step(),
                  [&](const Dimension& dimension, const v1::Scalar& value) {
                    return dimension.name() == name ? changed : value;
                  });
  }

  const Search& search_;
  const v1::Segment& segment_;
  const v1::Segment* parent_;
};

// The segments, each with a last candidate that holds the score to rank it by. An early average is
// mostly of weights that have hardly trained, so the raw score then counts for half.
Round Judge(const Search& search, const Ranking& ranking) {
  Round round;
  for (int place = 0; place < ranking.size(); ++place) {
    v1::Segment& segment = round[ranking[place].trial()] = ranking[place];
    const bool early = segment.start_step() == 0 || segment.end_step() < StepAt(search, kEarly);
    if (!early || segment.candidates_size() == 1) continue;
    const double score = segment.candidates(0).score() / 2 + RankingScore(segment) / 2;
    segment.add_candidates()->set_score(score);
  }
  return round;
}

struct Copy {
  int donor;  // Its place.
  Params params;
};

// Up to `most` copies of the first `donors` places, each with values that are new.
std::vector<Copy> ChooseCopies(const Search& search, const Snapshot& snapshot,
                               const Ranking& ranking, int donors, int most) {
  const auto key = [](const Params& params) {
    std::string text;
    for (const std::string& name : SortedKeys(params)) text += ToJson(params.at(name)) + ",";
    return text;
  };
  std::set<std::string> tried;
  for (const auto& [start, round] :
       snapshot.rounds | std::views::reverse | std::views::take(kRoundsRemembered)) {
    for (const auto& [trial, segment] : round) tried.insert(key(segment.params()));
  }
  std::vector<Copy> copies;
  for (int donor = 0; donor < donors && std::ssize(copies) < most; ++donor) {
    const int end = std::min<int>(most, copies.size() + kCopiesPerDonor);
    for (Params& params : Guide(search, snapshot, ranking[donor]).Probes(donor == 0)) {
      if (std::ssize(copies) < end && tried.insert(key(params)).second) {
        copies.push_back({donor, std::move(params)});
      }
    }
  }
  return copies;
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
      return std::min((slices[dimension][i] + random.Uniform()) / count, kTopQuantile);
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
  return Mutate(search, working, step, [&](const Dimension& dimension, const v1::Scalar& value) {
    return dimension.Perturb(value, random.Below(2) ? kRateFactor : 1 / kRateFactor);
  });
}

std::vector<Move> Funnel::Decide(const Search& search, const Snapshot& snapshot) const {
  std::vector<Move> moves;
  ForEachBoundary(search, snapshot, [&](const Ranking& arrived, const std::vector<int>&) {
    const Round judged = Judge(search, arrived);
    const Ranking ranking(search, judged);
    const int64_t step = ranking[0].end_step();
    const int width = Plan(search).WidthFrom(step);
    std::vector<int> members;  // The places that go on, beside a kept baseline.
    for (int place = 0; place < ranking.size() && std::ssize(members) < width; ++place) {
      if (!search.IsKept(ranking[place].trial())) members.push_back(place);
    }

    // Copies take the places of the diverged members, and of as much of the worse half as there are
    // changes worth trying.
    const int diverged = members.end() - std::ranges::lower_bound(members, ranking.finite());
    const int most = ranking.finite() == 0 ? 0 : std::max<int>(members.size() / 2, diverged);
    const int donors = most == 0 ? 0 : std::min(members.end()[-most], ranking.finite());
    std::vector<Copy> copies = ChooseCopies(search, snapshot, ranking, donors, most);
    while (std::ssize(copies) < std::min(most, diverged)) {
      const int donor = copies.size() % donors;
      Random random = search.RandomFor(copies.size(), step);
      copies.push_back({donor, Retry(search, ranking[donor].params(), step, random)});
    }
    std::map<int, Copy> replaced;
    std::set<int> challenged;
    for (int index = 0; index < std::ssize(copies); ++index) {
      challenged.insert(copies[index].donor);
      replaced[members[members.size() - copies.size() + index]] = std::move(copies[index]);
    }

    for (int place = 0; place < ranking.size(); ++place) {
      const v1::Segment& own = ranking[place];
      v1::Decision decision = ranking.About(place);
      if (const auto found = replaced.find(place); found != replaced.end()) {
        const Copy& copy = found->second;
        *decision.mutable_donor() = ranking.Place(copy.donor);
        moves.push_back(Follow(search, std::move(decision), ranking[copy.donor], copy.params));
      } else if (search.IsKept(own.trial()) || challenged.contains(place)) {
        moves.push_back(Follow(search, std::move(decision), own, own.params()));
      } else if (std::ranges::binary_search(members, place)) {
        Params params = Guide(search, snapshot, own).Onward();
        moves.push_back(Follow(search, std::move(decision), own, std::move(params)));
      } else {
        moves.push_back({std::move(decision)});
      }
    }
  });
  return moves;
}

}  // namespace lineal
