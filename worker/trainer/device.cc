#include "worker/trainer/device.h"

#include <ATen/Context.h>
#include <ATen/cpu/Utils.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>

namespace lineal::trainer {
namespace {

// Only the products of the kernels in cpu/ use several threads, so with more than these,
// LibTorch's operations take over.
constexpr int kMaxThreadsOfOwnKernels = 4;

using Precision = std::pair<std::string_view, at::ScalarType>;
constexpr Precision kPrecisions[] = {
    {"fp32", at::kFloat}, {"bf16", at::kBFloat16}, {"fp16", at::kHalf}};

at::ScalarType ChoosePrecision(bool cuda, const Task& task) {
  const std::string& name = task.options.precision;
  const auto* found = std::ranges::find(kPrecisions, name, &Precision::first);
  if (found != std::end(kPrecisions)) return found->second;
  if (name != "auto")
    throw InvalidJob("the precision \"" + name + "\" is none of auto, fp32, bf16 and fp16");
  if (task.small) return at::kFloat;
  if (!cuda) return at::cpu::is_avx512_bf16_supported() ? at::kBFloat16 : at::kFloat;
  return at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8() ? at::kBFloat16
                                                                             : at::kHalf;
}

double ResidentBytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

Device::Device(const Job& job, const Task& task)
    : own_kernels_(!job.cuda && job.threads <= kMaxThreadsOfOwnKernels) {
  if (job.cuda) {
    if (!at::hasCUDA()) {
      throw InvalidJob("resources.gpus: this trainer's LibTorch has no CUDA, or finds no GPU");
    }
    device_ = {at::kCUDA, 0};
    at::globalContext().lazyInitDevice(at::kCUDA);
    at::globalContext().setAllowTF32CuBLAS(true);
    at::globalContext().setAllowTF32CuDNN(true);
    // A graph cannot be captured on the default stream.
    const c10::impl::VirtualGuardImpl streams(at::kCUDA);
    streams.exchangeStream(streams.getStreamFromGlobalPool(device_));
    upload_stream_ = streams.getStreamFromGlobalPool(device_);
  }
  precision_ = ChoosePrecision(job.cuda, task);
}

std::string Device::PrecisionName() const {
  return std::string(std::ranges::find(kPrecisions, precision_, &Precision::second)->first);
}

void Device::Seed(uint32_t seed) const {
  for (const at::Device device : {at::Device(at::kCPU), device_}) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(seed);
    if (device_.is_cpu()) break;
  }
}

Batch Device::Upload(Batch batch) const {
  if (!upload_stream_) return batch;
  const c10::Stream compute = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(device_);
  const c10::StreamGuard guard(*upload_stream_);
  for (at::Tensor& tensor : batch) {
    tensor = tensor.pin_memory().to(device_, tensor.scalar_type(), /*non_blocking=*/true);
    tensor.record_stream(compute);
  }
  c10::Event uploaded(at::kCUDA);
  uploaded.record(*upload_stream_);
  uploaded.block(compute);
  return batch;
}

double Device::MemoryBytes() const {
  if (device_.is_cpu()) return ResidentBytes();
  const auto statistics = c10::getDeviceAllocator(at::kCUDA)->getDeviceStats(device_.index());
  return static_cast<double>(statistics.allocated_bytes.front().peak);
}

}  // namespace lineal::trainer
