// A study's `best`, `next_best` and `reserve`, which are one ranking of checkpoints.
#ifndef LINEAL_SCHEDULER_CORE_LEADERS_H_
#define LINEAL_SCHEDULER_CORE_LEADERS_H_

#include <vector>

#include "scheduler/core/holds.h"

namespace lineal {

// Those that users can ask for, and with `reserve` all of them. Better ones come first.
std::vector<v1::Best> Leaders(const v1::Study& study, bool reserve);

// The candidates of a committed segment that have a finite score.
std::vector<v1::Best> EntriesOf(const v1::Segment& segment);

// Ranks the entries, whatever their order. Of two for one candidate of one trial and step, the
// first counts. The reserve goes as far as it takes to have enough that are archived.
void SetLeaders(std::vector<v1::Best> entries, const Holds& holds, v1::Study& study);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_LEADERS_H_
