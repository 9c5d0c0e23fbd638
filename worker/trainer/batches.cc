#include "worker/trainer/batches.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/randperm.h>

#include <algorithm>
#include <random>

namespace lineal::trainer {
namespace {

at::Tensor View(const void* data, int64_t rows, size_t size, at::ScalarType type) {
  return at::from_blob(const_cast<void*>(data), {rows, static_cast<int64_t>(size) / rows}, type);
}

}  // namespace

uint32_t StreamSeed(int64_t seed, int64_t stream) {
  uint32_t result = 0;
  std::seed_seq{seed, stream, stream >> 32}.generate(&result, &result + 1);
  return result;
}

Batches::Batches(const Examples& examples, bool regression, at::Device device) {
  const auto rows = static_cast<int64_t>(examples.targets.size());
  source_ = examples.bytes.empty()
                ? View(examples.numbers.data(), rows, examples.numbers.size(), at::kFloat)
                : View(examples.bytes.data(), rows, examples.bytes.size(), at::kByte);
  const at::Tensor targets = View(examples.targets.data(), rows, rows, at::kFloat);
  all_.targets = targets.to(device, regression ? at::kFloat : at::kLong);
}

void Batches::SetPrecision(at::ScalarType precision) {
  if (all_.inputs.defined() && all_.inputs.scalar_type() == precision) return;
  all_.inputs = source_.to(all_.targets.device(), precision);
  if (!source_.is_floating_point()) all_.inputs.mul_(1 / kByteScale);
}

Batch Batches::InOrder(int64_t first, int64_t count) const {
  return {all_.inputs.slice(0, first, first + count), all_.targets.slice(0, first, first + count)};
}

Batch Batches::Shuffled(int64_t seed, DataPosition& position, int64_t count) {
  // Steps take the streams from 0 up.
  const uint32_t order_seed = StreamSeed(seed, -1 - position.epoch);
  if (!order_.defined() || order_seed != order_seed_) {
    order_ = at::randperm(size(), at::detail::createCPUGenerator(order_seed), at::kLong)
                 .to(all_.inputs.device(), at::kLong, /*non_blocking=*/true);
    order_seed_ = order_seed;
  }
  const at::Tensor rows = order_.slice(0, position.offset, position.offset + count);
  position.offset += count;
  if (position.offset >= size()) position = {.epoch = position.epoch + 1};
  return {all_.inputs.index_select(0, rows), all_.targets.index_select(0, rows)};
}

}  // namespace lineal::trainer
