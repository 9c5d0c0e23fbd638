#ifndef LINEAL_SCHEDULER_POLICY_PBT_H_
#define LINEAL_SCHEDULER_POLICY_PBT_H_

#include "scheduler/policy/policy.h"

namespace lineal {

// Classic population-based training: at each boundary the worst trials take over the state of the
// best ones and perturb their values.
class Pbt : public Policy {
 public:
  std::vector<v1::Segment> Start(const Search& search) const override;
  std::vector<Decision> Decide(const Search& search,
                               const std::vector<const v1::Segment*>& newest) const override;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_PBT_H_
