#ifndef LINEAL_SCHEDULER_POLICY_MUTATION_H_
#define LINEAL_SCHEDULER_POLICY_MUTATION_H_

#include <algorithm>

#include "scheduler/policy/policy.h"

namespace lineal {

// The values for training that goes on after `step`, with each mutable one replaced by what
// `change` makes of it. A change to a warmup that is over either way is not made.
inline Params Mutate(const Search& search, Params params, int64_t step,
                     absl::FunctionRef<v1::Scalar(const Dimension&, const v1::Scalar&)> change) {
  for (const Dimension& dimension : search.space.dimensions()) {
    if (!dimension.is_mutable()) continue;
    v1::Scalar& value = params.at(dimension.name());
    const v1::Scalar changed = change(dimension, value);
    if (dimension.name() != kWarmupSteps || std::max(ToDouble(value), ToDouble(changed)) > step) {
      value = changed;
    }
  }
  return params;
}

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_MUTATION_H_
