#ifndef LINEAL_SCHEDULER_POLICY_HALVING_H_
#define LINEAL_SCHEDULER_POLICY_HALVING_H_

#include "scheduler/policy/policy.h"

namespace lineal {

// Successive halving: many trials start, and only the best share passes each rung. In an
// asynchronous study a trial passes as soon as it is in that share of those that have arrived.
class Halving : public Policy {
 public:
  std::vector<Move> Decide(const Search& search, const Snapshot& snapshot) const override;

 protected:
  std::vector<Params> Draw(const Search& search) const override;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_HALVING_H_
