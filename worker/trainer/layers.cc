#include "worker/trainer/layers.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "worker/trainer/cpu/attention.h"
#include "worker/trainer/cpu/convolution.h"
#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/random.h"
#include "worker/trainer/weights.h"

namespace lineal::trainer {
namespace {

using at::Tensor;
using cpu::GetKernels;
using Tensors = std::vector<Tensor>;

Tensor Empty(at::IntArrayRef sizes, at::ScalarType type = at::kFloat) {
  return at::empty(sizes, type);
}

Tensor EmptyLike(const Tensor& other) { return Empty(other.sizes(), other.scalar_type()); }

// Null for an undefined tensor.
cpu::Elements Data(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16};
}

float* Floats(const Tensor& tensor) { return tensor.data_ptr<float>(); }

Tensor As(const Tensor& tensor, at::ScalarType type) {
  return tensor.defined() ? tensor.to(type).contiguous() : tensor;
}

// The kernels write gradients into the trainer's storage, which frozen weights do not have.
bool OwnKernels(const Pass& pass, const auto&... weights) {
  return pass.own_kernels && (weights.requires_grad() && ...);
}

Tensor Uniform(at::IntArrayRef sizes, int64_t fan_in) {
  return Empty(sizes).uniform_(-1 / std::sqrt(fan_in), 1 / std::sqrt(fan_in));
}

// Each member's mean loss and accuracy, and the gradient of its summed loss.
struct Classification {
  Classification(const Tensor& logits, const Tensor& targets, const std::vector<double>& smoothing)
      : loss(Empty({std::ssize(smoothing)})),
        accuracy(EmptyLike(loss)),
        gradient(EmptyLike(logits)) {
    const int64_t rows = logits.size(0) / loss.numel();
    const int64_t classes = logits.size(1);
    const std::span<const int64_t> wanted(targets.const_data_ptr<int64_t>(), targets.numel());
    const auto [low, high] = std::ranges::minmax(wanted);
    TORCH_CHECK(std::ssize(wanted) == logits.size(0) && low >= 0 && high < classes,
                "each row of logits needs a target from 0 to ", classes - 1);
    for (int64_t m = 0; m < loss.numel(); ++m) {
      const cpu::Classified sums = GetKernels().cross_entropy(
          Floats(logits) + m * rows * classes, &wanted[m * rows], smoothing[m],
          Floats(gradient) + m * rows * classes, rows, classes);
      Floats(loss)[m] = sums.loss / rows;
      Floats(accuracy)[m] = static_cast<float>(sums.correct) / rows;
    }
  }

  Tensor loss;
  Tensor accuracy;
  Tensor gradient;
};

std::vector<double> Smoothing(Pass& pass) {
  return pass.training ? pass.Values("label_smoothing", 0) : std::vector<double>(pass.members());
}

}  // namespace

Linear::Linear(LayerOwner& owner, const std::string& name, int64_t inputs, int64_t outputs,
               int64_t members) {
  // In memory the inputs come first, so that no product's result needs transposing.
  const auto draw = [&](at::IntArrayRef sizes) {
    const Tensor drawn = Uniform(sizes, inputs);
    return members == 1 ? drawn : at::stack(Tensors(members, drawn));
  };
  weight_ = owner.Add(name + ".weight", draw({inputs, outputs}).transpose(-1, -2), true);
  bias_ = owner.Add(name + ".bias", draw({outputs}), true);
}

Tensor Linear::operator()(const Tensor& x, Pass& pass, Activation activation) const {
  return Apply(x, pass, activation, pass.precision, {});
}

Tensor Linear::Wide(const Tensor& x, Pass& pass, const Tensor& residual) const {
  return Apply(x, pass, Activation::kNone, at::kFloat, residual);
}

