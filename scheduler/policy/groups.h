#ifndef LINEAL_SCHEDULER_POLICY_GROUPS_H_
#define LINEAL_SCHEDULER_POLICY_GROUPS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "scheduler/policy/policy.h"

namespace lineal {

// Puts new segments that have the same steps and immutable values into groups of up to `size`, in
// the order of the moves. The workers play no part, so neither do they in the results.
inline void FormGroups(const Search& search, int size, std::vector<Move>& moves) {
  if (size == 1 || search.spec.asynchronous()) return;
  struct Filling {
    int64_t group = 0;
    int members = 0;
  };
  std::map<std::string, Filling> by_kind;
  for (Move& move : moves) {
    if (!move.next || move.next->end_step() == 0) continue;
    std::string kind = absl::StrCat(move.next->start_step(), " ", move.next->end_step());
    for (const Dimension& dimension : search.space.dimensions()) {
      if (dimension.is_mutable()) continue;
      absl::StrAppend(&kind, " ", ToJson(move.next->params().at(dimension.name())));
    }
    Filling& filling = by_kind[kind];
    // No other open group has this trial in it.
    if (filling.members++ % size == 0) filling.group = move.next->trial() + 1;
    move.next->set_group(filling.group);
  }
}

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_GROUPS_H_
