#include "common/spec.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/series.h"
#include "common/space.h"
#include "common/spelling.h"
#include "common/status.h"
#include "common/text.h"
#include "common/trainer_spec.h"
#include "google/protobuf/util/message_differencer.h"

namespace lineal {
namespace {

constexpr size_t kMaxNameBytes = 100;
constexpr int kMaxPopulation = 100'000;
constexpr int kMaxParameters = 1'000;
// Linux starts no process with an argument or a variable over 128 KiB. A trial gets the command as
// one, and its hyperparameters as another.
constexpr size_t kMaxTextBytes = 100'000;
// The scheduler holds each trial's hyperparameters in memory, and the kept ones' in one message.
constexpr size_t kMaxPopulationBytes = 100'000'000;
constexpr size_t kMaxKeptBytes = 2'000'000;
constexpr double kMaxSteps = 1e12;
constexpr double kMaxEpochs = 1e6;

absl::Status CheckRange(std::string_view key, double value, double low, double high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return Invalid(key, ": must be from ", low, " to ", high, ", not ", value);
}

absl::Status CheckDuration(std::string_view key, const std::string& text) {
  if (ToDuration(text) > absl::ZeroDuration()) return absl::OkStatus();
  return Invalid(key, ": must be a time with its unit, such as 90s, 45m or 2h30m");
}

absl::Status CheckWord(std::string_view key, const std::string& word,
                       std::span<const std::string_view> valid) {
  if (word.empty()) return Invalid(key, ": is required. Valid: ", absl::StrJoin(valid, ", "), ".");
  if (std::ranges::count(valid, word) > 0) return absl::OkStatus();
  return Invalid(key, ": \"", word, "\" is unknown.",
                 DidYouMean(word, {valid.begin(), valid.end()}));
}

bool IsName(std::string_view name, std::string_view punctuation) {
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string::npos;
  });
}

absl::Status CheckText(const std::string& key, const std::string& text) {
  if (text.find('\0') != text.npos) return Invalid(key, ": holds a zero byte");
  if (text.size() <= kMaxTextBytes) return absl::OkStatus();
  return Invalid(key, ": may be at most ", kMaxTextBytes, " bytes, not ", text.size());
}

absl::Status CheckIdentity(const v1::StudySpec& spec) {
  LINEAL_RETURN_IF_ERROR(CheckStudyName(spec.name()));
  if (absl::StripAsciiWhitespace(spec.command()).empty() != spec.has_trainer()) {
    return Invalid("command: give either `command`, which starts your script, or `trainer`");
  }
  LINEAL_RETURN_IF_ERROR(CheckText("command", spec.command()));
  if (spec.metric().empty()) return Invalid("metric: is required");
  if (const absl::Status status = CheckMetricName(spec.metric()); !status.ok()) {
    return Invalid("metric: ", status.message());
  }
  LINEAL_RETURN_IF_ERROR(CheckWord("mode", spec.mode(), kModes));
  return CheckWord("algorithm", spec.algorithm(), kAlgorithms);
}

absl::Status CheckLengths(const v1::StudySpec& spec) {
  const std::string unit(UnitOf(spec));
  const bool in_steps = unit == "steps";
  if (spec.has_steps() + spec.has_epochs() + spec.space().count("steps") +
          spec.space().count("epochs") !=
      1) {
    return Invalid(unit, ": give the length of a run once, as either `steps` or `epochs`");
  }
  double shortest = in_steps ? static_cast<double>(spec.steps()) : spec.epochs();
  double longest = shortest;
  std::string key = unit;
  if (const auto searched = spec.space().find(unit); searched != spec.space().end()) {
    key = "space." + unit;
    LINEAL_ASSIGN_OR_RETURN(const Dimension lengths, Dimension::Create(unit, searched->second));
    if (!lengths.is_numeric() || (in_steps && !lengths.is_whole())) {
      return Invalid(key, ": must be ", in_steps ? "whole numbers" : "numbers");
    }
    if (searched->second.mutable_()) return Invalid(key, ".mutable: a length is never mutated");
    shortest = lengths.low();
    longest = lengths.high();
  }
  LINEAL_RETURN_IF_ERROR(CheckLength(spec, key, shortest));
  LINEAL_RETURN_IF_ERROR(CheckLength(spec, key, longest));
  if (!spec.has_perturbation_interval()) return absl::OkStatus();
  if (in_steps && spec.perturbation_interval() != std::floor(spec.perturbation_interval())) {
    return Invalid("perturbation_interval: counts steps, so it must be a whole number");
  }
  return CheckLength(spec, "perturbation_interval", spec.perturbation_interval());
}