Tensor Linear::Apply(const Tensor& x, Pass& pass, Activation activation, at::ScalarType type,
                     const Tensor& residual) const {
  const int64_t members = pass.members();
  const int64_t inputs = weight_.size(-1);
  const int64_t outputs = weight_.size(-2);
  TORCH_CHECK(x.dim() == 2 && x.size(1) == inputs, "Linear takes [rows, ", inputs, "], not ",
              x.sizes());
  const int64_t rows = x.size(0) / members;
  if (!OwnKernels(pass, weight_, bias_)) {
    Tensor y = members == 1 ? at::linear(x, weight_, bias_)
                            : bias_.unsqueeze(1)
                                  .baddbmm(x.view({members, rows, inputs}), weight_.mT())
                                  .flatten(0, 1);
    if (activation == Activation::kRelu) y = y.relu();
    if (activation == Activation::kGelu) y = at::gelu(y);
    return residual.defined() ? residual.add(y).to(type) : y.to(type);
  }

  const Tensor in = As(x, pass.precision);
  const Tensor addend = As(residual, at::kFloat);
  Tensor out = Empty({x.size(0), outputs}, type);
  TORCH_CHECK(!addend.defined() || addend.sizes() == out.sizes(), "the residual is not ",
              out.sizes());
  const cpu::Elements weight = pass.weights->Rounded(weight_);
  const int64_t stride = members == 1 ? 0 : weight_.stride(0);
  const int threads = at::get_num_threads();
  const bool relu = activation == Activation::kRelu;
  for (int64_t m = 0; m < members; ++m) {
    cpu::Multiply({.rows = rows,
                   .columns = outputs,
                   .depth = inputs,
                   .a = {Data(in) + m * rows * inputs, inputs},
                   .b = {weight + m * stride, outputs},
                   .out = {Data(out) + m * rows * outputs, outputs},
                   .bias = Floats(bias_) + m * stride,
                   .addend = addend.defined() ? Floats(addend) + m * rows * outputs : nullptr,
                   .relu = relu},
                  threads);
  }
  Tensor gate;
  if (activation == Activation::kGelu) {
    if (at::GradMode::is_enabled()) gate = EmptyLike(out);
    GetKernels().gelu(Data(out), Data(gate), out.numel());
  }
  if (!at::GradMode::is_enabled()) return out;
  if (relu) gate = out.detach();

  return WithGradient(out, {in, addend}, [=, this](const Tensor& gradient) {
    const bool as_given = !gate.defined() && gradient.scalar_type() == in.scalar_type();
    const Tensor written = as_given ? Tensor() : Empty(gradient.sizes(), in.scalar_type());
    const Tensor in_gradient = in.requires_grad() ? EmptyLike(in) : Tensor();
    for (int64_t m = 0; m < members; ++m) {
      const int64_t first = m * rows * outputs;
      GetKernels().gate_gradient(Data(gradient) + first, Data(gate) + first, relu,
                                 Data(written) + first, Floats(bias_.grad()) + m * stride, rows,
                                 outputs);
      const cpu::Matrix gated = {Data(as_given ? gradient : written) + first, outputs};
      float* const sums = Floats(weight_.grad()) + m * stride;
      cpu::Multiply({.rows = inputs,
                     .columns = outputs,
                     .depth = rows,
                     .a = {Data(in) + m * rows * inputs, 1, inputs},
                     .b = gated,
                     .out = {cpu::Elements(sums), outputs},
                     .addend = sums},
                    threads);
      if (!in_gradient.defined()) continue;
      cpu::Multiply({.rows = rows,
                     .columns = inputs,
                     .depth = outputs,
                     .a = gated,
                     .b = {weight + m * stride, 1, outputs},
                     .out = {Data(in_gradient) + m * rows * inputs, inputs}},
                    threads);
    }
    return Tensors{in_gradient, gradient};
  });
}

LayerNorm::LayerNorm(LayerOwner& owner, const std::string& name, int64_t width)
    : weight_(owner.Add(name + ".weight", at::ones({width}), true)),
      bias_(owner.Add(name + ".bias", at::zeros({width}), true)) {}

