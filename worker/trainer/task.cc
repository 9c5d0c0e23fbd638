#include "worker/trainer/task.h"

#include <ATen/ops/tensor.h>

#include <utility>

namespace lineal::trainer {

Examples Examples::FromTensors(Batch tensors) {
  const int64_t size = tensors.at(0).size(0);
  for (const at::Tensor& tensor : tensors) {
    if (tensor.size(0) != size)
      throw InvalidJob("the examples' tensors differ in their first size");
  }
  return {size, [tensors = std::move(tensors)](std::span<const int64_t> examples, at::ScalarType) {
            const at::Tensor rows = at::tensor(at::IntArrayRef(examples.data(), examples.size()));
            Batch batch;
            for (const at::Tensor& tensor : tensors) batch.push_back(tensor.index_select(0, rows));
            return batch;
          }};
}

}  // namespace lineal::trainer
