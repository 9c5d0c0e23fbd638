// Checking a StudySpec and filling in its defaults.
#ifndef LINEAL_COMMON_SPEC_H_
#define LINEAL_COMMON_SPEC_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lineal/v1/spec.pb.h"

namespace lineal {

inline constexpr std::string_view kModes[] = {"min", "max"};
inline constexpr std::string_view kAlgorithms[] = {"funnel", "pbt", "pb2", "asha", "random"};

// Doing it twice changes nothing. An error's message starts with the key, as in
// "resources.cpus: ...". `job_dir` is empty for a job that came without a file.
absl::Status NormalizeSpec(const std::filesystem::path& job_dir, v1::StudySpec& spec);

absl::Status CheckStudyName(const std::string& name);

// Checks a run's length in the spec's unit.
absl::Status CheckLength(const v1::StudySpec& spec, std::string_view key, double length);

// A time of a normalized spec; infinite if it is not given.
absl::Duration ToDuration(const std::string& text);

// The top-level keys in which two specs differ.
std::vector<std::string> ChangedKeys(const v1::StudySpec& a, const v1::StudySpec& b);

}  // namespace lineal

#endif  // LINEAL_COMMON_SPEC_H_
