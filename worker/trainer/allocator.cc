#include "worker/trainer/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <new>

namespace lineal::trainer {
namespace {

// LibTorch's own calls posix_memalign, which looks for a larger hole than a freed tensor of the
// same size leaves, so that the heap fills with holes.
class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    auto* const block = static_cast<uint8_t*>(std::malloc(size + c10::gAlignment));
    if (block == nullptr) throw std::bad_alloc();
    const size_t padding = c10::gAlignment - reinterpret_cast<uintptr_t>(block) % c10::gAlignment;
    uint8_t* const data = block + padding;
    data[-1] = padding;
    return {data, data, Free, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return Free; }

  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

 private:
  static void Free(void* data) {
    auto* const bytes = static_cast<uint8_t*>(data);
    if (bytes != nullptr) std::free(bytes - bytes[-1]);
  }
};

}  // namespace

void TuneAllocation() {
  // Keeps freed tensors' pages, which every step would otherwise fault in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MXFAST, 0);  // Each tensor's allocation would sweep the lists of small blocks.
  static Allocator allocator;
  c10::SetCPUAllocator(&allocator);
}

}  // namespace lineal::trainer
