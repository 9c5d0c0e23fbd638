#include "common/dimension.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/params.h"
#include "common/status.h"
#include "common/text.h"

namespace lineal {
namespace {

using google::protobuf::Value;

constexpr double kMaxWhole = 0x1p53;

bool IsWhole(double value) { return std::abs(value) <= kMaxWhole && value == std::floor(value); }

bool IsFinite(const Value& value) {
  const auto field_is_finite = [](const auto& field) { return IsFinite(field.second); };
  return std::isfinite(value.number_value()) &&
         std::ranges::all_of(value.list_value().values(), IsFinite) &&
         std::ranges::all_of(value.struct_value().fields(), field_is_finite);
}

// With ordered keys, so that equal values are equal text.
std::string CanonicalJson(const Value& value) {
  std::vector<std::string> parts;
  if (value.has_list_value()) {
    for (const Value& item : value.list_value().values()) parts.push_back(CanonicalJson(item));
    return absl::StrCat("[", absl::StrJoin(parts, ","), "]");
  }
  if (value.has_struct_value()) {
    const auto& fields = value.struct_value().fields();
    for (const std::string& key : SortedKeys(fields)) {
      parts.push_back(absl::StrCat(JsonString(key), ":", CanonicalJson(fields.at(key))));
    }
    return absl::StrCat("{", absl::StrJoin(parts, ","), "}");
  }
  if (value.has_number_value()) {
    const double number = value.number_value();
    return IsWhole(number) ? absl::StrCat(static_cast<int64_t>(number)) : ExactText(number);
  }
  if (value.has_string_value()) return JsonString(value.string_value());
  if (value.has_bool_value()) return value.bool_value() ? "true" : "false";
  return "null";
}

}  // namespace

absl::StatusOr<Dimension> Dimension::Create(std::string_view name, const v1::Parameter& parameter) {
  const std::pair<const char*, bool> kinds[] = {
      {"uniform", !parameter.uniform().empty()}, {"loguniform", !parameter.loguniform().empty()},
      {"int", !parameter.int_().empty()},        {"choice", !parameter.choice().empty()},
      {"grid", !parameter.grid().empty()},       {"constant", parameter.has_constant()}};
  const auto given = [](const auto& kind) { return kind.second; };
  if (std::ranges::count_if(kinds, given) != 1) {
    return Invalid("space.", name, ": needs exactly one of uniform, loguniform, int, choice, grid ",
                   "and constant, with at least one value");
  }
  const auto* kind = std::ranges::find_if(kinds, given);
  const bool range = kind - kinds < 3;
  if (parameter.log() && parameter.int_().empty()) {
    return Invalid("space.", name, ".log: goes only with int; for floats, use loguniform");
  }
  if (!range && (parameter.has_step() || !parameter.start().empty())) {
    return Invalid("space.", name, parameter.has_step() ? ".step" : ".start",
                   ": goes only with uniform, loguniform or int");
  }
  Dimension dimension;
  dimension.name_ = name;
  const std::string key = absl::StrCat("space.", name, ".", kind->first);
  LINEAL_RETURN_IF_ERROR(range ? dimension.ReadRange(parameter, key)
                               : dimension.ReadOptions(parameter, key));
  LINEAL_RETURN_IF_ERROR(dimension.ReadStart(parameter));
  dimension.mutable_ = (!parameter.has_mutable_() || parameter.mutable_()) &&
                       (range ? dimension.low_ < dimension.high_ : dimension.options_.size() > 1);
  return dimension;
}

absl::Status Dimension::ReadRange(const v1::Parameter& parameter, const std::string& key) {
  std::vector<double> bounds(parameter.int_().begin(), parameter.int_().end());
  bounds.insert(bounds.end(), parameter.uniform().begin(), parameter.uniform().end());
  bounds.insert(bounds.end(), parameter.loguniform().begin(), parameter.loguniform().end());
  if (bounds.size() != 2) return Invalid(key, ": needs two bounds, [low, high]");
  low_ = bounds[0];
  high_ = bounds[1];
  whole_ = !parameter.int_().empty();
  log_ = parameter.log() || !parameter.loguniform().empty();
  if (!std::isfinite(high_ - low_)) return Invalid(key, ": the bounds must be finite");
  if (whole_ && !(IsWhole(low_) && IsWhole(high_))) {
    return Invalid(key, ": the bounds must lie within 2^53 of zero");
  }
  if (low_ > high_) {
    return Invalid(key, ": the low bound ", low_, " is above the high bound ", high_);
  }
  if (log_ && low_ <= 0) return Invalid(key, ": a logarithmic range must lie above 0");

  step_ = whole_ ? 1 : 0;
  if (!parameter.has_step()) return absl::OkStatus();
  step_ = parameter.step();
  if (!(step_ > 0) || (whole_ && !IsWhole(step_))) {
    return Invalid("space.", name_, ".step: must be a ", whole_ ? "whole " : "", "number above 0");
  }
  const double places = std::floor((high_ - low_) / step_ + (whole_ ? 0 : 1e-9));
  if (places < 1 && low_ < high_) return Invalid("space.", name_, ".step: is wider than the range");
  high_ = Snap(low_ + places * step_);
  return absl::OkStatus();
}

absl::Status Dimension::ReadStart(const v1::Parameter& parameter) {
  start_low_ = low_;
  start_high_ = high_;
  const auto& start = parameter.start();
  if (start.empty()) return absl::OkStatus();
  if (start.size() != 2 || !(low_ <= start[0] && start[0] <= start[1] && start[1] <= high_)) {
    return Invalid("space.", name_, ".start: needs two bounds, [low, high], from ", low_, " to ",
                   high_);
  }
  start_low_ = Snap(start[0]);
  start_high_ = Snap(start[1]);
  return absl::OkStatus();
}

absl::Status Dimension::ReadOptions(const v1::Parameter& parameter, const std::string& key) {
  grid_ = !parameter.grid().empty();
  const auto& listed = grid_ ? parameter.grid() : parameter.choice();
  std::vector<Value> values(listed.begin(), listed.end());
  if (parameter.has_constant()) values.push_back(parameter.constant());

  numeric_ = std::ranges::all_of(values, &Value::has_number_value);
  whole_ = !parameter.float_() && name_ != kLearningRate && name_ != kWeightDecay &&
           std::ranges::all_of(values, [](const Value& v) { return IsWhole(v.number_value()); });
  low_ = high_ = values.front().number_value();
  std::set<std::string> seen;
  for (const Value& value : values) {
    if (!IsFinite(value)) return Invalid(key, ": numbers must be finite");
    low_ = std::min(low_, value.number_value());
    high_ = std::max(high_, value.number_value());
    const v1::Scalar& option = options_.emplace_back(ToScalar(value));
    if (!seen.insert(ToJson(option)).second) {
      return Invalid(key, ": lists ", ToJson(option), " twice");
    }
  }
  return absl::OkStatus();
}

double Dimension::Snap(double value) const {
  if (step_ > 0) {
    const double places = std::round((value - low_) / step_);
    value = low_ + places * step_;
    if (!whole_) {
      // 0.3 and 0, not 0.30000000000000004 and 5.6e-17.
      if (std::abs(value) < step_ * 1e-9) value = 0;
      (void)absl::SimpleAtod(absl::StrFormat("%.14g", value), &value);
    }
  }
  return std::clamp(value, low_, high_);
}

v1::Scalar Dimension::Wrap(double value) const {
  v1::Scalar scalar;
  if (whole_) {
    scalar.set_integer(static_cast<int64_t>(value));
  } else {
    scalar.set_number(value);
  }
  return scalar;
}

v1::Scalar Dimension::ToScalar(const Value& value) const {
  v1::Scalar scalar;
  if (value.has_number_value()) {
    scalar = Wrap(value.number_value());
  } else if (value.has_string_value()) {
    scalar.set_text(value.string_value());
  } else if (value.has_bool_value()) {
    scalar.set_flag(value.bool_value());
  } else {
    scalar.set_json(CanonicalJson(value));
  }
  return scalar;
}

absl::StatusOr<v1::Scalar> Dimension::Read(const Value& value) const {
  const double number = value.number_value();
  if (!std::isfinite(number) || (options_.empty() && !value.has_number_value())) {
    return Invalid("must be a number");
  }
  if (whole_ && !IsWhole(number)) return Invalid("must be a whole number");
  v1::Scalar scalar = ToScalar(value);
  const auto is_it = [&](const v1::Scalar& option) { return Equal(option, scalar); };
  if (options_.empty() || std::ranges::any_of(options_, is_it)) return scalar;
  return Invalid(ToJson(scalar), " is not among the values of space.", name_);
}

v1::Scalar Dimension::Between(double low, double high, double quantile) const {
  if (!options_.empty()) return options_[static_cast<size_t>(quantile * options_.size())];
  // On a grid, each value owns the stretch up to the next one.
  const double top = high + step_;
  const double value = log_ ? low * std::pow(top / low, quantile) : std::lerp(low, top, quantile);
  return Wrap(std::clamp(Snap(value - step_ / 2), low, high));
}

v1::Scalar Dimension::At(double quantile) const { return Between(low_, high_, quantile); }

v1::Scalar Dimension::StartAt(double quantile) const {
  return Between(start_low_, start_high_, quantile);
}

double Dimension::QuantileOf(const v1::Scalar& value) const {
  if (!options_.empty()) {
    const auto here = std::ranges::find_if(options_, [&](auto& o) { return Equal(o, value); });
    return (static_cast<double>(here - options_.begin()) + 0.5) / options_.size();
  }
  const double top = high_ + step_;
  if (top == low_) return 0.5;
  const double middle = std::clamp(ToDouble(value), low_, high_) + step_ / 2;
  return log_ ? std::log(middle / low_) / std::log(top / low_) : (middle - low_) / (top - low_);
}

v1::Scalar Dimension::Perturb(const v1::Scalar& value, double factor) const {
  if (!options_.empty()) {
    const auto here = std::ranges::find_if(options_, [&](auto& o) { return Equal(o, value); });
    if (options_.size() == 1 || here == options_.end()) return options_.front();
    const bool up = here == options_.begin() || (factor > 1 && here + 1 != options_.end());
    return *(up ? here + 1 : here - 1);
  }
  const double old = ToDouble(value);
  const auto scaled = [&](double by) {
    const double move = old == 0 ? std::copysign((high_ - low_) / 10, by - 1) : (by - 1) * old;
    return Snap(old + std::copysign(std::max(std::abs(move), step_), move));
  };
  const double moved = scaled(factor);
  return Wrap(moved != old ? moved : scaled(1 / factor));
}

}  // namespace lineal
