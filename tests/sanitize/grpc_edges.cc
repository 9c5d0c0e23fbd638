// Tells ThreadSanitizer that starting an operation of gRPC's callback API comes before its
// callback. The prebuilt gRPC orders them without a lock.
#include <dlfcn.h>

#include "grpcpp/support/callback_common.h"

extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);
}

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static const auto original =
      reinterpret_cast<decltype(&grpc_call_start_batch)>(dlsym(RTLD_NEXT, __func__));
  __tsan_release(tag);
  return original(call, ops, nops, tag, reserved);
}

// The linker takes this for the header's inline CallbackWithSuccessTag::StaticRun.
void RunCallback(grpc_completion_queue_functor* tag, int ok) asm(
    "_ZN4grpc8internal22CallbackWithSuccessTag9StaticRunEP29grpc_completion_queue_functori");

void RunCallback(grpc_completion_queue_functor* tag, int ok) {
  __tsan_acquire(tag);
  static_cast<grpc::internal::CallbackWithSuccessTag*>(tag)->Run(ok != 0);
}
