#ifndef LINEAL_SCHEDULER_CORE_EXPLAIN_H_
#define LINEAL_SCHEDULER_CORE_EXPLAIN_H_

#include <string>

#include "scheduler/policy/policy.h"

namespace lineal {

// A decision in words, such as "ranked 8 of 8 with 0.31, so stops".
std::string Explain(const Search& search, const v1::Decision& decision);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_EXPLAIN_H_
