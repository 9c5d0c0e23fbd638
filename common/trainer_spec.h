#ifndef LINEAL_COMMON_TRAINER_SPEC_H_
#define LINEAL_COMMON_TRAINER_SPEC_H_

#include <filesystem>

#include "absl/status/status.h"
#include "lineal/v1/spec.pb.h"

namespace lineal {

// Fills the defaults of `spec.trainer`, makes its paths absolute, and checks that the built-in
// trainer can report the job's metric and apply its whole space. Calling it again changes nothing.
// With an empty `job_dir`, a relative path is an error. Errors read "KEY.PATH: cause".
absl::Status NormalizeTrainer(const std::filesystem::path& job_dir, v1::StudySpec& spec);

// How many trials of a normalized spec train as one batched model.
int FusedGroupSize(const v1::StudySpec& spec);

}  // namespace lineal

#endif  // LINEAL_COMMON_TRAINER_SPEC_H_
