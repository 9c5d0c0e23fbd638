#ifndef LINEAL_WORKER_TRAINER_DIAGNOSTICS_H_
#define LINEAL_WORKER_TRAINER_DIAGNOSTICS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "worker/trainer/job.h"

namespace lineal::trainer {

// A trained weight, in host memory.
struct WeightView {
  std::string name;
  std::span<const float> values;
  std::span<const float> gradients;
};

// Adds the norms, histograms and non-finite counts of each module that owns one of `weights`.
void LogLayers(const std::vector<WeightView>& weights, double loss_scale, int64_t step,
               Metrics& metrics);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DIAGNOSTICS_H_
