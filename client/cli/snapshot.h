#ifndef LINEAL_CLIENT_CLI_SNAPSHOT_H_
#define LINEAL_CLIENT_CLI_SNAPSHOT_H_

#include "absl/status/statusor.h"
#include "common/files.h"
#include "lineal/v1/folder.pb.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

struct CodeSnapshot {
  v1::Code code;
  v1::Manifest manifest;
};

// Describes the files of a job's folder, apart from those that .gitignore or .linealignore name
// and those that are never code, such as .env. Links are followed. `folder` is canonical.
absl::StatusOr<CodeSnapshot> TakeSnapshot(const fs::path& folder);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_SNAPSHOT_H_