Tensor LayerNorm::operator()(const Tensor& x, Pass& pass) const {
  if (!OwnKernels(pass, weight_, bias_)) return at::layer_norm(x, weight_.sizes(), weight_, bias_);
  TORCH_CHECK(x.dim() == 2 && x.size(1) == weight_.numel(), "LayerNorm takes [rows, ",
              weight_.numel(), "], not ", x.sizes());
  const Tensor in = As(x, at::kFloat);
  const Tensor out = Empty(in.sizes(), pass.precision);
  const int64_t rows = in.size(0);
  const Tensor statistics = Empty({2, rows});
  const cpu::Norm norm = {rows,
                          in.size(1),
                          Data(in),
                          Data(out),
                          Floats(weight_),
                          Floats(bias_),
                          Floats(statistics),
                          Floats(statistics) + rows};
  GetKernels().layer_norm(norm);
  return WithGradient(out, {in}, [this, norm, in, statistics](const Tensor& gradient) {
    const Tensor in_gradient = EmptyLike(in);
    GetKernels().layer_norm_backward(
        norm, {Data(gradient), Data(in_gradient), Floats(weight_.grad()), Floats(bias_.grad())});
    return Tensors{in_gradient};
  });
}

Embeddings::Embeddings(LayerOwner& owner, int64_t vocabulary, int64_t context, int64_t width)
    : tokens_(owner.Add("tokens.weight", Empty({vocabulary, width}).normal_(0, 0.02), true)),
      positions_(owner.Add("positions.weight", Empty({context, width}).normal_(0, 0.02), true)) {}

Tensor Embeddings::operator()(const Tensor& tokens, Pass& pass) const {
  const int64_t length = tokens.size(1);
  const int64_t width = tokens_.size(1);
  const Tensor positions = positions_.narrow(0, 0, length);
  if (!OwnKernels(pass, tokens_, positions_)) {
    return at::embedding(tokens_, tokens).add(positions).flatten(0, 1);
  }
  const Tensor ids = As(tokens, at::kLong).flatten();
  const Tensor out = tokens_.detach().index_select(0, ids);
  for (int64_t first = 0; first < out.numel(); first += length * width) {
    GetKernels().add(Floats(positions), Floats(out) + first, length * width);
  }
  return WithGradient(out, {}, [=, this](const Tensor& gradient) {
    const float* row = Floats(gradient);
    float* const by_token = Floats(tokens_.grad());
    float* const by_position = Floats(positions_.grad());
    const int64_t* const id = ids.const_data_ptr<int64_t>();
    for (int64_t i = 0; i < ids.numel(); ++i, row += width) {
      GetKernels().add(row, by_token + id[i] * width, width);
      GetKernels().add(row, by_position + i % length * width, width);
    }
    return Tensors();
  });
}

ConvNorm::ConvNorm(LayerOwner& owner, const std::string& name, int64_t inputs, int64_t outputs,
                   int64_t size, int64_t stride)
    : stride_(stride),
      kernel_(owner.Add(
          name + ".conv.weight",
          Uniform({size, size, inputs, outputs}, inputs * size * size).permute({3, 2, 0, 1}),
          true)),
      weight_(owner.Add(name + ".norm.weight", at::ones({outputs}), true)),
      bias_(owner.Add(name + ".norm.bias", at::zeros({outputs}), true)),
      running_mean_(owner.Add(name + ".norm.running_mean", at::zeros({outputs}), false)),
      running_variance_(owner.Add(name + ".norm.running_var", at::ones({outputs}), false)) {}

Tensor ConvNorm::operator()(const Tensor& x, Pass& pass, bool relu, const Tensor& residual) const {
  return Normalize(Convolve(x, pass), pass, relu, residual);
}

Tensor ConvNorm::Convolve(const Tensor& x, Pass& pass) const {
  const int64_t size = kernel_.size(2);
  TORCH_CHECK(x.dim() == 4 && x.size(3) == kernel_.size(1),
              "ConvNorm takes [batch, height, width, ", kernel_.size(1), "], not ", x.sizes());
  if (!OwnKernels(pass, kernel_)) {
    return at::conv2d(x.permute({0, 3, 1, 2}), kernel_, {}, stride_, size / 2)
        .permute({0, 2, 3, 1});
  }
  const Tensor in = As(x, pass.precision);
  const cpu::ConvolutionShape shape = {in.size(0),      in.size(1), in.size(2), in.size(3),
                                       kernel_.size(0), size,       stride_};
  const Tensor out =
      Empty({shape.batch, shape.Reduced(shape.height), shape.Reduced(shape.width), shape.outputs},
            pass.precision);
  const cpu::Elements kernel = pass.weights->Rounded(kernel_);
  cpu::Convolve(shape, Data(in), kernel, Data(out), at::get_num_threads());
  return WithGradient(out, {in}, [=, this](const Tensor& gradient) {
    const Tensor in_gradient = in.requires_grad() ? EmptyLike(in) : Tensor();
    cpu::ConvolveBackward(shape, Data(in), kernel, Data(gradient), Data(in_gradient),
                          Floats(kernel_.grad()), at::get_num_threads());
    return Tensors{in_gradient};
  });
}

