#ifndef LINEAL_COMMON_SPACE_H_
#define LINEAL_COMMON_SPACE_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/dimension.h"
#include "common/params.h"
#include "common/random.h"
#include "common/timeline.h"

namespace lineal {

// A study's hyperparameters, in the order of their names.
class Space {
 public:
  // A job that searches nothing, or only its length, gets the default rate, decay and warmup.
  static absl::StatusOr<Space> Create(const v1::StudySpec& spec, const Timeline& timeline);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }

  // Null if there is none.
  const Dimension* Find(std::string_view name) const;

  // The number of combinations of the grids; 1 without any.
  double GridSize() const;

  // Starting values. Consecutive trials take the grids' combinations in turn.
  Params Draw(int trial, Random& random) const;

 private:
  std::vector<Dimension> dimensions_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_SPACE_H_
