#ifndef LINEAL_COMMON_JOB_FILE_H_
#define LINEAL_COMMON_JOB_FILE_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "lineal/v1/spec.pb.h"

namespace lineal {

inline constexpr size_t kMaxJobBytes = 1 << 20;

// Reads the YAML or JSON form of a StudySpec and normalizes it. An error's message is
// "SOURCE:LINE: KEY: cause". Paths are relative to `job_dir`, which may be empty.
absl::StatusOr<v1::StudySpec> ParseJob(std::string_view text, std::string_view source,
                                       const std::filesystem::path& job_dir);

}  // namespace lineal

#endif  // LINEAL_COMMON_JOB_FILE_H_
