#include "scheduler/policy/ranking.h"

#include <algorithm>
#include <cmath>

namespace lineal {

bool Beats(const v1::StudySpec& spec, double a, double b) {
  if (!std::isfinite(a) || !std::isfinite(b)) return std::isfinite(a);
  return spec.mode() == "min" ? a < b : a > b;
}

double RankingScore(const v1::Segment& segment) { return segment.candidates().rbegin()->score(); }

Ranking::Ranking(const Search& search, const Round& round) {
  for (const auto& [trial, segment] : round) segments_.push_back(&segment);
  Sort(search);
}

Ranking::Ranking(const Search& search, const Round& round, int64_t end_step) {
  for (const auto& [trial, segment] : round) {
    if (segment.end_step() == end_step && !search.IsLast(segment)) segments_.push_back(&segment);
  }
  Sort(search);
}

void Ranking::Sort(const Search& search) {
  std::ranges::stable_sort(segments_, [&](const v1::Segment* a, const v1::Segment* b) {
    return Beats(search.spec, RankingScore(*a), RankingScore(*b));
  });
  for (int place = 0; place < size(); ++place) {
    places_[segments_[place]->trial()] = place;
    finite_ += std::isfinite(RankingScore(*segments_[place]));
  }
  const double quantile = search.spec.has_pbt() ? search.spec.pbt().quantile() : 0.25;
  const int top = static_cast<int>(std::ceil(size() * quantile - 1e-9));
  leaders_ = std::max(1, std::min({top, size() / 2, finite_}));
}

v1::Decision::Place Ranking::Place(int place) const {
  v1::Decision::Place result;
  result.set_trial(segments_[place]->trial());
  result.set_rank(place + 1);
  result.set_score(RankingScore(*segments_[place]));
  return result;
}

v1::Decision Ranking::About(int place) const {
  v1::Decision decision;
  decision.set_trial(segments_[place]->trial());
  decision.set_step(segments_[place]->end_step());
  decision.set_action(v1::Decision::ACTION_STOP);
  decision.set_compared(size());
  *decision.mutable_place() = Place(place);
  return decision;
}

void ForEachBoundary(const Search& search, const Snapshot& snapshot,
                     absl::FunctionRef<void(const Ranking&, const std::vector<int>&)> visit) {
  std::map<std::pair<int64_t, int64_t>, std::vector<int>> spans;
  for (const v1::Segment* segment : snapshot.waiting) {
    spans[{segment->start_step(), segment->end_step()}].push_back(segment->trial());
  }
  for (auto& [span, waiting] : spans) {
    const Ranking ranking(search, snapshot.rounds.at(span.first), span.second);
    for (int& trial : waiting) trial = ranking.PlaceOf(trial);
    visit(ranking, waiting);
  }
}

}  // namespace lineal
