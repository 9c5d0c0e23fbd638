#include "scheduler/core/leaders.h"

#include <cmath>
#include <tuple>

#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

constexpr int kMaxUnarchivedInReserve = 16;

}  // namespace

std::vector<v1::Best> Leaders(const v1::Study& study, bool reserve) {
  if (!study.has_best()) return {};
  std::vector<v1::Best> all = {study.best()};
  all.insert(all.end(), study.next_best().begin(), study.next_best().end());
  if (reserve) all.insert(all.end(), study.reserve().begin(), study.reserve().end());
  return all;
}

std::vector<v1::Best> EntriesOf(const v1::Segment& segment) {
  std::vector<v1::Best> entries;
  for (const v1::Candidate& candidate : segment.candidates()) {
    if (!std::isfinite(candidate.score())) continue;
    v1::Best& entry = entries.emplace_back();
    entry.set_trial(segment.trial());
    entry.set_step(segment.end_step());
    entry.set_score(candidate.score());
    entry.set_segment(segment.id());
    entry.set_candidate(candidate.name());
    entry.set_checkpoint(candidate.checkpoint());
    *entry.mutable_params() = segment.params();
  }
  return entries;
}

void SetLeaders(std::vector<v1::Best> entries, const Holds& holds, v1::Study& study) {
  std::set<std::tuple<int, int64_t, std::string>> seen;
  std::vector<v1::Best*> ranked;
  for (v1::Best& entry : entries) {
    if (seen.emplace(entry.trial(), entry.step(), entry.candidate()).second) {
      ranked.push_back(&entry);
    }
  }
  std::ranges::sort(ranked, [&](const v1::Best* a, const v1::Best* b) {
    if (a->score() != b->score()) return Beats(study.spec(), a->score(), b->score());
    return std::tuple(a->step(), a->trial(), b->candidate()) <
           std::tuple(b->step(), b->trial(), a->candidate());
  });
  study.clear_best();
  study.clear_next_best();
  study.clear_reserve();
  const int listed = study.spec().keep_checkpoints() + 1;
  for (int place = 0, archived = 0, spare = 0; place < std::ssize(ranked) && archived < listed;
       ++place) {
    const bool safe = holds.IsArchived(ranked[place]->checkpoint());
    archived += safe;
    if (place >= listed && !safe && ++spare > kMaxUnarchivedInReserve) continue;
    *(place == 0       ? study.mutable_best()
      : place < listed ? study.add_next_best()
                       : study.add_reserve()) = std::move(*ranked[place]);
  }
}

}  // namespace lineal
