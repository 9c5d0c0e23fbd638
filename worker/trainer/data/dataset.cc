#include "worker/trainer/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/data/array_files.h"
#include "worker/trainer/data/csv.h"

namespace lineal::trainer {
namespace {

using nlohmann::json;

constexpr double kByteScale = 255;

Table Read(const std::string& data, const std::string& labels, const DataSettings& settings,
           const Table* training) {
  if (labels.empty()) return ReadCsv(data, settings, training);
  Table table = {.inputs = ReadArray(DataFile(data))};
  const DataFile file(labels);
  const Array targets = ReadArray(file);
  if (targets.width() != 1) {
    file.Refuse(std::format("has {} values per example, not one label", targets.width()));
  }
  if (targets.rows != table.inputs.rows) {
    file.Refuse(std::format("has {} labels for the {} examples of {}", targets.rows,
                            table.inputs.rows, data));
  }
  std::vector<double> values(targets.rows);
  targets.Decode(0, targets.rows, values.data());
  table.targets.assign(values.begin(), values.end());
  return table;
}

// Gives each group of elements a mean of 0 and a variance of 1 in the training examples.
// `group` has an entry for each element of an example. Missing values do not count.
std::pair<std::vector<double>, std::vector<double>> Standardize(const Split& split,
                                                                const std::vector<int64_t>& group) {
  struct Sums {
    // Summing differences from the first value keeps the mean of a constant exact.
    double origin = NAN;
    double count = 0;
    double sum = 0;
    double squares = 0;
  };
  std::vector<Sums> all(std::ranges::max(group) + 1);
  std::vector<double> values(group.size());
  for (const int64_t row : split.rows) {
    split.inputs.Decode(row * std::ssize(values), std::ssize(values), values.data());
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) continue;
      Sums& sums = all[group[i]];
      if (sums.count++ == 0) sums.origin = values[i];
      sums.sum += values[i] - sums.origin;
      sums.squares += (values[i] - sums.origin) * (values[i] - sums.origin);
    }
  }
  std::vector<double> mean;
  std::vector<double> scale;
  for (const Sums& sums : all) {
    const double offset = sums.sum / sums.count;
    const double variance = sums.squares / sums.count - offset * offset;
    mean.push_back(sums.count > 0 ? sums.origin + offset : 0);
    scale.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }
  return {mean, scale};
}

// A table's columns are scaled each by itself, and an image's channels each as a whole.
std::vector<int64_t> GroupElements(const Dataset& dataset) {
  const Array& inputs = dataset.training.inputs;
  std::vector<int64_t> group(inputs.width());
  for (int64_t i = 0; i < std::ssize(group); ++i) {
    if (dataset.channels_first) {
      group[i] = i / (std::ssize(group) / inputs.shape.front());
    } else if (inputs.shape.size() == 1 || inputs.shape.size() == 3) {
      group[i] = i % inputs.shape.back();
    }
  }
  return group;
}

void EncodeInputs(const std::vector<Column>& columns, Dataset& dataset, json& description) {
  if (dataset.training.inputs.is_bytes()) {
    description["input_mean"] = 0;
    description["input_scale"] = kByteScale;
    return;
  }
  const std::vector<int64_t> group = GroupElements(dataset);
  auto [mean, scale] = Standardize(dataset.training, group);
  std::vector<std::string> names;
  const auto add_flag = [&](std::string name) {
    mean[names.size()] = 0;
    scale[names.size()] = 1;
    names.push_back(std::move(name));
  };
  for (const Column& column : columns) {
    for (const auto& [value, index] : column.categories) add_flag(column.name + "=" + value);
    if (!column.categories.empty() || column.is_empty) continue;
    names.push_back(column.name);
    if (column.has_missing) add_flag(column.name + " is missing");
  }
  if (!columns.empty() && !columns.front().name.empty()) description["columns"] = names;
  description["input_mean"] = mean;
  description["input_scale"] = scale;
  for (const int64_t index : group) {
    dataset.input_mean.push_back(mean[index]);
    dataset.input_factor.push_back(1 / scale[index]);
  }
}

