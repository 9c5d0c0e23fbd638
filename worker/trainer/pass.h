#ifndef LINEAL_WORKER_TRAINER_PASS_H_
#define LINEAL_WORKER_TRAINER_PASS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "worker/trainer/params.h"

namespace lineal::trainer {

class Weights;

// One forward and backward pass. A batch holds its members' examples one member after the other.
struct Pass {
  // A hyperparameter's value for each member.
  const std::vector<double>& Values(const std::string& name, double fallback);
  double Value(const std::string& name, double fallback) { return Values(name, fallback).front(); }

  // Returns `block(input)`. With activation checkpointing it keeps only `input`, and calls a copy
  // of `block` again in the backward pass, with the same random numbers. So `block` must not refer
  // to local variables, nor take other tensors that need gradients than `input` and weights.
  at::Tensor Checkpoint(const std::function<at::Tensor(const at::Tensor&)>& block,
                        const at::Tensor& input);

  int64_t members() const { return std::ssize(params); }

  bool training = false;
  // Of the products. Autocast applies it to LibTorch's own operations.
  at::ScalarType precision = at::kFloat;

  // The rest is for the trainer and its layers.
  bool own_kernels = false;
  bool checkpointing = false;
  bool checkpointed = false;
  const Weights* weights = nullptr;
  std::vector<Params> params;
  std::map<std::string, std::vector<double>> values;
  // Each member's seed for this step, and how many masks have been drawn from it.
  std::vector<uint32_t> seeds;
  int64_t draws = 0;
};

// Turns on autocast for its lifetime, unless the precision is fp32.
class Autocast {
 public:
  Autocast(at::DeviceType device, at::ScalarType precision);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  at::DeviceType device_;
  bool was_enabled_;
};

// Makes `output` depend on `inputs`, of which some may be undefined. `backward` turns the output's
// gradient into the inputs', and adds to the gradients of weights by itself. It must not hold
// `output`, only a detached view of it.
using Backward = std::function<std::vector<at::Tensor>(const at::Tensor& gradient)>;
at::Tensor WithGradient(at::Tensor output, const std::vector<at::Tensor>& inputs,
                        Backward backward);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_PASS_H_
