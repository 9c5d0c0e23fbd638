#ifndef LINEAL_WORKER_TRAINER_BATCHES_H_
#define LINEAL_WORKER_TRAINER_BATCHES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "worker/trainer/dataset.h"

namespace lineal::trainer {

struct Batch {
  // [examples, inputs].
  at::Tensor inputs;
  // [examples, 1]: class indexes in int64, or values in fp32.
  at::Tensor targets;
};

// Where a lineage is in its data. An epoch's order follows from the seed and the epoch.
struct DataPosition {
  int64_t epoch = 0;
  int64_t offset = 0;
};

// Different streams of one seed, which is below 2^31, get unrelated random numbers.
uint32_t StreamSeed(int64_t seed, int64_t stream);

// Examples, held on the device.
class Batches {
 public:
  // `examples` must outlive this.
  Batches(const Examples& examples, bool regression, at::Device device);

  int64_t size() const { return all_.targets.size(0); }
  const at::Tensor& targets() const { return all_.targets; }

  // The type of the batches' inputs. It must be set before the first.
  void SetPrecision(at::ScalarType precision);

  // Both return fewer than `count` examples at the end of the data.
  Batch InOrder(int64_t first, int64_t count) const;
  Batch Shuffled(int64_t seed, DataPosition& position, int64_t count);

 private:
  at::Tensor source_;
  Batch all_;
  at::Tensor order_;
  uint32_t order_seed_ = 0;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_BATCHES_H_
