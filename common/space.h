#ifndef LINEAL_COMMON_SPACE_H_
#define LINEAL_COMMON_SPACE_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/dimension.h"
#include "common/params.h"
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

  // Starting values, each at the quantile that `quantile` gives for its position in dimensions().
  // Consecutive indices take the grids' combinations in turn.
  Params Draw(int index, absl::FunctionRef<double(size_t dimension)> quantile) const;

  // The values of a job's baseline, with the constants that it leaves out.
  absl::StatusOr<Params> Read(const v1::Baseline& baseline) const;

 private:
  std::vector<Dimension> dimensions_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_SPACE_H_
