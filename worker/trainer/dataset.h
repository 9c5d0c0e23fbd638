#ifndef LINEAL_WORKER_TRAINER_DATASET_H_
#define LINEAL_WORKER_TRAINER_DATASET_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/trainer/job.h"

namespace lineal::trainer {

inline constexpr double kByteScale = 255;

// The inputs are in `bytes`, to be divided by kByteScale, or standardized in `numbers`.
struct Examples {
  std::string bytes;
  std::vector<float> numbers;
  // A class's index, or the standardized value.
  std::vector<float> targets;
};

struct Dataset {
  Examples training;
  Examples validation;
  int64_t inputs = 0;
  int64_t outputs = 0;
  bool regression = false;
  // Turns a regression's error back into the target's unit.
  double target_scale = 1;
  // JSON that says how to prepare inputs for a trained model, and how to read its outputs.
  std::string description;
};

// The result depends on nothing but the settings and the files. Throws InvalidJob.
Dataset LoadDataset(const DataSettings& settings);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATASET_H_
