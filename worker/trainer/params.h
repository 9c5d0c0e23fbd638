#ifndef LINEAL_WORKER_TRAINER_PARAMS_H_
#define LINEAL_WORKER_TRAINER_PARAMS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace lineal::trainer {

// A trial's hyperparameters. A flag is the number 0 or 1. Each getter returns `fallback` if the
// space lacks the name, and throws InvalidJob if the value is of another kind.
class Params {
 public:
  using Values = std::map<std::string, std::variant<double, std::string>, std::less<>>;

  Params() = default;
  explicit Params(Values values) : values_(std::move(values)) {}

  double Number(std::string_view name, double fallback) const;
  int64_t Integer(std::string_view name, int64_t fallback) const;
  std::string Text(std::string_view name, const std::string& fallback) const;

  // A copy of which nothing has been read yet.
  Params Unread() const { return Params(values_); }
  // Whether `other` has the same values for all that has been read of these.
  bool AgreesOnRead(const Params& other) const;

 private:
  template <typename T>
  T Get(std::string_view name, T fallback, const char* kind) const;

  Values values_;
  mutable std::set<std::string, std::less<>> read_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_PARAMS_H_
