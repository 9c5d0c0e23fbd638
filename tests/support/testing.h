#ifndef LINEAL_TESTS_SUPPORT_TESTING_H_
#define LINEAL_TESTS_SUPPORT_TESTING_H_

#include <string>

#include "absl/log/absl_check.h"
#include "common/files.h"
#include "common/job_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lineal {

class TempFolder {
 public:
  TempFolder() { ABSL_CHECK_OK(MakeFolders(path)); }
  TempFolder(const TempFolder&) = delete;
  ~TempFolder() { RemoveAll(path); }

  const fs::path path = fs::temp_directory_path() / ("lineal-test-" + RandomHex(8));
};

// The keys of a job that most tests do not care about. It is four lines long.
inline std::string JobText(const std::string& rest, const std::string& name = "study",
                           const std::string& mode = "min") {
  return "name: " + name + "\ncommand: train\nmetric: score\nmode: " + mode + "\n" + rest;
}

inline v1::StudySpec Spec(const std::string& text) {
  absl::StatusOr<v1::StudySpec> spec = ParseJob(text, "job", {});
  ABSL_CHECK_OK(spec);
  return *spec;
}

MATCHER_P(FailsWith, text, "") {
  *result_listener << arg.message();
  return !arg.ok() && arg.message().find(text) != std::string::npos;
}

}  // namespace lineal

#endif  // LINEAL_TESTS_SUPPORT_TESTING_H_
