#ifndef LINEAL_WORKER_TRAINER_LAYERS_H_
#define LINEAL_WORKER_TRAINER_LAYERS_H_

// Layers with the arithmetic, the weights' names and the initial distributions of PyTorch's. On a
// few CPU threads they run fused kernels, and elsewhere LibTorch's operations.

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "worker/trainer/pass.h"

namespace lineal::trainer {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

class LayerOwner {
 public:
  // Registers a parameter or a buffer under a path such as "blocks.0.weight", and returns it.
  virtual at::Tensor Add(const std::string& path, const at::Tensor& value, bool trained) = 0;

 protected:
  ~LayerOwner() = default;
};

enum class Activation { kNone, kRelu, kGelu };

// Of [rows, inputs].
class Linear {
 public:
  Linear(LayerOwner& owner, const std::string& name, int64_t inputs, int64_t outputs,
         int64_t members = 1);

  // In the precision of the pass.
  at::Tensor operator()(const at::Tensor& x, Pass& pass,
                        Activation activation = Activation::kNone) const;
  // In fp32, plus `residual` if that is defined.
  at::Tensor Wide(const at::Tensor& x, Pass& pass, const at::Tensor& residual = {}) const;

 private:
  at::Tensor Apply(const at::Tensor& x, Pass& pass, Activation activation, at::ScalarType type,
                   const at::Tensor& residual) const;

  at::Tensor weight_;
  at::Tensor bias_;
};

// Of [rows, width].
class LayerNorm {
 public:
  LayerNorm(LayerOwner& owner, const std::string& name, int64_t width);
  at::Tensor operator()(const at::Tensor& x, Pass& pass) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

// The sum of `tokens` and `positions`: from [batch, length] to [batch x length, width]. Its weights
// start with the deviation of GPT-2's, 0.02.
class Embeddings {
 public:
  Embeddings(LayerOwner& owner, int64_t vocabulary, int64_t context, int64_t width);
  at::Tensor operator()(const at::Tensor& tokens, Pass& pass) const;

 private:
  at::Tensor tokens_;
  at::Tensor positions_;
};

// `conv`, which has an odd size and no bias, and pads by size / 2, and then the batch norm `norm`.
// Images are [batch, height, width, channels].
class ConvNorm {
 public:
  ConvNorm(LayerOwner& owner, const std::string& name, int64_t inputs, int64_t outputs,
           int64_t size, int64_t stride);
  // `residual` may be undefined. It is added before the ReLU.
  at::Tensor operator()(const at::Tensor& x, Pass& pass, bool relu,
                        const at::Tensor& residual = {}) const;

 private:
  at::Tensor Convolve(const at::Tensor& x, Pass& pass) const;
  at::Tensor Normalize(const at::Tensor& x, Pass& pass, bool relu,
                       const at::Tensor& residual) const;

  int64_t stride_;
  at::Tensor kernel_;
  at::Tensor weight_;
  at::Tensor bias_;
  at::Tensor running_mean_;
  at::Tensor running_variance_;
};

// From images to [batch, channels].
at::Tensor MeanOverPixels(const at::Tensor& x, Pass& pass);

// From the queries, keys and values in [batch x length, 3 x width] to [batch x length, width].
at::Tensor CausalAttention(const at::Tensor& x, int64_t length, int64_t heads, Pass& pass);

// By the hyperparameter `dropout`.
bool DropsOut(Pass& pass);
at::Tensor Dropout(const at::Tensor& x, Pass& pass);

// Of [rows, classes] and [rows]: each member's mean. In training it applies `label_smoothing`.
at::Tensor CrossEntropy(const at::Tensor& logits, const at::Tensor& targets, Pass& pass);
// `val_loss` and `val_accuracy`.
NamedTensors ScoreClasses(const at::Tensor& logits, const at::Tensor& targets, Pass& pass);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_LAYERS_H_
