#include "worker/trainer/optimizer.h"

#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cmath>

#include "worker/trainer/cpu/kernels.h"

namespace lineal::trainer {
namespace {

constexpr double kAdamEpsilon = 1e-8;
// As in torch.nn.utils.clip_grad_norm_.
constexpr double kClipEpsilon = 1e-6;

float* Row(const at::Tensor& flat, int64_t member) {
  return flat.defined() ? flat.data_ptr<float>() + member * flat.stride(0) : nullptr;
}

}  // namespace

UpdateRule::UpdateRule(const Segment& segment)
    : total_steps(segment.total_steps),
      learning_rate(segment.params.Number("learning_rate", 1e-3)),
      warmup_steps(segment.params.Number("warmup_steps", 0)),
      weight_decay(segment.params.Number("weight_decay", 0.01)),
      beta1(segment.params.Number("beta1", 0.9)),
      beta2(segment.params.Number("beta2", 0.999)),
      max_grad_norm(segment.params.Number("max_grad_norm", 0)) {}

double UpdateRule::Rate(int64_t step) const {
  return learning_rate * std::min(1.0, step / std::max(1.0, warmup_steps)) *
         (total_steps - step + 1) / total_steps;
}

Optimizer::Optimizer(const Weights& weights, bool own_kernels)
    : weights_(weights),
      own_kernels_(own_kernels),
      first_moments_(at::zeros_like(weights.values())),
      second_moments_(at::zeros_like(weights.values())) {}

at::Tensor Optimizer::Norms() const {
  const at::Tensor& gradients = weights_.gradients();
  if (!own_kernels_) return gradients.norm(2, {1});
  at::Tensor norms = at::empty({gradients.size(0)});
  for (int64_t m = 0; m < norms.numel(); ++m) {
    *Row(norms, m) =
        std::sqrt(cpu::GetKernels().sum_of_squares(Row(gradients, m), weights_.trained_size()));
  }
  return norms;
}

void Optimizer::Update(const UpdateRule& rule, const Step& step, const at::Tensor& norms) {
  int64_t averaged = 0;
  if (step.number == 0) {
    weights_.gradients()[step.member].zero_();
  } else if (own_kernels_) {
    UpdateOnCpu(rule, step, *Row(norms, step.member) / step.loss_scale);
    averaged = weights_.trained_size();
  } else {
    UpdateOnDevice(rule, step, norms[step.member]);
  }
  if (average_.defined() && averaged < average_.size(1)) {
    const auto rest = [&](const at::Tensor& flat) { return flat[step.member].slice(0, averaged); };
    rest(average_).lerp_(rest(weights_.values()), step.average_share);
  }
}

void Optimizer::UpdateOnCpu(const UpdateRule& rule, const Step& step, double norm) {
  const int64_t m = step.member;
  const double clip =
      rule.max_grad_norm > 0 ? std::min(rule.max_grad_norm / (norm + kClipEpsilon), 1.0) : 1;
  cpu::GetKernels().adamw({.size = weights_.trained_size(),
                           .weights = Row(weights_.values(), m),
                           .gradients = Row(weights_.gradients(), m),
                           .first_moments = Row(first_moments_, m),
                           .second_moments = Row(second_moments_, m),
                           .rounded = weights_.rounded() + m * weights_.values().stride(0),
                           .average = Row(average_, m),
                           .average_share = static_cast<float>(step.average_share),
                           .gradient_factor = static_cast<float>(clip / step.loss_scale),
                           .rate = step.rate,
                           .weight_decay = rule.weight_decay,
                           .beta1 = rule.beta1,
                           .beta2 = rule.beta2,
                           .epsilon = kAdamEpsilon,
                           .number = step.number});
}

void Optimizer::UpdateOnDevice(const UpdateRule& rule, const Step& step, const at::Tensor& norm) {
  const auto row = [&](const at::Tensor& flat) {
    return flat[step.member].slice(0, 0, weights_.trained_size());
  };
  const at::Tensor divisor = rule.max_grad_norm > 0 ? norm.add(kClipEpsilon * step.loss_scale)
                                                          .div_(rule.max_grad_norm)
                                                          .clamp_min_(step.loss_scale)
                                                    : at::full({}, step.loss_scale, norm.options());
  const at::Tensor gradients = row(weights_.gradients());
  at::_fused_adamw_(row(weights_.values()), gradients, row(first_moments_), row(second_moments_),
                    {}, at::full({}, step.number, norm.options()), step.rate, rule.beta1,
                    rule.beta2, rule.weight_decay, kAdamEpsilon, /*amsgrad=*/false,
                    /*maximize=*/false, divisor);
  gradients.zero_();
}

void Optimizer::KeepAverage(bool keep) {
  average_.reset();
  if (keep) average_ = at::zeros_like(weights_.values());
}

NamedTensors Optimizer::State(int64_t member) const {
  NamedTensors state;
  for (const auto& [kind, flat] :
       {std::pair("exp_avg/", first_moments_), {"exp_avg_sq/", second_moments_}}) {
    for (const auto& [name, view] : weights_.Trained(flat[member]))
      state.emplace_back(kind + name, view);
  }
  return state;
}

}  // namespace lineal::trainer
