#ifndef LINEAL_WORKER_TRAINER_MLP_H_
#define LINEAL_WORKER_TRAINER_MLP_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "worker/trainer/batches.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Of [examples, classes].
at::Tensor LogSoftmax(const at::Tensor& outputs);

// Linear layers with ReLU and dropout between them. It computes its gradients without autograd.
class Mlp {
 public:
  // `sizes` runs from the inputs to the outputs. Inputs and products are in `precision`.
  Mlp(std::vector<int64_t> sizes, at::Device device, at::ScalarType precision);

  static int64_t CountParameters(const std::vector<int64_t>& sizes);

  at::ScalarType precision() const { return compute_parameters_.scalar_type(); }

  // Each is one flat fp32 tensor, so that an update is one call.
  const at::Tensor& parameters() const { return parameters_; }
  const at::Tensor& gradients() const { return gradients_; }

  // Views of a tensor like `parameters()`, with the names and shapes of a torch.nn.Sequential.
  NamedTensors Name(const at::Tensor& flat) const;

  // Draws weights as torch.nn.Linear does, the same on every device.
  void Initialize(uint32_t seed);

  // Overwrites `gradients()` and returns the mean loss, on the device. Dropout draws from the
  // device's default generator.
  at::Tensor Backward(const Batch& batch, const Hyperparameters& params);

  // Returns fp32 outputs.
  at::Tensor Predict(const at::Tensor& inputs);

 private:
  struct Layer {
    // [inputs, outputs], so that an input that is zero skips a whole row.
    at::Tensor weight;
    at::Tensor bias;
  };

  std::vector<Layer> Split(const at::Tensor& flat) const;
  // Returns every layer's input, and then the outputs.
  std::vector<at::Tensor> Forward(const at::Tensor& inputs, double dropout);

  std::vector<int64_t> sizes_;
  at::Tensor parameters_;
  at::Tensor gradients_;
  // In the precision of the products; in fp32, the very same tensor.
  at::Tensor compute_parameters_;
  // With those weights, and the fp32 biases.
  std::vector<Layer> layers_;
  std::vector<Layer> layer_gradients_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_MLP_H_
