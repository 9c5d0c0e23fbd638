#include "client/cli/job.h"

#include <map>

#include "common/job_file.h"
#include "common/offer.h"
#include "common/spec.h"
#include "common/text.h"
#include "storage/folder_client.h"

namespace lineal {

absl::StatusOr<Job> Job::Load(const Arguments& arguments) {
  const bool piped = arguments.job == "-";
  const fs::path file = piped ? "/dev/stdin" : fs::absolute(arguments.job);
  LINEAL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kMaxJobBytes + 1));
  fs::path given = arguments.job_dir;
  if (given.empty()) given = piped ? "." : file.parent_path();
  std::error_code error;
  const fs::path folder = fs::canonical(given, error);
  LINEAL_RETURN_IF_ERROR(FileError("find", given, error));
  if (!IsUtf8(folder.native())) return Invalid(ToUtf8(folder.native()), " is not UTF-8");

  Job job{.file_name = file.filename()};
  LINEAL_ASSIGN_OR_RETURN(job.spec, ParseJob(text, piped ? "job" : arguments.job, folder));
  if (job.spec.has_trainer() || arguments.continue_stored) return job;
  if (!arguments.in_place) {
    LINEAL_ASSIGN_OR_RETURN(job.snapshot, TakeSnapshot(folder));
  }
  job.snapshot.code.set_source_dir(folder.native());
  return job;
}

absl::Status Job::Upload(const Api& api) const {
  if (snapshot.code.digest().empty()) return absl::OkStatus();
  return FolderClient(api.connection(), false)
      .Put(snapshot.code.source_dir(), snapshot.manifest, "");
}

absl::StatusOr<v1::Study> Job::Submit(const Api& api) const {
  v1::CreateStudyRequest request;
  *request.mutable_spec() = spec;
  *request.mutable_code() = snapshot.code;
  return api.Call(&Api::Stub::CreateStudy, request);
}

absl::StatusOr<std::vector<std::string>> Job::ChangesSince(const Api& api,
                                                           const v1::Study& study) const {
  std::vector<std::string> changes = ChangedKeys(spec, study.spec());
  const std::string& stored = study.code().digest();
  if (stored == snapshot.code.digest()) return changes;
  if (stored.empty() || snapshot.code.digest().empty()) {
    changes.emplace_back("whether it runs --in-place");
    return changes;
  }
  LINEAL_ASSIGN_OR_RETURN(const v1::Manifest old,
                          FolderClient(api.connection(), false).GetManifest(stored));
  std::map<std::string, std::string> hashes;
  for (const v1::Manifest::File& file : snapshot.manifest.files())
    hashes[file.path()] = file.hash();
  for (const v1::Manifest::File& file : old.files()) {
    if (file.path() != file_name && hashes[file.path()] != file.hash()) {
      changes.push_back(file.path());
    }
  }
  return changes;
}

absl::Status CheckMachine(const v1::Resources& resources, const worker::v1::Offer& offer) {
  const std::string shortfall = Shortfall(offer, resources);
  if (shortfall.empty()) return absl::OkStatus();
  return Refused("This machine ", shortfall, ". --cpus, --memory-gb and --label say what it has.");
}

}  // namespace lineal