Tensor ConvNorm::Normalize(const Tensor& x, Pass& pass, bool relu, const Tensor& residual) const {
  if (!OwnKernels(pass, weight_, bias_)) {
    Tensor y =
        at::batch_norm(x.permute({0, 3, 1, 2}), weight_, bias_, running_mean_, running_variance_,
                       pass.training, cpu::kNormMomentum, cpu::kNormEpsilon, /*cudnn_enabled=*/true)
            .permute({0, 2, 3, 1});
    if (residual.defined()) y = y.add(residual);
    return relu ? y.relu() : y;
  }
  const Tensor in = As(x, pass.precision);
  const Tensor addend = As(residual, pass.precision);
  const Tensor out = EmptyLike(in);
  TORCH_CHECK(!addend.defined() || addend.sizes() == out.sizes(), "the residual is not ",
              out.sizes());
  const int64_t channels = in.size(3);
  const Tensor statistics = Empty({2, channels});
  const cpu::Norm norm = {
      in.numel() / channels, channels,      Data(in),           Data(out),
      Floats(weight_),       Floats(bias_), Floats(statistics), Floats(statistics) + channels};
  std::vector<float> variance(channels);
  if (pass.training) GetKernels().column_moments(norm, variance.data());
  const float unbias = static_cast<float>(norm.rows) / std::max<int64_t>(norm.rows - 1, 1);
  float* const means = Floats(running_mean_);
  float* const variances = Floats(running_variance_);
  for (int64_t c = 0; c < channels; ++c) {
    if (pass.training) {
      means[c] += cpu::kNormMomentum * (norm.mean[c] - means[c]);
      variances[c] += cpu::kNormMomentum * (variance[c] * unbias - variances[c]);
    } else {
      norm.mean[c] = means[c];
      variance[c] = variances[c];
    }
    norm.inverse_deviation[c] = 1 / std::sqrt(variance[c] + cpu::kNormEpsilon);
  }
  GetKernels().batch_norm(norm, Data(addend), relu);
  // `norm` points into `kept`.
  const Tensors kept = {in, statistics, relu ? out.detach() : Tensor()};
  return WithGradient(
      out, {in, addend}, [this, norm, relu, kept, adds = addend.defined()](const Tensor& gradient) {
        const Tensor in_gradient = EmptyLike(gradient);
        const Tensor gated = adds ? EmptyLike(gradient) : in_gradient;
        GetKernels().batch_norm_backward(
            norm, {Data(gradient), Data(in_gradient), Floats(weight_.grad()), Floats(bias_.grad())},
            relu, Data(gated));
        return Tensors{in_gradient, adds ? gated : Tensor()};
      });
}

Tensor MeanOverPixels(const Tensor& x, Pass& pass) {
  TORCH_CHECK(x.dim() == 4, "MeanOverPixels takes [batch, height, width, channels], not ",
              x.sizes());
  if (!pass.own_kernels) return x.mean({1, 2});
  const Tensor in = As(x, pass.precision);
  const int64_t pixels = in.size(1) * in.size(2);
  const int64_t channels = in.size(3);
  const Tensor out = at::zeros({in.size(0), channels});
  for (int64_t first = 0; first < out.numel(); first += channels) {
    GetKernels().gate_gradient(Data(in) + first * pixels, {}, false, {}, Floats(out) + first,
                               pixels, channels);
  }
  return WithGradient(out.div_(pixels), {in}, [=](const Tensor& gradient) {
    const Tensor each = gradient.div(pixels).to(in.scalar_type());
    return Tensors{each.view({-1, 1, 1, channels}).expand(in.sizes())};
  });
}

