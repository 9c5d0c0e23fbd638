#ifndef LINEAL_WORKER_TRAINER_LINEAGE_H_
#define LINEAL_WORKER_TRAINER_LINEAGE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>

#include "worker/trainer/batches.h"
#include "worker/trainer/job.h"
#include "worker/trainer/mlp.h"

namespace lineal::trainer {

// All that passes from a segment to its children: weights, optimizer, random state and data
// position. No hyperparameter is part of it, so loading can never overwrite one.
class Lineage {
 public:
  // Takes up the state at the start of `segment`.
  Lineage(Mlp model, const Segment& segment);

  Mlp& model() { return model_; }

  // Makes one AdamW update and returns its loss, without waiting for the device.
  at::Tensor Step(Batches& training, const Hyperparameters& params, double rate);

  void SaveWeights(const std::filesystem::path& folder) const;
  void SaveTrainingState(const std::filesystem::path& folder) const;

 private:
  NamedTensors Moments() const;

  Mlp model_;
  at::Tensor first_moments_;
  at::Tensor second_moments_;
  // The random state: a step's random numbers follow from these two.
  int64_t seed_ = 0;
  int64_t step_ = 0;
  DataPosition position_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_LINEAGE_H_
