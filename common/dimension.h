#ifndef LINEAL_COMMON_DIMENSION_H_
#define LINEAL_COMMON_DIMENSION_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lineal/v1/metrics.pb.h"
#include "lineal/v1/spec.pb.h"

namespace lineal {

// The values that one hyperparameter may take. Every value that it draws or perturbs is one of
// them.
class Dimension {
 public:
  // An error's message starts with the key, as in "space.width.int: ...".
  static absl::StatusOr<Dimension> Create(std::string_view name, const v1::Parameter& parameter);

  const std::string& name() const { return name_; }
  // False also where there is only one value.
  bool is_mutable() const { return mutable_; }
  bool is_grid() const { return grid_; }
  // Empty for a range.
  const std::vector<v1::Scalar>& options() const { return options_; }
  // The extremes, if every value is a number.
  double low() const { return low_; }
  double high() const { return high_; }
  bool is_numeric() const { return numeric_; }
  bool is_whole() const { return whole_; }

  // The value at a quantile in [0, 1).
  v1::Scalar At(double quantile) const;

  // The same, within the starting range.
  v1::Scalar StartAt(double quantile) const;

  // The inverse of At, within [0, 1].
  double QuantileOf(const v1::Scalar& value) const;

  // `value` with this dimension's type. A number outside a range is accepted as it is.
  absl::StatusOr<v1::Scalar> Read(const google::protobuf::Value& value) const;

  // Another value, near `value` times `factor`. It goes the other way at a bound, leaves zero, and
  // moves at least one place on a grid or in a list.
  v1::Scalar Perturb(const v1::Scalar& value, double factor) const;

 private:
  absl::Status ReadRange(const v1::Parameter& parameter, const std::string& key);
  absl::Status ReadOptions(const v1::Parameter& parameter, const std::string& key);
  absl::Status ReadStart(const v1::Parameter& parameter);
  v1::Scalar ToScalar(const google::protobuf::Value& value) const;
  v1::Scalar Between(double low, double high, double quantile) const;
  // The allowed value nearest to `value`.
  double Snap(double value) const;
  v1::Scalar Wrap(double value) const;

  std::string name_;
  std::vector<v1::Scalar> options_;
  double low_ = 0;
  double high_ = 0;
  double start_low_ = 0;
  double start_high_ = 0;
  double step_ = 0;  // 0 in a continuous range.
  bool log_ = false;
  bool whole_ = false;
  bool numeric_ = true;
  bool grid_ = false;
  bool mutable_ = true;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_DIMENSION_H_
