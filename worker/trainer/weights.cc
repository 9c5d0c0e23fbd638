#include "worker/trainer/weights.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {
namespace {

// Each weight starts on a cache line, also in bf16.
constexpr int64_t kAlignment = 32;

}  // namespace

Weights::Weights(const NamedTensors& parameters, const NamedTensors& buffers, int64_t members,
                 at::Device device, bool rounded) {
  std::vector<at::Tensor> placed;
  int64_t size = 0;
  const auto place = [&](const std::string& name, const at::Tensor& tensor) {
    const auto same = [&](const at::Tensor& other) { return other.is_same(tensor); };
    if (const auto earlier = std::ranges::find_if(placed, same); earlier != placed.end()) {
      Slot slot = slots_[earlier - placed.begin()];
      slots_.push_back({name, slot.sizes, slot.strides, slot.offset, true});
    } else {
      at::Tensor one = members == 1 ? tensor : tensor[0];
      if (!one.is_non_overlapping_and_dense()) one = one.contiguous();
      slots_.push_back({name, one.sizes().vec(), one.strides().vec(), size});
      size += (one.numel() + kAlignment - 1) / kAlignment * kAlignment;
    }
    placed.push_back(tensor);
  };
  const at::NoGradGuard no_graph;
  for (const auto& [name, tensor] : parameters) {
    if (!tensor.defined()) continue;
    if (tensor.requires_grad() && tensor.scalar_type() != at::kFloat) {
      throw InvalidJob("the weight " + name + " must be fp32; `precision` lowers the products");
    }
    tensor.requires_grad() ? place(name, tensor) : others_.push_back({name, tensor});
  }
  if (size == 0) throw InvalidJob("the model has registered no weight to train");
  trained_size_ = size;
  for (const auto& [name, tensor] : buffers) {
    if (!tensor.defined()) continue;
    tensor.scalar_type() == at::kFloat ? place(name, tensor) : others_.push_back({name, tensor});
  }

  values_ = at::zeros({members, size}, at::device(device));
  gradients_ = at::zeros({members, size}, at::device(device));
  if (rounded) rounded_ = at::zeros({members, size}, at::kBFloat16);
  for (size_t i = 0; i < slots_.size(); ++i) {
    const auto view = [&](const at::Tensor& flat) { return View(flat.squeeze(0), slots_[i]); };
    placed[i].set_data(view(values_).copy_(placed[i]));
    if (placed[i].requires_grad()) placed[i].mutable_grad() = view(gradients_).detach();
  }
  for (const auto& [name, tensor] : others_) tensor.set_data(tensor.to(device));
}

at::Tensor Weights::View(const at::Tensor& flat, const Slot& slot) {
  std::vector<int64_t> sizes = slot.sizes;
  std::vector<int64_t> strides = slot.strides;
  if (flat.dim() == 2) {
    sizes.insert(sizes.begin(), flat.size(0));
    strides.insert(strides.begin(), flat.stride(0));
  }
  return flat.as_strided(sizes, strides, flat.storage_offset() + slot.offset);
}

cpu::Elements Weights::rounded() const {
  return {rounded_.defined() ? rounded_.data_ptr() : nullptr, true};
}

void Weights::Round() const {
  if (!rounded()) return;
  cpu::GetKernels().scale(cpu::Elements(values_.data_ptr<float>()), 1, rounded(), values_.numel());
}

cpu::Elements Weights::Rounded(const at::Tensor& weight) const {
  return rounded() ? rounded() + weight.storage_offset() : cpu::Elements(weight.data_ptr<float>());
}

NamedTensors Weights::Trained(const at::Tensor& row) const {
  NamedTensors tensors;
  for (const Slot& slot : slots_) {
    if (slot.offset < trained_size_ && !slot.repeated)
      tensors.emplace_back(slot.name, View(row, slot));
  }
  return tensors;
}

NamedTensors Weights::State(int64_t member) const {
  NamedTensors tensors = others_;
  const at::Tensor row = values_[member];
  for (const Slot& slot : slots_) tensors.emplace_back(slot.name, View(row, slot));
  return tensors;
}

}  // namespace lineal::trainer
