#ifndef LINEAL_SCHEDULER_POLICY_PB2_H_
#define LINEAL_SCHEDULER_POLICY_PB2_H_

#include "scheduler/policy/pbt.h"

namespace lineal {

// Population-based bandits: PBT in which a copy takes the values for which a Gaussian process,
// fitted to the recent segments' gains, has the highest upper confidence bound.
class Pb2 : public Pbt {
 protected:
  Explorer NewExplorer(const Search& search, const Snapshot& snapshot) const override;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_PB2_H_