absl::Status CheckBaseline(const v1::StudySpec& spec, const Space& space) {
  LINEAL_ASSIGN_OR_RETURN(const Params params, space.Read(spec.baseline()));
  for (const auto& [name, value] : params) {
    const std::string key = "baseline.values." + name;
    if (name == UnitOf(spec)) {
      const Dimension& lengths = *space.Find(name);
      LINEAL_RETURN_IF_ERROR(CheckRange(key, ToDouble(value), lengths.low(), lengths.high()));
    } else if (IsCoreParam(name) && ToDouble(value) < 0) {
      return Invalid(key, ": must not be negative");
    }
  }
  if (spec.population() > 1) return absl::OkStatus();
  return Invalid("population: must be at least 2, since the baseline is one trial");
}

absl::Status CheckSpaceBytes(const v1::StudySpec& spec, const Space& space) {
  constexpr size_t kFrameBytes = 48;  // A number, and the JSON around a value.
  size_t bytes = 1;                   // Of one trial's hyperparameters, at most.
  for (const Dimension& dimension : space.dimensions()) {
    size_t longest = 0;
    for (const v1::Scalar& option : dimension.options()) {
      longest = std::max(longest, JsonString(option.text() + option.json()).size());
    }
    bytes += 2 * dimension.name().size() + longest + kFrameBytes;
  }
  if (bytes > kMaxTextBytes) {
    return Invalid("space: a trial's hyperparameters may take at most ", kMaxTextBytes,
                   " bytes, not ", bytes, ". Put large values in files, and search their names.");
  }
  const auto check = [&](std::string_view key, size_t count, size_t max_bytes) {
    if (count <= max_bytes / bytes) return absl::OkStatus();
    return Invalid(key, ": may be at most ", max_bytes / bytes, ", since a trial's ",
                   "hyperparameters take ", bytes, " bytes");
  };
  LINEAL_RETURN_IF_ERROR(check("population", spec.population(), kMaxPopulationBytes));
  return check("keep_checkpoints", spec.keep_checkpoints(), kMaxKeptBytes);
}

absl::Status CheckSpace(const v1::StudySpec& spec) {
  if (spec.space_size() > kMaxParameters) {
    return Invalid("space: holds more than ", kMaxParameters, " hyperparameters");
  }
  LINEAL_ASSIGN_OR_RETURN(const Space space, Space::Create(spec, Timeline(spec, 0)));
  for (const Dimension& dimension : space.dimensions()) {
    const std::string& name = dimension.name();
    if (!IsName(name, "._-/")) {
      return Invalid("space.", name, ": a name may hold up to ", kMaxNameBytes,
                     " letters, digits, \".\", \"_\", \"-\" and \"/\"");
    }
    if (name == "step" || name == "trial" || name == "state" || name == "score") {
      return Invalid("space.", name, ": this name is taken by a column of Lineal's tables");
    }
    if (IsCoreParam(name) && (!dimension.is_numeric() || dimension.low() < 0)) {
      return Invalid("space.", name, ": must be numbers that are not negative");
    }
  }
  LINEAL_RETURN_IF_ERROR(CheckSpaceBytes(spec, space));
  if (spec.has_baseline()) LINEAL_RETURN_IF_ERROR(CheckBaseline(spec, space));
  if (const double least = space.GridSize() + spec.has_baseline(); least > spec.population()) {
    return Invalid("population: must be at least ", least, " to cover the grids");
  }
  return absl::OkStatus();
}

