#include "worker/trainer/mlp.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/sum.h>
#include <ATen/ops/threshold_backward.h>

#include <cmath>

#include "worker/trainer/product.h"

namespace lineal::trainer {
namespace {

struct Loss {
  at::Tensor mean;
  // Of `mean`, by the outputs.
  at::Tensor gradient;
};

Loss SquaredError(const at::Tensor& outputs, const at::Tensor& targets) {
  const at::Tensor error = outputs.sub(targets);
  return {error.square().mean(), error.mul(2.0 / error.size(0))};
}

Loss CrossEntropy(const at::Tensor& outputs, const at::Tensor& targets, double smoothing) {
  const double share = 1.0 / outputs.size(0);
  const double least = smoothing / outputs.size(1);
  // Minus the wanted probabilities, times an example's share of the mean.
  const at::Tensor wanted =
      at::full_like(outputs, -least * share).scatter_(1, targets, (smoothing - 1 - least) * share);
  const at::Tensor logs = LogSoftmax(outputs);
  return {logs.mul(wanted).sum(), wanted.add(logs.exp(), share)};
}

}  // namespace

at::Tensor LogSoftmax(const at::Tensor& outputs) {
  // Rows shorter than a vector are several times slower than the same work across rows.
  return outputs.size(1) < 32 ? outputs.t().log_softmax(0).t() : outputs.log_softmax(1);
}

Mlp::Mlp(std::vector<int64_t> sizes, at::Device device, at::ScalarType precision)
    : sizes_(std::move(sizes)),
      parameters_(at::empty({CountParameters(sizes_)}, at::device(device))),
      gradients_(at::empty_like(parameters_)),
      compute_parameters_(parameters_.to(precision)),
      layers_(Split(parameters_)),
      layer_gradients_(Split(gradients_)) {
  const std::vector<Layer> compute = Split(compute_parameters_);
  for (size_t i = 0; i < layers_.size(); ++i) layers_[i].weight = compute[i].weight;
}

int64_t Mlp::CountParameters(const std::vector<int64_t>& sizes) {
  int64_t count = 0;
  for (size_t i = 1; i < sizes.size(); ++i) count += (sizes[i - 1] + 1) * sizes[i];
  return count;
}

std::vector<Mlp::Layer> Mlp::Split(const at::Tensor& flat) const {
  std::vector<Layer> layers;
  int64_t offset = 0;
  for (size_t i = 1; i < sizes_.size(); ++i) {
    const int64_t inputs = sizes_[i - 1];
    const at::Tensor rows =
        flat.narrow(0, offset, (inputs + 1) * sizes_[i]).view({inputs + 1, sizes_[i]});
    layers.push_back({rows.narrow(0, 0, inputs), rows[inputs]});
    offset += rows.numel();
  }
  return layers;
}

NamedTensors Mlp::Name(const at::Tensor& flat) const {
  NamedTensors tensors;
  for (const Layer& layer : Split(flat)) {
    const std::string module = std::to_string(tensors.size());  // ReLUs have the odd numbers.
    tensors.emplace_back(module + ".weight", layer.weight.t());
    tensors.emplace_back(module + ".bias", layer.bias);
  }
  return tensors;
}

void Mlp::Initialize(uint32_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const at::Tensor drawn = at::empty(parameters_.sizes());
  for (const Layer& layer : Split(drawn)) {
    const double bound = 1 / std::sqrt(layer.weight.size(0));
    layer.weight.uniform_(-bound, bound, generator);
    layer.bias.uniform_(-bound, bound, generator);
  }
  parameters_.copy_(drawn);
}

std::vector<at::Tensor> Mlp::Forward(const at::Tensor& inputs, double dropout) {
  compute_parameters_.copy_(parameters_);
  std::vector<at::Tensor> activations = {inputs};
  for (const Layer& layer : layers_) {
    const bool hidden = &layer != &layers_.back();
    const at::Tensor outputs = at::empty({inputs.size(0), layer.weight.size(1)},
                                         inputs.options().dtype(hidden ? precision() : at::kFloat));
    Multiply(activations.back(), layer.weight, outputs, {.bias = layer.bias, .relu = hidden});
    if (hidden && dropout > 0) {
      outputs.mul_(at::empty_like(outputs).bernoulli_(1 - dropout)).mul_(1 / (1 - dropout));
    }
    activations.push_back(outputs);
  }
  return activations;
}

at::Tensor Mlp::Backward(const Batch& batch, const Hyperparameters& params) {
  const std::vector<at::Tensor> activations = Forward(batch.inputs, params.dropout);
  const at::Tensor& outputs = activations.back();
  const Loss loss = batch.targets.is_floating_point()
                        ? SquaredError(outputs, batch.targets)
                        : CrossEntropy(outputs, batch.targets, params.label_smoothing);
  at::Tensor gradient = loss.gradient.contiguous().to(precision());
  for (size_t i = layers_.size(); i-- > 0;) {
    Multiply(activations[i].t(), gradient, layer_gradients_[i].weight);
    at::sum_out(layer_gradients_[i].bias, gradient, 0);
    if (i == 0) break;
    gradient = Multiply(gradient, layers_[i].weight.t(), at::empty_like(activations[i]));
    // An activation is zero wherever ReLU or dropout stopped it.
    at::threshold_backward_out(gradient, gradient, activations[i], 0);
    if (params.dropout > 0) gradient.mul_(1 / (1 - params.dropout));
  }
  return loss.mean;
}

at::Tensor Mlp::Predict(const at::Tensor& inputs) { return Forward(inputs, /*dropout=*/0).back(); }

}  // namespace lineal::trainer
