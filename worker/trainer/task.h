#ifndef LINEAL_WORKER_TRAINER_TASK_H_
#define LINEAL_WORKER_TRAINER_TASK_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/trainer/job.h"

namespace lineal::trainer {

class Model;

// Whatever tensors a model's loss takes, with one example in each row.
using Batch = std::vector<at::Tensor>;

// The trainer chooses the order, and moves each batch to the device.
struct Examples {
  // One example in each row of each tensor.
  static Examples FromTensors(Batch tensors);

  int64_t size = 0;
  // Returns these examples on the CPU. Inputs may be of the given type, which saves a cast. Random
  // numbers from LibTorch's default generator are reproducible here.
  std::function<Batch(std::span<const int64_t> examples, at::ScalarType precision)> fetch;
};

// All that the trainer needs to know of a problem.
struct Task {
  Examples training;
  Examples validation;
  // Builds a model on the CPU, after LibTorch's generator has been seeded. It is called again
  // whenever a hyperparameter that it read has changed. `members` is 1, but for the built-in
  // trainer's fused populations: every weight then has a first dimension of that size.
  std::function<std::shared_ptr<Model>(const Params& params, int64_t members)> make_model;
  Options options;
  // The model would lose more to casts than it gains in products, so "auto" means fp32.
  bool small = false;
  // The loss never waits for the device, so a CUDA graph may replay it.
  bool capturable = false;
  // Derives further scores from the means over the validation examples. May be empty.
  std::function<void(Scores& scores)> finish_scores;
  // Saved beside the weights: contents by file name.
  std::map<std::string, std::string> files;
};

// The whole of a trial's `main`. It trains what the worker assigns, reports any exception to it,
// and ends the process.
[[noreturn]] void Run(const std::function<Task(const Job& job)>& make_task);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_TASK_H_
