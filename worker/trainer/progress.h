#ifndef LINEAL_WORKER_TRAINER_PROGRESS_H_
#define LINEAL_WORKER_TRAINER_PROGRESS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "worker/trainer/checkpoint_files.h"

namespace lineal::trainer {

// All that passes from a segment to its children, apart from tensors. No hyperparameter is part of
// it, so loading can never overwrite one.
class Progress {
 public:
  Progress() = default;
  Progress(uint32_t seed, double loss_scale) : seed_(seed), loss_scale_(loss_scale) {}
  explicit Progress(const Metadata& saved);
  Metadata Save() const;

  // Starts a step, and returns its examples: fewer than `count` at the end of an epoch.
  std::span<const int64_t> Advance(int64_t examples, int64_t count);
  // Of this step's random numbers, and before the first step of the weights.
  uint32_t StepSeed() const;

  // Returns whether the step is to update the weights. With `scaling`, one that overflowed is not,
  // and the loss scale follows the rule of PyTorch's GradScaler.
  bool Judge(bool scaling, bool finite);

  double loss_scale() const { return loss_scale_; }
  int64_t updates() const { return updates_; }

 private:
  uint32_t seed_ = 0;
  int64_t step_ = 0;
  int64_t updates_ = 0;
  int64_t epoch_ = 0;
  int64_t offset_ = 0;
  double loss_scale_ = 1;
  int64_t steps_at_scale_ = 0;
  // It follows from the seed and the epoch.
  std::vector<int64_t> order_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_PROGRESS_H_
