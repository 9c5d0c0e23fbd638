#ifndef LINEAL_SCHEDULER_POLICY_PBT_H_
#define LINEAL_SCHEDULER_POLICY_PBT_H_

#include <functional>

#include "scheduler/policy/policy.h"

namespace lineal {

// Classic population-based training: at each boundary the worst trials take over the state of the
// best ones and perturb their values.
class Pbt : public Policy {
 public:
  bool Mutates() const override { return true; }
  std::vector<Move> Decide(const Search& search, const Snapshot& snapshot) const override;

 protected:
  // Gives the values for one copy of a donor after another.
  using Explorer = std::function<Params(const v1::Segment& donor, Random& random)>;

  virtual Explorer NewExplorer(const Search& search, const Snapshot& snapshot) const;
  Params Retry(const Search& search, const Params& working, int64_t step,
               Random& random) const override;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_PBT_H_
