#ifndef LINEAL_WORKER_TRAINER_OPTIMIZER_H_
#define LINEAL_WORKER_TRAINER_OPTIMIZER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "worker/trainer/job.h"
#include "worker/trainer/weights.h"

namespace lineal::trainer {

// One member's hyperparameters for a segment.
struct UpdateRule {
  explicit UpdateRule(const Segment& segment);

  // A linear warmup, times a linear decay over the whole run.
  double Rate(int64_t step) const;

  int64_t total_steps;
  double learning_rate;
  double warmup_steps;
  double weight_decay;
  double beta1;
  double beta2;
  // 0 does not clip.
  double max_grad_norm;
};

// AdamW, with clipping and a running mean of the weights. Nothing here waits for the device.
class Optimizer {
 public:
  // `weights` must outlive this.
  Optimizer(const Weights& weights, bool own_kernels);

  // Of each member's gradients, with the loss scale still in them.
  at::Tensor Norms() const;

  struct Step {
    int64_t member;
    double rate;
    double loss_scale;
    // Counts the updates of the lineage, from 1. With 0 the gradients are dropped.
    int64_t number;
    // How far the mean moves towards the new weights.
    double average_share;
  };
  // Leaves the member's gradients zero.
  void Update(const UpdateRule& rule, const Step& step, const at::Tensor& norms);

  // Starts or stops keeping the mean, which is laid out like the weights' values.
  void KeepAverage(bool keep);
  const at::Tensor& average() const { return average_; }

  NamedTensors State(int64_t member) const;

 private:
  void UpdateOnCpu(const UpdateRule& rule, const Step& step, double norm);
  void UpdateOnDevice(const UpdateRule& rule, const Step& step, const at::Tensor& norm);

  const Weights& weights_;
  bool own_kernels_;
  at::Tensor first_moments_;
  at::Tensor second_moments_;
  at::Tensor average_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_OPTIMIZER_H_
