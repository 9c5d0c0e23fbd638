#ifndef LINEAL_CLIENT_CLI_JOB_H_
#define LINEAL_CLIENT_CLI_JOB_H_

#include <string>
#include <vector>

#include "client/cli/api.h"
#include "client/cli/commands.h"
#include "client/cli/snapshot.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// A job as it is on this machine.
struct Job {
  // Reads the job file, or standard input for "-", and takes the snapshot if one is wanted.
  static absl::StatusOr<Job> Load(const Arguments& arguments);

  // Sends the snapshot, which Submit then claims.
  absl::Status Upload(const Api& api) const;
  absl::StatusOr<v1::Study> Submit(const Api& api) const;

  // The keys and the files in which this differs from a stored study. A file that is new does not
  // count, since nothing that the study runs can use it.
  absl::StatusOr<std::vector<std::string>> ChangesSince(const Api& api,
                                                        const v1::Study& study) const;

  v1::StudySpec spec;
  std::string file_name;
  CodeSnapshot snapshot;
};

// Refuses a job of which this machine cannot run one trial.
absl::Status CheckMachine(const v1::Resources& resources, const worker::v1::Offer& offer);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_JOB_H_
