#ifndef LINEAL_TESTS_FUZZ_TARGET_H_
#define LINEAL_TESTS_FUZZ_TARGET_H_

#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string_view>

namespace lineal::fuzz {

// Gives the input to a parser, and checks what must hold of the outcome.
using Target = void(std::string_view input);

inline std::map<std::string_view, Target*>& Targets() {
  static std::map<std::string_view, Target*> targets;
  return targets;
}

inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: this does not hold\n", where.file_name(), where.line());
  std::abort();
}

}  // namespace lineal::fuzz

// Defines a target. seeds.py has its first inputs under the same name.
#define LINEAL_FUZZ(name)                                                             \
  void Fuzz_##name(std::string_view input);                                           \
  const bool k_##name = ::lineal::fuzz::Targets().emplace(#name, Fuzz_##name).second; \
  void Fuzz_##name(std::string_view input)

#endif  // LINEAL_TESTS_FUZZ_TARGET_H_
