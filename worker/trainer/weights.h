#ifndef LINEAL_WORKER_TRAINER_WEIGHTS_H_
#define LINEAL_WORKER_TRAINER_WEIGHTS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "worker/trainer/cpu/elements.h"
#include "worker/trainer/layers.h"

namespace lineal::trainer {

// A model's state in flat fp32 storage, one row for each member, so that an update is one call.
// A row holds the trained weights, and then the fp32 buffers.
class Weights {
 public:
  // Makes the model's tensors, and their gradients, views of the storage. With `rounded` it also
  // keeps the weights in bf16, for the CPU kernels.
  Weights(const NamedTensors& parameters, const NamedTensors& buffers, int64_t members,
          at::Device device, bool rounded);

  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  int64_t trained_size() const { return trained_size_; }

  // Null without `rounded`. Call Round() after changing values() by other means than an update.
  cpu::Elements rounded() const;
  void Round() const;
  // Where a trained weight lies in the precision of the products.
  cpu::Elements Rounded(const at::Tensor& weight) const;

  // Views, by the weights' names, of a row that is laid out like those of values().
  NamedTensors Trained(const at::Tensor& row) const;
  // With the buffers and the frozen weights, and every name of a shared weight.
  NamedTensors State(int64_t member) const;

 private:
  struct Slot {
    std::string name;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    int64_t offset;
    bool repeated = false;
  };

  static at::Tensor View(const at::Tensor& flat, const Slot& slot);

  std::vector<Slot> slots_;
  NamedTensors others_;
  int64_t trained_size_ = 0;
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor rounded_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_WEIGHTS_H_
