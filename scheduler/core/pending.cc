#include "scheduler/core/pending.h"

#include <climits>

namespace lineal {
namespace {

constexpr int kLookahead = 64;

}  // namespace

void Pending::Add(const v1::Segment& segment, End end) {
  const int64_t unit = segment.group() != 0 ? -segment.group() : segment.id();
  held_back_[unit].push_back({segment.id(), segment.parent(), segment.group(),
                              end == End::kFront ? --front_ : ++back_,
                              segment.parent_checkpoint()});
  units_to_check_.insert(unit);
}

void Pending::Notice(const std::string& digest) {
  if (auto units = units_by_obstacle_.extract(digest)) units_to_check_.merge(units.mapped());
}

void Pending::Admit(const Holds& holds) {
  for (const int64_t unit : std::exchange(units_to_check_, {})) {
    if (!held_back_.contains(unit)) continue;
    bool clear = true;
    for (const Entry& entry : held_back_.at(unit)) {
      for (const std::string& obstacle : holds.Obstacles(entry.checkpoint)) {
        units_by_obstacle_[obstacle].insert(unit);
        clear = false;
      }
    }
    if (!clear) continue;
    for (Entry& entry : held_back_.at(unit)) {
      by_parent_.emplace(entry.parent, entry.place);
      by_group_.emplace(entry.group, entry.place);
      const int64_t place = entry.place;
      queue_[place] = std::move(entry);
    }
    held_back_.erase(unit);
  }
  if (held_back_.empty()) units_by_obstacle_.clear();
}

int64_t Pending::TakeNext(absl::FunctionRef<int(int64_t segment)> cost) {
  std::pair<int, int64_t> cheapest(INT_MAX, 0);
  int looked = 0;
  for (const auto& [place, entry] : queue_) {
    cheapest = std::min(cheapest, {cost(entry.segment), place});
    if (cheapest.first == 0 || ++looked == kLookahead) break;
  }
  return Take(cheapest.second);
}

std::optional<int64_t> Pending::TakeFrom(const Index& index, int64_t key) {
  const auto found = index.lower_bound({key, front_});
  if (key == 0 || found == index.end() || found->first != key) return std::nullopt;
  return Take(found->second);
}

int64_t Pending::Take(int64_t place) {
  const Entry entry = std::move(queue_.extract(place).mapped());
  by_parent_.erase({entry.parent, place});
  by_group_.erase({entry.group, place});
  return entry.segment;
}

}  // namespace lineal
