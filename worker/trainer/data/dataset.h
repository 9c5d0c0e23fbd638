#ifndef LINEAL_WORKER_TRAINER_DATA_DATASET_H_
#define LINEAL_WORKER_TRAINER_DATA_DATASET_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "worker/trainer/cpu/elements.h"
#include "worker/trainer/data/split.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

// Inputs, each with a class or a value to predict.
struct Dataset {
  // Writes the scaled inputs of these examples of a split, one after the other.
  void Gather(const Split& split, std::span<const int64_t> examples, cpu::Elements out) const;

  Split training;
  Split validation;
  // Images of [channels, height, width].
  bool channels_first = false;
  // For each element of an example, unless the inputs are bytes.
  std::vector<double> input_mean;
  std::vector<double> input_factor;
  int64_t outputs = 0;
  // Turns a regression's error back into the target's unit.
  double target_scale = 1;
  // JSON that says how to prepare inputs for a trained model, and how to read its outputs.
  std::string description;
};

// The result depends on nothing but the settings and the files. Throws InvalidJob.
Dataset LoadDataset(const DataSettings& settings);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_DATASET_H_
