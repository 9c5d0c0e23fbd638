// Values of hyperparameters.
#ifndef LINEAL_COMMON_PARAMS_H_
#define LINEAL_COMMON_PARAMS_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "lineal/v1/metrics.pb.h"

namespace lineal {

using Params = google::protobuf::Map<std::string, v1::Scalar>;

inline constexpr std::string_view kLearningRate = "learning_rate";
inline constexpr std::string_view kWeightDecay = "weight_decay";
inline constexpr std::string_view kWarmupSteps = "warmup_steps";

inline bool IsCoreParam(std::string_view name) {
  return name == kLearningRate || name == kWeightDecay || name == kWarmupSteps;
}

bool IsNumeric(const v1::Scalar& value);

// 0 unless the value is numeric.
double ToDouble(const v1::Scalar& value);

// A float keeps a point or an exponent, so that its type survives.
std::string ToJson(const v1::Scalar& value);

// For people: short numbers, and text without quotes.
std::string ShortText(const v1::Scalar& value);

// "a=1 b=2".
std::string ShortText(const Params& params);

bool Equal(const v1::Scalar& a, const v1::Scalar& b);
bool Equal(const Params& a, const Params& b);

// A protobuf map has no order of its own.
template <typename Map>
std::vector<std::string> SortedKeys(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  std::ranges::sort(keys);
  return keys;
}

}  // namespace lineal

#endif  // LINEAL_COMMON_PARAMS_H_