void EncodeValues(const Table& training, const Table& validation, Dataset& dataset,
                  json& description) {
  std::vector<double> values;
  values.reserve(training.targets.size());
  for (const Target& target : training.targets) values.push_back(std::get<double>(target));
  const Array array = {.data = reinterpret_cast<const char*>(values.data()),
                       .type = FindElementType("<f8")};
  const auto [mean, scale] = Standardize({array, dataset.training.rows}, {0});
  for (const auto& [table, split] :
       {std::pair(&training, &dataset.training), {&validation, &dataset.validation}}) {
    for (const int64_t row : split->rows) {
      split->targets.push_back((std::get<double>(table->targets[row]) - mean[0]) / scale[0]);
    }
  }
  dataset.outputs = 1;
  description["target_mean"] = mean[0];
  description["target_scale"] = dataset.target_scale = scale[0];
}

void EncodeClasses(const Table& training, const Table& validation, const std::string& path,
                   Dataset& dataset, json& description) {
  std::map<Target, int64_t> indexes;
  for (const Table* table : {&training, &validation}) {
    for (const Target& target : table->targets) indexes.try_emplace(target);
  }
  const auto refuse = [&](const std::string& fact) {
    throw InvalidJob(path + ": " + training.target_name + " " + fact +
                     ". Check `trainer.target`; to predict a quantity, set `trainer.task` to "
                     "regression.");
  };
  const size_t rows = dataset.training.rows.size() + dataset.validation.rows.size();
  if (indexes.size() < 2) refuse("has only one class");
  if (indexes.size() > std::max(kPlausibleClasses, rows / 2)) {
    refuse("has " + std::to_string(indexes.size()) + " classes in " + std::to_string(rows) +
           " examples");
  }
  for (auto& [target, index] : indexes) {
    index = dataset.outputs++;
    if (const double* number = std::get_if<double>(&target)) {
      if (*number != std::llround(*number))
        refuse(std::format("has {}, which is no class", *number));
      description["classes"].push_back(std::llround(*number));
    } else {
      description["classes"].push_back(std::get<std::string>(target));
    }
  }
  const auto encode = [&](const Table& table, Split& split) {
    for (const int64_t row : split.rows) split.targets.push_back(indexes[table.targets[row]]);
  };
  encode(training, dataset.training);
  encode(validation, dataset.validation);
}

}  // namespace

void Dataset::Gather(const Split& split, std::span<const int64_t> examples,
                     cpu::Elements out) const {
  const Array& inputs = split.inputs;
  const int64_t width = inputs.width();
  const cpu::Kernels& kernels = cpu::GetKernels();
  const auto bytes = [&](size_t i) {
    return inputs.data + split.rows[examples[i]] * width * inputs.type->size;
  };
  std::vector<double> values(input_mean.size());
  std::vector<float> scaled(values.size());
  for (size_t i = 0; i < examples.size(); ++i, out = out + width) {
    // Shuffled rows come from main memory.
    for (int64_t at = 0;
         i + 2 < examples.size() && at < std::min<int64_t>(width * inputs.type->size, 1024);
         at += 64) {
      __builtin_prefetch(bytes(i + 2) + at);
    }
    if (inputs.is_bytes()) {
      kernels.scale_bytes(reinterpret_cast<const uint8_t*>(bytes(i)), 1 / kByteScale, out, width);
      continue;
    }
    inputs.type->decode(bytes(i), width, values.data());
    for (int64_t j = 0; j < width; ++j) {
      const auto value = static_cast<float>((values[j] - input_mean[j]) * input_factor[j]);
      scaled[j] = std::isnan(value) ? 0 : value;
    }
    kernels.scale(cpu::Elements(scaled.data()), 1, out, width);
  }
}

Dataset LoadDataset(const DataSettings& settings) {
  const Table training = Read(settings.data, settings.labels, settings, nullptr);
  const Table validation =
      settings.validation_data.empty()
          ? training
          : Read(settings.validation_data, settings.validation_labels, settings, &training);
  if (validation.inputs.shape != training.inputs.shape ||
      validation.inputs.is_bytes() != training.inputs.is_bytes()) {
    throw InvalidJob(settings.validation_data + ": its inputs differ from those of " +
                     settings.data + " in shape or type");
  }

  const std::vector<int64_t>& shape = training.inputs.shape;
  Dataset dataset = {.training = {training.inputs},
                     .validation = {validation.inputs},
                     .channels_first = shape.size() == 3 && shape[0] <= 4 && shape[2] > 4};
  ChooseRows(settings, training.inputs.rows, validation.inputs.rows, dataset.training,
             dataset.validation);
  json description;
  EncodeInputs(training.columns, dataset, description);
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
