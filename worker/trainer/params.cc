#include "worker/trainer/params.h"

#include <algorithm>
#include <cmath>

#include "worker/trainer/job.h"

namespace lineal::trainer {

template <typename T>
T Params::Get(std::string_view name, T fallback, const char* kind) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return fallback;
  read_.insert(found->first);
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  throw InvalidJob("space." + found->first + ": every value must be " + kind);
}

double Params::Number(std::string_view name, double fallback) const {
  return Get(name, fallback, "a number");
}

int64_t Params::Integer(std::string_view name, int64_t fallback) const {
  const double value = Number(name, static_cast<double>(fallback));
  if (value == std::floor(value)) return static_cast<int64_t>(value);
  throw InvalidJob("space." + std::string(name) + ": every value must be a whole number");
}

std::string Params::Text(std::string_view name, const std::string& fallback) const {
  return Get(name, fallback, "text");
}

bool Params::AgreesOnRead(const Params& other) const {
  return std::ranges::all_of(read_, [&](const std::string& name) {
    return other.values_.contains(name) && other.values_.at(name) == values_.at(name);
  });
}

}  // namespace lineal::trainer
