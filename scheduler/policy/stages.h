// Fitting a shrinking population into a budget.
#ifndef LINEAL_SCHEDULER_POLICY_STAGES_H_
#define LINEAL_SCHEDULER_POLICY_STAGES_H_

#include <cstdint>
#include <map>

#include "scheduler/policy/policy.h"

namespace lineal {

// How many trials train from each step on, beside a kept baseline.
class Stages {
 public:
  // `shape` gives the relative widths from some steps on, starting at step 0 and never rising. They
  // are scaled as far as the budget allows, and none is below one trial.
  Stages(const Search& search, const std::map<int64_t, double>& shape);

  int WidthFrom(int64_t step) const { return std::prev(widths_.upper_bound(step))->second; }

 private:
  std::map<int64_t, int> widths_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_STAGES_H_
