#include "worker/trainer/dataset.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <utility>

#include "worker/trainer/csv.h"
#include "worker/trainer/idx.h"

namespace lineal::trainer {
namespace {

using nlohmann::json;

// Beyond this many classes, a target with under two examples per class is taken for a mistake.
constexpr size_t kPlausibleClasses = 20;

Table Read(const std::string& data, const std::string& labels, const DataSettings& settings) {
  return labels.empty() ? ReadCsv(data, settings) : ReadIdx(data, labels);
}

// Moves a share of the rows into the result: the same rows in every study.
Table HoldOut(Table& table, const DataSettings& settings) {
  const size_t rows = table.targets.size();
  if (rows < 2) throw InvalidJob(settings.data + ": one example cannot both train and validate");
  const size_t count =
      std::clamp<size_t>(std::llround(rows * settings.validation_fraction), 1, rows - 1);
  std::vector<size_t> ranks(rows);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::shuffle(ranks.begin(), ranks.end(), std::mt19937_64(rows));

  Table kept{.width = table.width, .columns = table.columns};
  Table held = kept;
  for (size_t row = 0; row < rows; ++row) {
    Table& part = ranks[row] < count ? held : kept;
    const auto append = [&](auto& to, const auto& from) {
      if (from.empty()) return;
      const auto first = from.begin() + row * table.width;
      to.insert(to.end(), first, first + table.width);
    };
    append(part.bytes, table.bytes);
    append(part.numbers, table.numbers);
    part.targets.push_back(table.targets[row]);
  }
  table = std::move(kept);
  return held;
}

// Gives each column of the values that it is made from a mean of 0 and a variance of 1.
struct Standardizer {
  Standardizer(const std::vector<double>& values, size_t width) : mean(width), scale(width) {
    const size_t rows = values.size() / width;
    // Summing differences keeps the mean of a constant column exact.
    for (size_t i = 0; i < values.size(); ++i) mean[i % width] += values[i] - values[i % width];
    for (size_t j = 0; j < width; ++j) mean[j] = values[j] + mean[j] / rows;
    for (size_t i = 0; i < values.size(); ++i) {
      scale[i % width] += std::pow(values[i] - mean[i % width], 2);
    }
    for (double& sum : scale) sum = sum > 0 ? std::sqrt(sum / rows) : 1;
  }

  std::vector<float> operator()(const std::vector<double>& values) const {
    std::vector<float> result(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      result[i] = (values[i] - mean[i % mean.size()]) / scale[i % mean.size()];
    }
    return result;
  }

  std::vector<double> mean;
  std::vector<double> scale;
};

void EncodeInputs(Table& training, Table& validation, Dataset& dataset, json& description) {
  if (!training.columns.empty()) description["columns"] = training.columns;
  if (training.numbers.empty()) {
    dataset.training.bytes = std::move(training.bytes);
    dataset.validation.bytes = std::move(validation.bytes);
    description["input_mean"] = 0;
    description["input_scale"] = kByteScale;
    return;
  }
  const Standardizer standardize(training.numbers, training.width);
  dataset.training.numbers = standardize(training.numbers);
  dataset.validation.numbers = standardize(validation.numbers);
  description["input_mean"] = standardize.mean;
  description["input_scale"] = standardize.scale;
}

void EncodeValues(const Table& training, const Table& validation, Dataset& dataset,
                  json& description) {
  const auto values = [](const Table& table) {
    std::vector<double> result;
    result.reserve(table.targets.size());
    for (const Target& target : table.targets) result.push_back(std::get<double>(target));
    return result;
  };
  const Standardizer standardize(values(training), 1);
  dataset.training.targets = standardize(values(training));
  dataset.validation.targets = standardize(values(validation));
  dataset.outputs = 1;
  description["target_mean"] = standardize.mean[0];
  description["target_scale"] = dataset.target_scale = standardize.scale[0];
}

// Names that differ only in case or in a final period are most likely one class, typed twice.
// Single letters are exempt, since telling "a" from "A" is a common task.
void RefuseLookalikes(const std::map<Target, int64_t>& classes, const std::string& path) {
  std::map<std::string, std::string> names;
  for (const auto& [target, index] : classes) {
    const auto* name = std::get_if<std::string>(&target);
    if (name == nullptr || name->size() < 2) continue;
    std::string key = name->substr(0, name->size() - name->ends_with('.'));
    for (char& c : key) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (const auto [other, added] = names.try_emplace(key, *name); !added) {
      throw InvalidJob(path + ": the classes \"" + other->second + "\" and \"" + *name +
                       "\" look like one. Spell them the same, or clearly apart.");
    }
  }
}

void EncodeClasses(const Table& training, const Table& validation, const std::string& path,
                   Dataset& dataset, json& description) {
  std::map<Target, int64_t> indexes;
  for (const Table* table : {&training, &validation}) {
    for (const Target& target : table->targets) indexes.try_emplace(target);
  }
  const auto refuse = [&](const std::string& fact) {
    throw InvalidJob(path + ": the target " + fact +
                     ". Check `trainer.target`; to predict a quantity, set `trainer.task` to "
                     "regression.");
  };
  const size_t rows = training.targets.size() + validation.targets.size();
  if (indexes.size() < 2) refuse("has only one class");
  if (indexes.size() > std::max(kPlausibleClasses, rows / 2)) {
    refuse("has " + std::to_string(indexes.size()) + " classes in " + std::to_string(rows) +
           " examples");
  }
  RefuseLookalikes(indexes, path);
  for (auto& [target, index] : indexes) {
    index = dataset.outputs++;
    if (const double* number = std::get_if<double>(&target)) {
      if (*number != std::llround(*number)) refuse(json(*number).dump() + " is not a class");
      description["classes"].push_back(std::llround(*number));
    } else {
      description["classes"].push_back(std::get<std::string>(target));
    }
  }
  const auto encode = [&](const Table& table, Examples& examples) {
    for (const Target& target : table.targets) examples.targets.push_back(indexes[target]);
  };
  encode(training, dataset.training);
  encode(validation, dataset.validation);
}

}  // namespace

Dataset LoadDataset(const DataSettings& settings) {
  Table training = Read(settings.data, settings.labels, settings);
  Table validation = settings.validation_data.empty()
                         ? HoldOut(training, settings)
                         : Read(settings.validation_data, settings.validation_labels, settings);
  if (validation.width != training.width || validation.columns != training.columns ||
      validation.bytes.empty() != training.bytes.empty()) {
    throw InvalidJob(settings.validation_data + ": its inputs differ from those of " +
                     settings.data + " in number, name, order or type");
  }

  Dataset dataset{.inputs = training.width, .regression = settings.regression};
  json description;
  EncodeInputs(training, validation, dataset, description);
  if (settings.regression) {
    EncodeValues(training, validation, dataset, description);
  } else {
    const std::string& path = settings.labels.empty() ? settings.data : settings.labels;
    EncodeClasses(training, validation, path, dataset, description);
  }
  dataset.description = description.dump(1, ' ', false, json::error_handler_t::replace) + '\n';
  return dataset;
}

}  // namespace lineal::trainer
