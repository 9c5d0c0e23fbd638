#ifndef LINEAL_SCHEDULER_POLICY_FUNNEL_H_
#define LINEAL_SCHEDULER_POLICY_FUNNEL_H_

#include "scheduler/policy/policy.h"

namespace lineal {

// The default: a wide start, a population that shrinks, and mutated copies of its best members.
class Funnel : public Policy {
 public:
  bool Mutates() const override { return true; }
  std::vector<Move> Decide(const Search& search, const Snapshot& snapshot) const override;

 protected:
  std::vector<Params> Draw(const Search& search) const override;
  void Span(const Search& search, v1::Segment& segment) const override;
  Params Retry(const Search& search, const Params& working, int64_t step,
               Random& random) const override;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_FUNNEL_H_
