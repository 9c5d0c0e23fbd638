#ifndef LINEAL_WORKER_TRAINER_DEVICE_H_
#define LINEAL_WORKER_TRAINER_DEVICE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "worker/trainer/job.h"
#include "worker/trainer/task.h"

namespace lineal::trainer {

// Where and how a job computes. Nothing here looks at a timing, so that like hardware always gives
// the same results.
class Device {
 public:
  Device(const Job& job, const Task& task);

  at::Device get() const { return device_; }
  at::ScalarType precision() const { return precision_; }
  std::string PrecisionName() const;
  // Whether updates, and in fp32 and bf16 also layers, run the kernels of cpu/.
  bool own_kernels() const { return own_kernels_; }

  void Seed(uint32_t seed) const;
  // To a GPU it copies through pinned memory, on a stream of its own, without waiting.
  Batch Upload(Batch batch) const;
  // Resident memory; on a GPU, the most that was allocated there.
  double MemoryBytes() const;

 private:
  at::Device device_ = at::kCPU;
  at::ScalarType precision_ = at::kFloat;
  bool own_kernels_ = false;
  std::optional<c10::Stream> upload_stream_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DEVICE_H_
