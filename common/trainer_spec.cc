#include "common/trainer_spec.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/spelling.h"

namespace lineal {
namespace {

namespace fs = std::filesystem;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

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

absl::Status NormalizePath(std::string_view key, const fs::path& job_dir, std::string& text) {
  if (text.empty()) return absl::OkStatus();
  if (job_dir.empty() && fs::path(text).is_relative()) {
    return Invalid(key, "must be an absolute path when the job is not read from a file");
  }
  std::error_code error;
  const fs::path path = fs::absolute(job_dir / text, error);
  if (!fs::is_regular_file(path, error)) return Invalid(key, "there is no file ", path.string());
  // Only the folder is resolved: the file may be a link into a cache with meaningless names.
  text = (fs::canonical(path.parent_path(), error) / path.filename()).string();
  return absl::OkStatus();
}

absl::Status NormalizeData(const fs::path& job_dir, v1::TrainerSpec& trainer) {
  if (trainer.data().empty()) return Invalid("trainer.data", "is required: a CSV or IDX file");
  const bool idx = !trainer.labels().empty();
  const bool own_validation = !trainer.validation_data().empty();
  if (idx && !trainer.target().empty()) {
    return Invalid("trainer.target", "names a CSV column, but `labels` says that the data is IDX");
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
  absl::Status status = NormalizePath("trainer.data", job_dir, *trainer.mutable_data());
  status.Update(NormalizePath("trainer.labels", job_dir, *trainer.mutable_labels()));
  status.Update(
      NormalizePath("trainer.validation_data", job_dir, *trainer.mutable_validation_data()));
  status.Update(
      NormalizePath("trainer.validation_labels", job_dir, *trainer.mutable_validation_labels()));
  return status;
}

absl::Status NormalizeSizes(v1::StudySpec& spec) {
  v1::TrainerSpec& trainer = *spec.mutable_trainer();
  if (spec.space().contains("width") || spec.space().contains("depth")) {
    if (!trainer.hidden().empty()) {
      return Invalid("trainer.hidden", "has no effect when `space` has `width` or `depth`");
    }
  } else if (trainer.hidden().empty()) {
    trainer.mutable_hidden()->Resize(2, 128);
  } else if (std::ranges::min(trainer.hidden()) < 1) {
    return Invalid("trainer.hidden", "every size must be at least 1");
  }

  if (spec.space().contains("batch_size")) {
    if (trainer.has_batch_size()) {
      return Invalid("trainer.batch_size", "has no effect when `space` has `batch_size`");
    }
    const bool in_epochs = spec.has_epochs() || spec.space().contains("epochs");
    if (in_epochs && !spec.space().at("batch_size").has_constant()) {
      return Invalid("space.batch_size",
                     "can be searched only when the length is in `steps`, because trials are "
                     "compared at equal steps");
    }
  } else if (!trainer.has_batch_size()) {
    trainer.set_batch_size(64);
  } else if (trainer.batch_size() < 1) {
    return Invalid("trainer.batch_size", "must be at least 1");
  }
  return absl::OkStatus();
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
  absl::Status status = NormalizeWord("trainer.model", *trainer.mutable_model(), {"mlp"});
  status.Update(
      NormalizeWord("trainer.task", *trainer.mutable_task(), {"classification", "regression"}));
  status.Update(
      NormalizeWord("trainer.precision", *trainer.mutable_precision(), {"auto", "fp32", "bf16"}));
  status.Update(NormalizeData(job_dir, trainer));
  status.Update(NormalizeSizes(spec));
  status.Update(CheckSearch(spec));
  return status;
}

}  // namespace lineal
