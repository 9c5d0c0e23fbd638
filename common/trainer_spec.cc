#include "common/trainer_spec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/home.h"
#include "common/spelling.h"

namespace lineal {
namespace {

namespace fs = std::filesystem;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// The multiplications in a forward pass that make a step's fixed costs small beside them.
constexpr double kFillsCore = 1 << 21;
constexpr double kFillsGpu = 1 << 30;
constexpr double kMaxFused = 8;

// A hyperparameter that the trainer applies. Its values must lie in [low, limit).
struct Known {
  std::string_view name;
  double low = 0;
  double limit = kUnbounded;
  bool whole = false;
  bool shapes_model = false;
};

constexpr Known kKnown[] = {
    {.name = "learning_rate"},
    {.name = "weight_decay"},
    {.name = "warmup_steps"},
    {.name = "max_grad_norm"},
    {.name = "beta1", .limit = 1},
    {.name = "beta2", .limit = 1},
    {.name = "dropout", .limit = 1},
    {.name = "label_smoothing", .limit = 1},
    {.name = "batch_size", .low = 1, .whole = true},
    {.name = "width", .low = 1, .whole = true, .shapes_model = true},
    {.name = "depth", .whole = true, .shapes_model = true},
};

absl::Status Invalid(std::string_view key, const auto&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(key, ": ", cause...));
}

// The first of `valid` is the default.
absl::Status NormalizeWord(std::string_view key, std::string& word,
                           const std::vector<std::string>& valid) {
  if (word.empty()) word = valid.front();
  if (std::ranges::find(valid, word) != valid.end()) return absl::OkStatus();
  return Invalid(key, "the trainer does not know \"", word, "\".", DidYouMean(word, valid));
}

absl::Status NormalizePath(std::string_view key, const fs::path& job_dir, std::string& text,
                           bool or_folder = false) {
  if (text.empty()) return absl::OkStatus();
  if (!job_dir.empty()) text = ExpandHome(text);
  if (job_dir.empty() && fs::path(text).is_relative()) {
    return Invalid(key, "must be an absolute path when the job is not read from a file");
  }
  std::error_code error;
  const fs::path path = fs::absolute(job_dir / text, error);
  if (or_folder && fs::is_directory(path, error)) {
    text = fs::canonical(path, error).string();
    return absl::OkStatus();
  }
  if (!fs::is_regular_file(path, error)) return Invalid(key, "there is no file ", path.string());
  // Only the folder is resolved: the file may be a link into a cache with meaningless names.
  text = (fs::canonical(path.parent_path(), error) / path.filename()).string();
  return absl::OkStatus();
}

absl::Status NormalizeData(const fs::path& job_dir, v1::TrainerSpec& trainer) {
  if (trainer.data().empty()) return Invalid("trainer.data", "is required");
  const bool text = trainer.model() == "gpt";
  if (trainer.model() == "convnet" && trainer.labels().empty()) {
    return Invalid("trainer.labels", "is required: `convnet` takes IDX or .npy files");
  }
  const bool idx = !trainer.labels().empty();
  const bool own_validation = !trainer.validation_data().empty();
  if (idx && !trainer.target().empty()) {
    return Invalid("trainer.target",
                   "names a CSV column, but `labels` says that the data is not CSV");
  }
  if (trainer.validation_labels().empty() == (idx && own_validation)) {
    return Invalid("trainer.validation_labels",
                   "is needed when `labels` and `validation_data` are both given, and only then");
  }
  if (own_validation) {
    if (trainer.has_validation_fraction()) {
      return Invalid("trainer.validation_fraction", "has no effect beside `validation_data`");
    }
  } else if (!trainer.has_validation_fraction()) {
    trainer.set_validation_fraction(0.2);
  } else if (!(trainer.validation_fraction() > 0 && trainer.validation_fraction() < 1)) {
    return Invalid("trainer.validation_fraction", "must be above 0 and below 1");
  }
  absl::Status status = NormalizePath("trainer.data", job_dir, *trainer.mutable_data(), text);
  status.Update(NormalizePath("trainer.labels", job_dir, *trainer.mutable_labels()));
  status.Update(
      NormalizePath("trainer.validation_data", job_dir, *trainer.mutable_validation_data(), text));
  status.Update(NormalizePath("trainer.init_weights", job_dir, *trainer.mutable_init_weights()));
  status.Update(
      NormalizePath("trainer.validation_labels", job_dir, *trainer.mutable_validation_labels()));
  return status;
}

bool IsSearched(const v1::StudySpec& spec, const std::string& name) {
  return spec.space().contains(name) && !spec.space().at(name).has_constant();
}

bool VariesInShape(const v1::StudySpec& spec) {
  return IsSearched(spec, "batch_size") || IsSearched(spec, "width") || IsSearched(spec, "depth");
}

// Checks a whole-number setting. Unless `space` has it, its default is `fallback`, where 0 is none.
absl::Status NormalizeSize(const std::string& name, int fallback, v1::StudySpec& spec) {
  v1::TrainerSpec* trainer = spec.mutable_trainer();
  const google::protobuf::Reflection* fields = v1::TrainerSpec::GetReflection();
  const auto* field = v1::TrainerSpec::descriptor()->FindFieldByName(name);
  const bool in_space = spec.space().contains(name);
  if (!fields->HasField(*trainer, field)) {
    if (fallback > 0 && !in_space) fields->SetInt32(trainer, field, fallback);
    return absl::OkStatus();
  }
  if (in_space) return Invalid("trainer." + name, "has no effect when `space` has `", name, "`");
  if (fields->GetInt32(*trainer, field) < 1)
    return Invalid("trainer." + name, "must be at least 1");
  return absl::OkStatus();
}

absl::Status NormalizeList(std::string_view key, const std::vector<int>& fallback,
                           google::protobuf::RepeatedField<int32_t>& sizes) {
  if (sizes.empty()) sizes.Assign(fallback.begin(), fallback.end());
  if (std::ranges::min(sizes) < 1) return Invalid(key, "every size must be at least 1");
  return absl::OkStatus();
}

absl::Status NormalizeSizes(v1::StudySpec& spec) {
  v1::TrainerSpec& trainer = *spec.mutable_trainer();
  absl::Status status;
  const auto size = [&](const std::string& name, int fallback) {
    status.Update(NormalizeSize(name, fallback, spec));
  };
  if (trainer.model() == "gpt") {
    size("width", 128);
    size("depth", 4);
    size("heads", 4);
    size("context", 64);
  } else if (trainer.model() == "convnet") {
    size("depth", 1);
    status.Update(NormalizeList("trainer.channels", {16, 32, 64}, *trainer.mutable_channels()));
  } else if (!trainer.has_width() && !trainer.has_depth() && !spec.space().contains("width") &&
             !spec.space().contains("depth")) {
    status.Update(NormalizeList("trainer.hidden", {128, 128}, *trainer.mutable_hidden()));
  } else if (trainer.hidden().empty()) {
    size("width", 128);
    size("depth", 2);
  } else {
    return Invalid("trainer.hidden", "has no effect beside `width` or `depth`");
  }
  size("batch_size", trainer.model() == "gpt" ? 12 : 64);
  for (const char* name : {"micro_batch_size", "eval_batch_size", "fuse"}) size(name, 0);
  if ((spec.has_epochs() || spec.space().contains("epochs")) && IsSearched(spec, "batch_size")) {
    return Invalid("space.batch_size",
                   "can be searched only when the length is in `steps`, because trials are "
                   "compared at equal steps");
  }
  return status;
}

// The bounds or the listed values. A value that is not a number is NaN.
std::vector<double> StatedValues(const v1::Parameter& parameter) {
  std::vector<double> values(parameter.int_().begin(), parameter.int_().end());
  values.insert(values.end(), parameter.uniform().begin(), parameter.uniform().end());
  values.insert(values.end(), parameter.loguniform().begin(), parameter.loguniform().end());
  const auto add = [&](const google::protobuf::Value& value) {
    values.push_back(value.has_number_value() ? value.number_value() : NAN);
  };
  std::ranges::for_each(parameter.choice(), add);
  std::ranges::for_each(parameter.grid(), add);
  if (parameter.has_constant()) add(parameter.constant());
  return values;
}

absl::Status CheckParameter(std::string_view section, const std::string& name,
                            const v1::Parameter& parameter) {
  if (name == "steps" || name == "epochs") return absl::OkStatus();
  const std::string key = absl::StrCat(section, ".", name);
  const Known* known = std::ranges::find(kKnown, name, &Known::name);
  if (known == std::end(kKnown)) {
    std::vector<std::string> names;
    for (const Known& other : kKnown) names.emplace_back(other.name);
    return Invalid(key, "the trainer has no such hyperparameter.", DidYouMean(name, names));
  }
  const bool continuous = !parameter.uniform().empty() || !parameter.loguniform().empty();
  for (const double value : StatedValues(parameter)) {
    if (!(value >= known->low && value < known->limit)) {
      return Invalid(key, "every value must be a number of at least ", known->low,
                     known->limit == kUnbounded ? "" : absl::StrCat(" and below ", known->limit));
    }
    if (known->whole && (continuous || value != std::floor(value))) {
      return Invalid(key, "takes whole numbers: use `int`, `choice` or `grid`");
    }
  }
  const bool is_mutable = !parameter.has_mutable_() || parameter.mutable_();
  if (known->shapes_model && is_mutable && !parameter.has_constant()) {
    return Invalid(key, "sets the shape of the weights, so it needs `mutable: false`");
  }
  return absl::OkStatus();
}

// Refuses the settings that the model would ignore.
absl::Status CheckApplicable(const v1::StudySpec& spec) {
  const v1::TrainerSpec& trainer = spec.trainer();
  const bool mlp = trainer.model() == "mlp";
  const bool gpt = trainer.model() == "gpt";
  const bool convnet = !mlp && !gpt;
  const std::pair<std::string_view, bool> ignored[] = {
      {"trainer.hidden", !mlp && !trainer.hidden().empty()},
      {"trainer.fuse", !mlp && trainer.has_fuse()},
      {"trainer.channels", !convnet && !trainer.channels().empty()},
      {"trainer.width", convnet && trainer.has_width()},
      {"space.width", convnet && spec.space().contains("width")},
      {"trainer.heads", !gpt && trainer.has_heads()},
      {"trainer.context", !gpt && trainer.has_context()},
      {"trainer.labels", gpt && !trainer.labels().empty()},
      {"trainer.target", gpt && !trainer.target().empty()},
      {"trainer.task", gpt && trainer.task() == "regression"}};
  for (const auto& [key, given] : ignored) {
    if (given) return Invalid(key, "has no effect on the model \"", trainer.model(), "\"");
  }
  if (mlp && trainer.activation_checkpointing()) {
    return Invalid("trainer.activation_checkpointing",
                   "\"mlp\" cannot do that, since it keeps nothing but its layers' inputs");
  }
  if (trainer.has_loss_scale() &&
      (trainer.precision() == "fp32" || trainer.precision() == "bf16")) {
    return Invalid("trainer.loss_scale", "has no effect in ", trainer.precision());
  }
  if (trainer.has_loss_scale() && !(trainer.loss_scale() > 0 && trainer.loss_scale() < 1e38)) {
    return Invalid("trainer.loss_scale", "must be above 0 and below 1e38");
  }
  return absl::OkStatus();
}

// Every value of a size: the setting, or what the space and the baseline state.
std::vector<double> SizesOf(const v1::StudySpec& spec, const std::string& name, int setting) {
  if (!spec.space().contains(name)) return {static_cast<double>(setting)};
  const v1::Parameter& parameter = spec.space().at(name);
  std::vector<double> values = StatedValues(parameter);
  if (!parameter.int_().empty() && values.front() < values.back()) {
    values.push_back(values.front() + (parameter.has_step() ? parameter.step() : 1));
  }
  if (spec.baseline().values().contains(name)) {
    values.push_back(spec.baseline().values().at(name).number_value());
  }
  return values;
}

absl::Status CheckShape(const v1::StudySpec& spec) {
  const v1::TrainerSpec& trainer = spec.trainer();
  if (trainer.model() == "convnet" &&
      std::ranges::min(SizesOf(spec, "depth", trainer.depth())) < 1) {
    return Invalid("space.depth", "every value must be at least 1");
  }
  if (trainer.model() == "gpt") {
    for (const double width : SizesOf(spec, "width", trainer.width())) {
      if (std::fmod(width, trainer.heads()) == 0) continue;
      return Invalid("trainer.heads", trainer.heads(), " does not divide the width ", width);
    }
  }
  if (trainer.fuse() > 1 && VariesInShape(spec)) {
    return Invalid("trainer.fuse", "must be 1 when `batch_size`, `width` or `depth` is searched");
  }
  return absl::OkStatus();
}

absl::Status CheckSearch(const v1::StudySpec& spec) {
  const std::string& task = spec.trainer().task();
  const bool regression = task == "regression";
  const std::vector<std::string> metrics =
      regression ? std::vector<std::string>{"val_loss", "val_rmse", "val_mae"}
                 : std::vector<std::string>{"val_loss", "val_accuracy"};
  if (std::ranges::find(metrics, spec.metric()) == metrics.end()) {
    return Invalid("metric", "the trainer does not report \"", spec.metric(), "\" for ", task, ".",
                   DidYouMean(spec.metric(), metrics));
  }
  if (regression && spec.space().contains("label_smoothing")) {
    return Invalid("space.label_smoothing", "has no effect on regression");
  }
  absl::Status status;
  for (const auto& [name, parameter] : spec.space()) {
    status.Update(CheckParameter("space", name, parameter));
  }
  for (const auto& [name, value] : spec.baseline().values()) {
    v1::Parameter constant;
    *constant.mutable_constant() = value;
    status.Update(CheckParameter("baseline.values", name, constant));
  }
  return status;
}

}  // namespace