Tensor CausalAttention(const Tensor& x, int64_t length, int64_t heads, Pass& pass) {
  TORCH_CHECK(x.dim() == 2 && x.size(0) % length == 0 && x.size(1) % (3 * heads) == 0,
              "CausalAttention cannot split ", x.sizes(), " by the length and the heads");
  const int64_t width = x.size(1) / 3;
  const cpu::AttentionShape shape = {x.size(0) / length, length, heads, width / heads};
  if (!pass.own_kernels) {
    const Tensors parts =
        x.view({shape.batch, length, 3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
    return at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, /*is_causal=*/true)
        .transpose(1, 2)
        .reshape({-1, width});
  }
  const Tensor in = As(x, pass.precision);
  const Tensor out = Empty({in.size(0), width}, pass.precision);
  cpu::Attend(shape, Data(in), Data(out));
  return WithGradient(out, {in}, [=](const Tensor& gradient) {
    const Tensor in_gradient = EmptyLike(in);
    cpu::AttendBackward(shape, Data(in), Data(gradient), Data(in_gradient));
    return Tensors{in_gradient};
  });
}

bool DropsOut(Pass& pass) {
  return pass.training && std::ranges::max(pass.Values("dropout", 0)) > 0;
}

Tensor Dropout(const Tensor& x, Pass& pass) {
  if (!DropsOut(pass)) return x;
  const std::vector<double>& shares = pass.Values("dropout", 0);
  if (!pass.own_kernels) {
    if (pass.members() == 1) return at::dropout(x, shares[0], true);
    Tensors parts = x.chunk(pass.members());
    for (size_t m = 0; m < parts.size(); ++m) parts[m] = at::dropout(parts[m], shares[m], true);
    return at::cat(parts);
  }
  const auto mask = [shares, seeds = pass.seeds, draw = pass.draws++](const Tensor& in) {
    Tensor out = EmptyLike(in);
    const int64_t size = in.numel() / std::ssize(shares);
    for (int64_t m = 0; m < std::ssize(shares); ++m) {
      GetKernels().dropout(Data(in) + m * size, shares[m], StreamSeed(seeds[m], draw),
                           Data(out) + m * size, size);
    }
    return out;
  };
  const Tensor in = As(x, x.scalar_type() == at::kBFloat16 ? at::kBFloat16 : at::kFloat);
  return WithGradient(mask(in), {in},
                      [=](const Tensor& gradient) { return Tensors{mask(gradient)}; });
}

Tensor CrossEntropy(const Tensor& logits, const Tensor& targets, Pass& pass) {
  const Tensor in = As(logits, at::kFloat);
  const std::vector<double> smoothing = Smoothing(pass);
  if (!pass.own_kernels) {
    Tensors losses = in.chunk(pass.members());
    const Tensors wanted = targets.chunk(pass.members());
    for (size_t m = 0; m < losses.size(); ++m) {
      losses[m] = at::cross_entropy_loss(losses[m], wanted[m], {}, at::Reduction::Mean,
                                         /*ignore_index=*/-100, smoothing[m]);
    }
    return at::stack(losses);
  }
  const Classification result(in, As(targets, at::kLong), smoothing);
  return WithGradient(result.loss, {in}, [sums = result.gradient](const Tensor& gradient) {
    const int64_t rows = sums.size(0) / gradient.numel();
    const int64_t size = rows * sums.size(1);
    for (int64_t m = 0; m < gradient.numel(); ++m) {
      const cpu::Elements part = Data(sums) + m * size;
      GetKernels().scale(part, Floats(gradient)[m] / rows, part, size);
    }
    return Tensors{sums};
  });
}

NamedTensors ScoreClasses(const Tensor& logits, const Tensor& targets, Pass& pass) {
  Tensor loss;
  Tensor accuracy;
  if (pass.own_kernels) {
    const Classification result(As(logits, at::kFloat), As(targets, at::kLong), Smoothing(pass));
    loss = result.loss;
    accuracy = result.accuracy;
  } else {
    loss = CrossEntropy(logits, targets, pass);
    accuracy = logits.argmax(1).eq(targets).view({pass.members(), -1}).mean(1, false, at::kFloat);
  }
  // A diverged model has no accuracy, although it would still pick a class.
  return {{"val_loss", loss}, {"val_accuracy", loss.where(loss.isnan(), accuracy)}};
}

}  // namespace lineal::trainer
