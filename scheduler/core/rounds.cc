#include "scheduler/core/rounds.h"

#include <cmath>
#include <ranges>

#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

// Past rounds are kept, whole and from the newest, until they hold this many segments.
constexpr size_t kPastSegments = 256;

}  // namespace

void Rounds::Load(Database& db, int64_t study, int64_t front) {
  rounds_.clear();
  size_t past = 0;
  db.LoadSegments(study, [&](const v1::Segment& segment) {
    if (past >= kPastSegments && !rounds_.contains(segment.start_step())) return false;
    past += segment.start_step() < front;
    Add(segment);
    return true;
  });
}

void Rounds::Prune(int64_t front) {
  auto oldest = rounds_.lower_bound(front);
  for (size_t past = 0; past < kPastSegments && oldest != rounds_.begin();) {
    past += (--oldest)->second.size();
  }
  rounds_.erase(rounds_.begin(), oldest);
}

void Rounds::AddDonors(const Search& search, int64_t front, std::set<std::string>& needed) const {
  // An asynchronous study may be many rounds deep, so it keeps only those that can still lead.
  const v1::StudySpec& spec = search.spec;
  const double most = spec.asynchronous() ? std::ceil(spec.population() * spec.pbt().quantile()) +
                                                (spec.has_pbt() && spec.pbt().quantile() == 0)
                                          : HUGE_VAL;
  for (const auto& [start, round] :
       std::ranges::subrange(rounds_.lower_bound(front), rounds_.end())) {
    const Ranking through(search, round);
    std::map<int64_t, int> peers_ahead;
    for (int place = 0; place < through.size(); ++place) {
      const v1::Segment& segment = through[place];
      if (place < most) needed.insert(segment.parent_checkpoint());
      if (spec.asynchronous() && !search.IsLast(segment) &&
          peers_ahead[segment.end_step()]++ < most) {
        needed.insert(segment.candidates(0).checkpoint());
      }
    }
  }
}

}  // namespace lineal
