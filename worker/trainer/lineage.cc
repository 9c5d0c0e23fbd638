#include "worker/trainer/lineage.h"

#include <ATen/Context.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include <string>
#include <utility>
#include <vector>

#include "worker/trainer/checkpoint_files.h"

namespace lineal::trainer {
namespace {

namespace fs = std::filesystem;

constexpr char kWeightsFile[] = "model.safetensors";
constexpr char kStateFile[] = "training_state.safetensors";
constexpr double kAdamEpsilon = 1e-8;

NamedArray AsArray(const std::string& name, const at::Tensor& host) {
  return {name, host.sizes().vec(), {host.data_ptr<float>(), static_cast<size_t>(host.numel())}};
}

void Save(const fs::path& path, NamedTensors tensors, const Metadata& metadata) {
  std::vector<NamedArray> arrays;
  for (auto& [name, tensor] : tensors) {
    tensor = tensor.contiguous().cpu();
    arrays.push_back(AsArray(name, tensor));
  }
  WriteSafetensors(path, arrays, metadata);
}

Metadata Load(const fs::path& path, const NamedTensors& tensors) {
  std::vector<at::Tensor> host;
  std::vector<NamedArray> arrays;
  for (const auto& [name, tensor] : tensors) {
    arrays.push_back(AsArray(name, host.emplace_back(at::empty(tensor.sizes()))));
  }
  Metadata metadata = ReadSafetensors(path, arrays);
  for (size_t i = 0; i < host.size(); ++i) tensors[i].second.copy_(host[i]);
  return metadata;
}

}  // namespace

Lineage::Lineage(Mlp model, const Segment& segment)
    : model_(std::move(model)),
      first_moments_(at::zeros_like(model_.parameters())),
      second_moments_(at::zeros_like(model_.parameters())) {
  if (segment.checkpoint.empty()) {
    seed_ = segment.seed;
    model_.Initialize(StreamSeed(seed_, step_));
    return;
  }
  Load(segment.checkpoint / kWeightsFile, model_.Name(model_.parameters()));
  const Metadata state = Load(segment.checkpoint / kStateFile, Moments());
  seed_ = std::stoll(state.at("seed"));
  step_ = std::stoll(state.at("step"));
  position_ = {std::stoll(state.at("epoch")), std::stoll(state.at("offset"))};
}

at::Tensor Lineage::Step(Batches& training, const Hyperparameters& params, double rate) {
  ++step_;
  const at::Tensor& parameters = model_.parameters();
  at::Generator generator = at::globalContext().defaultGenerator(parameters.device());
  generator.set_current_seed(StreamSeed(seed_, step_));
  at::Tensor loss = model_.Backward(training.Shuffled(seed_, position_, params.batch_size), params);
  at::_fused_adamw_(parameters, model_.gradients(), first_moments_, second_moments_, {},
                    at::scalar_tensor(step_, parameters.options()), rate, params.beta1,
                    params.beta2, params.weight_decay, kAdamEpsilon, /*amsgrad=*/false,
                    /*maximize=*/false);
  return loss;
}

void Lineage::SaveWeights(const fs::path& folder) const {
  Save(folder / kWeightsFile, model_.Name(model_.parameters()), {{"format", "pt"}});
}

void Lineage::SaveTrainingState(const fs::path& folder) const {
  Save(folder / kStateFile, Moments(),
       {{"seed", std::to_string(seed_)},
        {"step", std::to_string(step_)},
        {"epoch", std::to_string(position_.epoch)},
        {"offset", std::to_string(position_.offset)}});
}

NamedTensors Lineage::Moments() const {
  return {{"exp_avg", first_moments_}, {"exp_avg_sq", second_moments_}};
}

}  // namespace lineal::trainer
