// What users hand to the CLI and the scheduler.
#include "absl/strings/str_split.h"
#include "client/cli/ignore_rules.h"
#include "common/job_file.h"
#include "common/rpc.h"
#include "common/space.h"
#include "common/spec.h"
#include "common/text.h"
#include "tests/fuzz/target.h"

namespace lineal::fuzz {
namespace {

// The scheduler must accept what the CLI has, and be able to draw and mutate its values.
void Use(const v1::StudySpec& spec) {
  v1::StudySpec again;
  Require(again.ParseFromString(spec.SerializeAsString()) && NormalizeSpec({}, again).ok());
  Require(ChangedKeys(spec, again).empty());
  const Timeline timeline(spec, 7);
  const absl::StatusOr<Space> space = Space::Create(spec, timeline);
  Require(space.ok() && timeline.NextBoundary(0) > 0);
  for (const double quantile : {0.0, 0.4, 0.999999}) {
    const Params params = space->Draw(spec.population() - 1, [&](size_t) { return quantile; });
    Require(timeline.TotalSteps(params) > 0);
    for (const Dimension& dimension : space->dimensions()) {
      v1::Scalar value = params.at(dimension.name());
      if (dimension.is_mutable()) value = dimension.Perturb(value, 0.8 + quantile);
      Require(IsUtf8(ToJson(value)));
      Require(!dimension.is_numeric() ||
              (ToDouble(value) >= dimension.low() && ToDouble(value) <= dimension.high()));
    }
  }
}

LINEAL_FUZZ(job_file) {
  if (const auto spec = ParseJob(input, "job", {}); spec.ok()) Use(*spec);
}

// A gRPC client can send what no job file can say, such as NaN.
LINEAL_FUZZ(job_message) {
  v1::StudySpec spec;
  if (spec.ParseFromString(input) && NormalizeSpec({}, spec).ok()) Use(spec);
}

LINEAL_FUZZ(join_token) {
  const absl::StatusOr<Endpoint> endpoint = Endpoint::FromJoinToken(input);
  if (!endpoint.ok()) return;
  const absl::StatusOr<Endpoint> again = Endpoint::FromJoinToken(endpoint->JoinToken());
  Require(again.ok() && again->token == endpoint->token && again->address == endpoint->address &&
          again->tls->certificates == endpoint->tls->certificates &&
          again->tls->pinned == endpoint->tls->pinned);
  if (const absl::StatusOr<Address> address = Address::Parse(endpoint->address); address.ok()) {
    Require(Address::Parse(address->Text())->IsLoopback() == address->IsLoopback());
  }
}

// The first line is a path, and the others are rules.
LINEAL_FUZZ(ignore_rules) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits('\n', 1));
  IgnoreRules rules;
  rules.Add(parts.second, "/job");
  rules.Ignores("/job/" + parts.first, input.size() % 2 == 0);
  Require(!rules.Ignores("/other/" + parts.first, true));
}

}  // namespace
}  // namespace lineal::fuzz
