#include "worker/agent/launch.h"

#include <unistd.h>

#include "absl/log/absl_check.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/home.h"
#include "common/space.h"
#include "common/status.h"
#include "google/protobuf/json/json.h"

namespace lineal {
namespace {

absl::StatusOr<trial::v1::Welcome> MakeWelcome(const v1::StudySpec& spec, const Params& params) {
  trial::v1::Welcome welcome;
  welcome.set_study(spec.name());
  welcome.set_metric(spec.metric());
  welcome.set_mode(spec.mode());
  welcome.set_unit(UnitOf(spec));
  welcome.set_seed(spec.seed());
  *welcome.mutable_params() = params;
  LINEAL_ASSIGN_OR_RETURN(const Space space, Space::Create(spec, Timeline(spec, 0)));
  for (const Dimension& dimension : space.dimensions()) {
    if (dimension.is_mutable()) welcome.add_mutable_params(dimension.name());
  }
  welcome.set_threads(spec.resources().cpus());
  welcome.set_gpus(spec.resources().gpus());
  welcome.set_diagnostics_interval(spec.diagnostics_interval());
  if (spec.has_trainer()) *welcome.mutable_trainer() = spec.trainer();
  return welcome;
}

}  // namespace

std::string ToTrialJson(const google::protobuf::Message& message) {
  std::string json;
  ABSL_CHECK_OK(google::protobuf::json::MessageToJsonString(
      message, &json,
      {.always_print_fields_with_no_presence = true, .preserve_proto_field_names = true}));
  return json;
}

absl::StatusOr<Launch> PrepareLaunch(const worker::v1::Job& job, const Params& params,
                                     const std::vector<std::string>& gpus, const fs::path& folder) {
  const v1::StudySpec& spec = job.spec();
  Launch launch{.argv = {"/bin/sh", "-c", spec.command()}, .folder = folder};
  if (spec.has_trainer()) {
    launch.argv = {ProgramFolder() / "lineal-trainer"};
    if (access(launch.argv[0].c_str(), X_OK) != 0) {
      return Refused("The worker on ", HostName(), " lacks the built-in trainer, ", launch.argv[0],
                     ". The wheel comes without it. Install Lineal's conda package there, which "
                     "`./dev package` writes in a clone, or use the clone's `./dev run`.");
    }
  }
  LINEAL_ASSIGN_OR_RETURN(launch.welcome, MakeWelcome(spec, params));

  auto& env = launch.env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    env.insert(absl::StrSplit(*entry, absl::MaxSplits('=', 1)));
  }
  env.erase("LINEAL_TOKEN");
  env.erase("LINEAL_TOKEN_FILE");
  for (const std::string& name : spec.secrets()) {
    if (!env.contains(name)) {
      return Refused("The secret ", name, " is not set in the environment of the worker on ",
                     HostName(), ".");
    }
    launch.secrets.push_back(env[name]);
  }
  for (const char* library : {"OMP", "MKL", "OPENBLAS", "NUMEXPR", "RAYON"}) {
    env[absl::StrCat(library, "_NUM_THREADS")] = absl::StrCat(spec.resources().cpus());
  }
  env["PYTHONUNBUFFERED"] = "1";
  env["PWD"] = folder;
  for (const auto& [name, value] : spec.env()) env[name] = ExpandHome(value);
  env["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(gpus, ",");
  env["LINEAL_WELCOME"] = ToTrialJson(launch.welcome);
  if (!job.code().source_dir().empty()) env["LINEAL_JOB_DIR"] = job.code().source_dir();
  return launch;
}

}  // namespace lineal