absl::Status NormalizeTrainer(const fs::path& job_dir, v1::StudySpec& spec) {
  v1::TrainerSpec& trainer = *spec.mutable_trainer();
  absl::Status status =
      NormalizeWord("trainer.model", *trainer.mutable_model(), {"mlp", "convnet", "gpt"});
  status.Update(
      NormalizeWord("trainer.task", *trainer.mutable_task(), {"classification", "regression"}));
  status.Update(NormalizeWord("trainer.precision", *trainer.mutable_precision(),
                              {"auto", "fp32", "bf16", "fp16"}));
  status.Update(CheckApplicable(spec));
  status.Update(NormalizeData(job_dir, trainer));
  status.Update(NormalizeSizes(spec));
  status.Update(CheckSearch(spec));
  return status.ok() ? CheckShape(spec) : status;
}

int FusedGroupSize(const v1::StudySpec& spec) {
  const v1::TrainerSpec& trainer = spec.trainer();
  if (trainer.has_fuse()) return trainer.fuse();
  if (trainer.model() != "mlp" || VariesInShape(spec)) return 1;
  std::vector<double> hidden(trainer.hidden().begin(), trainer.hidden().end());
  if (hidden.empty()) {
    hidden.assign(static_cast<size_t>(SizesOf(spec, "depth", trainer.depth()).front()),
                  SizesOf(spec, "width", trainer.width()).front());
  }
  // The spec does not know the inputs, so they count as one more layer like the first.
  double weights = 0;
  for (size_t i = 0; i < hidden.size(); ++i) weights += hidden[i] * hidden[i == 0 ? 0 : i - 1];
  const double products = weights * SizesOf(spec, "batch_size", trainer.batch_size()).front();
  const double filled = products / (spec.resources().gpus() > 0 ? kFillsGpu : kFillsCore);
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(1 / filled, 1.0, kMaxFused))));
}

}  // namespace lineal