absl::Status NormalizeResources(v1::Resources& resources) {
  if (!resources.has_cpus()) resources.set_cpus(1);
  LINEAL_RETURN_IF_ERROR(CheckRange("resources.cpus", resources.cpus(), 1, 4096));
  LINEAL_RETURN_IF_ERROR(CheckRange("resources.memory_gb", resources.memory_gb(), 0, 1e6));
  LINEAL_RETURN_IF_ERROR(CheckRange("resources.gpu_memory_gb", resources.gpu_memory_gb(), 0, 1e6));
  const double gpus = resources.gpus();
  if (gpus == 0 && resources.gpu_memory_gb() > 0) {
    return Invalid("resources.gpu_memory_gb: has no effect without `gpus`");
  }
  LINEAL_RETURN_IF_ERROR(CheckRange("resources.gpus", gpus, 0, 64));
  if (gpus > 1 && gpus != std::floor(gpus)) {
    return Invalid("resources.gpus: must be a whole number, or a fraction of one GPU");
  }
  return absl::OkStatus();
}

absl::Status NormalizePbt(v1::PbtSettings& pbt) {
  if (!pbt.has_quantile()) pbt.set_quantile(0.25);
  if (!pbt.has_resample_probability()) pbt.set_resample_probability(0.25);
  if (pbt.factors().empty()) {
    for (const double factor : {0.8, 1.2}) pbt.add_factors(factor);
  }
  for (const double factor : pbt.factors()) {
    if (!(factor > 0) || !std::isfinite(factor) || factor == 1) {
      return Invalid("pbt.factors: must be numbers above 0, other than 1");
    }
  }
  LINEAL_RETURN_IF_ERROR(CheckRange("pbt.quantile", pbt.quantile(), 0, 0.5));
  LINEAL_RETURN_IF_ERROR(CheckRange("pbt.burn_in", pbt.burn_in(), 0, kMaxSteps));
  return CheckRange("pbt.resample_probability", pbt.resample_probability(), 0, 1);
}

absl::Status NormalizeAsha(v1::AshaSettings& asha) {
  if (!asha.has_reduction_factor()) asha.set_reduction_factor(3);
  LINEAL_RETURN_IF_ERROR(CheckRange("asha.reduction_factor", asha.reduction_factor(), 1.5, 100));
  return CheckRange("asha.grace", asha.grace(), 0, kMaxSteps);
}

// Settings that the algorithm would ignore are refused.
absl::Status NormalizeAlgorithm(v1::StudySpec& spec) {
  const std::string& algorithm = spec.algorithm();
  const auto unused = [&](std::string_view key, std::string_view users) {
    return Invalid(key, ": has no effect under ", algorithm, ". It is for `algorithm:` ", users,
                   ".");
  };
  if (!spec.has_average_weights()) spec.set_average_weights(algorithm == "funnel");
  const bool perturbs = algorithm == "pbt" || algorithm == "pb2";
  if (spec.has_pbt() && !perturbs) return unused("pbt", "pbt or pb2");
  if (spec.has_asha() && algorithm != "asha") return unused("asha", "asha");
  if (spec.asynchronous() && (algorithm == "funnel" || algorithm == "pb2")) {
    return unused("asynchronous", "pbt, asha or random");
  }
  if (perturbs) return NormalizePbt(*spec.mutable_pbt());
  return algorithm == "asha" ? NormalizeAsha(*spec.mutable_asha()) : absl::OkStatus();
}

absl::Status CheckStopRules(const v1::StudySpec& spec) {
  if (!std::isfinite(spec.stop().score())) return Invalid("stop.score: must be finite");
  LINEAL_RETURN_IF_ERROR(CheckDuration("stop.wall_time", spec.stop().wall_time()));
  if (!spec.stop().has_plateau()) return absl::OkStatus();
  return CheckLength(spec, "stop.plateau", spec.stop().plateau());
}

