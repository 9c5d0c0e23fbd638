#ifndef LINEAL_WORKER_TRAINER_MODEL_H_
#define LINEAL_WORKER_TRAINER_MODEL_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>

#include "worker/trainer/layers.h"
#include "worker/trainer/pass.h"
#include "worker/trainer/task.h"

namespace lineal::trainer {

// A module with a loss. Its registered parameters and buffers are its whole state. They are moved
// into flat storage after construction, so keep the tensors and never pointers to their data.
class Model : public torch::nn::Module, public LayerOwner {
 public:
  // The mean over the batch's examples: one number for each member.
  virtual at::Tensor Loss(const Batch& batch, Pass& pass) = 0;

  // Means like the loss, by the metric's name. It runs in inference mode.
  virtual NamedTensors Evaluate(const Batch& batch, Pass& pass) {
    return {{"val_loss", Loss(batch, pass)}};
  }

  at::Tensor Add(const std::string& path, const at::Tensor& value, bool trained) final {
    torch::nn::Module* owner = this;
    std::string rest = path;
    for (size_t dot = 0; (dot = rest.find('.')) != std::string::npos; rest.erase(0, dot + 1)) {
      const std::string name = rest.substr(0, dot);
      if (!owner->named_children().contains(name)) {
        owner->register_module(name, std::make_shared<torch::nn::Module>());
      }
      owner = owner->named_children()[name].get();
    }
    return trained ? owner->register_parameter(rest, value) : owner->register_buffer(rest, value);
  }
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_MODEL_H_
