// What trials and workers send.
#include <bit>

#include "absl/strings/match.h"
#include "common/series.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"
#include "lineal/trial/v1/trial.pb.h"
#include "storage/manifest.h"
#include "tests/fuzz/target.h"
#include "worker/agent/output.h"

namespace lineal::fuzz {
namespace {

constexpr int64_t kFirstStep = 11;
constexpr int64_t kLastStep = 100;

// Stores and reads the chunks as the scheduler does, and compares that with a plain map.
void Use(const trial::v1::Metrics& metrics) {
  std::vector<v1::Series> parts;
  for (const v1::Series& series : metrics.series()) {
    if (!CheckSeries(series, kFirstStep, kLastStep).ok()) return;
    if (PointCount(series) > 0) parts.push_back(series);
  }
  std::map<int64_t, std::string> expected;
  const auto point = [](const v1::Series& series, int i) {
    return series.values().empty() ? series.histograms(i).SerializeAsString()
                                   : absl::StrCat(std::bit_cast<uint64_t>(series.values(i)));
  };
  for (const v1::Series& part : parts) {
    if (part.values().empty() != parts.back().values().empty()) continue;
    for (int i = 0; i < PointCount(part); ++i) expected[StepAt(part, i)] = point(part, i);
  }
  const v1::Series merged = MergeSeries(parts, kFirstStep, kLastStep);
  Require(PointCount(merged) == std::ssize(expected));
  for (int i = 0; const auto& [step, value] : expected) {
    Require(StepAt(merged, i) == step && point(merged, i) == value);
    ++i;
  }
  Downsampler sampler(kFirstStep, kLastStep, 9);
  sampler.Add(merged);
  const v1::Series few = sampler.Finish();
  Require(PointCount(few) <= 9 && (PointCount(few) == 0) == expected.empty());
  for (int i = 0; i < PointCount(few); ++i) Require(expected.at(StepAt(few, i)) == point(few, i));
}

LINEAL_FUZZ(series) {
  if (trial::v1::Metrics metrics; metrics.ParseFromString(input)) Use(metrics);
}

LINEAL_FUZZ(trial_line) {
  trial::v1::FromTrial message;
  if (!google::protobuf::json::JsonStringToMessage(input, &message).ok()) return;
  // A message that the scheduler cannot parse would end the worker's session.
  Require(trial::v1::FromTrial().ParseFromString(message.SerializeAsString()));
  Use(message.metrics());
}

LINEAL_FUZZ(trial_output) {
  const std::vector<std::string> secrets = {"hunter2", "first\nsecond"};
  OutputFilter whole(secrets), pieces(secrets);
  std::string lines = whole.Add(input);
  lines += whole.Flush();
  std::string joined;
  for (size_t at = 0; at < input.size(); at += 3) joined += pieces.Add(input.substr(at, 3));
  Require(joined + pieces.Flush() == lines);
  for (const std::string& text : {lines, whole.Recent()}) {
    Require(IsUtf8(text) && !absl::StrContains(text, "hunter2") &&
            !absl::StrContains(text, "second"));
  }
  Require(IsUtf8(Tail(input, 5)));
  // What a page gets is the same text.
  v1::Scalar scalar;
  const std::string json = absl::StrCat("{\"text\":", JsonString(lines), "}");
  Require(google::protobuf::json::JsonStringToMessage(json, &scalar).ok() &&
          scalar.text() == lines);
}

LINEAL_FUZZ(manifest) {
  v1::Manifest manifest;
  if (!manifest.ParseFromString(input)) return;
  // A sender can work out the digest, so it must not be what keeps a path out.
  const absl::Status status = CheckManifest(manifest);
  if (!status.ok() && status.message() != "The manifest's digest is wrong") return;
  for (const v1::Manifest::File& file : manifest.files()) {
    const fs::path path = fs::path("/folder") / file.path().c_str();
    Require(path.lexically_normal().native() == "/folder/" + file.path() && !file.path().empty());
    Require(file.size_bytes() >= 0);
  }
}

}  // namespace
}  // namespace lineal::fuzz
