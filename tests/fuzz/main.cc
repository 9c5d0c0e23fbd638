// libFuzzer's entry points. $LINEAL_FUZZ_TARGET chooses the target; without it, they are listed.
#include <cstdint>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "common/home.h"
#include "tests/fuzz/target.h"

namespace {
lineal::fuzz::Target* chosen = nullptr;
}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  const auto& targets = lineal::fuzz::Targets();
  const auto found = targets.find(lineal::GetEnv("LINEAL_FUZZ_TARGET"));
  if (found == targets.end()) {
    for (const auto& [name, target] : targets) std::cout << name << "\n";
    std::exit(0);
  }
  chosen = found->second;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