absl::Status CheckVariable(const std::string& key, const std::string& name) {
  if (!IsName(name, "_") || absl::ascii_isdigit(name.front())) {
    return Invalid(key, ": \"", name.substr(0, name.find('=')),
                   "\" must be just the name of an environment variable");
  }
  if (name.starts_with("LINEAL_") || name == "CUDA_VISIBLE_DEVICES") {
    return Invalid(key, ": ", name, " is set by Lineal");
  }
  return absl::OkStatus();
}

absl::Status CheckEnvironment(const v1::StudySpec& spec) {
  for (const auto& [name, value] : spec.env()) {
    LINEAL_RETURN_IF_ERROR(CheckVariable("env." + name, name));
    LINEAL_RETURN_IF_ERROR(CheckText("env." + name, value));
  }
  for (const std::string& name : spec.secrets()) {
    LINEAL_RETURN_IF_ERROR(CheckVariable("secrets", name));
    if (spec.env().contains(name)) return Invalid("env.", name, ": is also named as a secret");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckStudyName(const std::string& name) {
  if (name.empty()) return Invalid("name: is required");
  if (IsName(name, "._-") && absl::ascii_isalnum(name.front())) return absl::OkStatus();
  return Invalid("name: may hold up to ", kMaxNameBytes, " letters, digits, \".\", \"_\" and ",
                 "\"-\", and starts with a letter or digit");
}

absl::Status CheckLength(const v1::StudySpec& spec, std::string_view key, double length) {
  return UnitOf(spec) == "steps" ? CheckRange(key, length, 1, kMaxSteps)
                                 : CheckRange(key, length, 1e-6, kMaxEpochs);
}

absl::Duration ToDuration(const std::string& text) {
  if (text.empty()) return absl::InfiniteDuration();
  absl::Duration time;
  const bool valid = absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}}), &time);
  return valid ? time : absl::ZeroDuration();
}

absl::Status NormalizeSpec(const std::filesystem::path& job_dir, v1::StudySpec& spec) {
  if (spec.algorithm().empty()) spec.set_algorithm("funnel");
  if (!spec.has_population()) spec.set_population(8);
  if (!spec.has_max_retries()) spec.set_max_retries(2);
  if (!spec.has_diagnostics_interval()) spec.set_diagnostics_interval(100);
  if (spec.silence_timeout().empty()) spec.set_silence_timeout("1h");
  LINEAL_RETURN_IF_ERROR(CheckIdentity(spec));
  LINEAL_RETURN_IF_ERROR(CheckDuration("silence_timeout", spec.silence_timeout()));
  LINEAL_RETURN_IF_ERROR(CheckRange("population", spec.population(), 1, kMaxPopulation));
  LINEAL_RETURN_IF_ERROR(CheckRange("max_retries", spec.max_retries(), 0, 100));
  LINEAL_RETURN_IF_ERROR(CheckRange("keep_checkpoints", spec.keep_checkpoints(), 0, 1000));
  LINEAL_RETURN_IF_ERROR(
      CheckRange("diagnostics_interval", spec.diagnostics_interval(), 0, kMaxSteps));
  LINEAL_RETURN_IF_ERROR(CheckLengths(spec));
  LINEAL_RETURN_IF_ERROR(CheckSpace(spec));
  LINEAL_RETURN_IF_ERROR(NormalizeResources(*spec.mutable_resources()));
  LINEAL_RETURN_IF_ERROR(NormalizeAlgorithm(spec));
  LINEAL_RETURN_IF_ERROR(CheckStopRules(spec));
  LINEAL_RETURN_IF_ERROR(CheckEnvironment(spec));
  return spec.has_trainer() ? NormalizeTrainer(job_dir, spec) : absl::OkStatus();
}

std::vector<std::string> ChangedKeys(const v1::StudySpec& a, const v1::StudySpec& b) {
  std::vector<std::string> keys;
  const google::protobuf::Descriptor& type = *v1::StudySpec::descriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const std::vector field = {type.field(i)};
    if (!google::protobuf::util::MessageDifferencer().CompareWithFields(a, b, field, field)) {
      keys.emplace_back(type.field(i)->name());
    }
  }
  return keys;
}

}  // namespace lineal
