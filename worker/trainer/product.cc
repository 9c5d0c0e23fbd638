#include "worker/trainer/product.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/cpu/Utils.h>
#include <ATen/ops/mm.h>

#include <array>
#include <map>

#include "worker/trainer/sparse_product.h"

#ifdef LINEAL_ONEDNN
#include <oneapi/dnnl/dnnl.hpp>
#endif

namespace lineal::trainer {
namespace {

MatrixView View(const at::Tensor& matrix) {
  return {matrix.data_ptr<float>(), matrix.size(0), matrix.size(1), matrix.stride(0),
          matrix.stride(1)};
}

bool SkipZeros(const at::Tensor& a, const at::Tensor& b, const at::Tensor& out) {
  // Wider vectors or more threads make the dense product the faster one.
  static const bool kOneAvx2Core = at::get_cpu_capability() == "AVX2" && at::get_num_threads() == 1;
  return kOneAvx2Core && a.is_cpu() && a.scalar_type() == at::kFloat &&
         SparseProduct(View(a), View(b), View(out));
}

#ifdef LINEAL_ONEDNN
// LibTorch's own calls to oneDNN describe the product anew each time, which takes as long as a
// small one, and cannot fuse the epilogue.
class Kernel {
 public:
  Kernel(const at::Tensor& a, const at::Tensor& b, const at::Tensor& out, const Epilogue& epilogue)
      : arguments_{{DNNL_ARG_SRC, Describe(a)},
                   {DNNL_ARG_WEIGHTS, Describe(b)},
                   {DNNL_ARG_DST, Describe(out)}} {
    dnnl::memory::desc bias;
    if (epilogue.bias.defined()) {
      bias = (arguments_[DNNL_ARG_BIAS] = Describe(epilogue.bias.unsqueeze(0))).get_desc();
    }
    dnnl::post_ops steps;
    if (epilogue.relu) steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(steps);
    const auto of = [&](int argument) { return arguments_.at(argument).get_desc(); };
    product_ = dnnl::matmul({Stream().get_engine(), of(DNNL_ARG_SRC), of(DNNL_ARG_WEIGHTS), bias,
                             of(DNNL_ARG_DST), attributes});
  }

  void Run(const at::Tensor& a, const at::Tensor& b, const at::Tensor& out,
           const at::Tensor& bias) {
    arguments_.at(DNNL_ARG_SRC).set_data_handle(a.data_ptr());
    arguments_.at(DNNL_ARG_WEIGHTS).set_data_handle(b.data_ptr());
    arguments_.at(DNNL_ARG_DST).set_data_handle(out.data_ptr());
    if (bias.defined()) arguments_.at(DNNL_ARG_BIAS).set_data_handle(bias.data_ptr());
    product_.execute(Stream(), arguments_);
    Stream().wait();
  }

 private:
  static dnnl::stream& Stream() {
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    static dnnl::stream stream(engine);
    return stream;
  }

  static dnnl::memory Describe(const at::Tensor& matrix) {
    using Type = dnnl::memory::data_type;
    const Type type = matrix.scalar_type() == at::kFloat ? Type::f32 : Type::bf16;
    return {{matrix.sizes().vec(), type, matrix.strides().vec()}, Stream().get_engine(), nullptr};
  }

  std::unordered_map<int, dnnl::memory> arguments_;
  dnnl::matmul product_;
};

bool RunKernel(const at::Tensor& a, const at::Tensor& b, const at::Tensor& out,
               const Epilogue& epilogue) {
  constexpr size_t kMaxKernels = 256;  // A search over sizes meets ever new ones.
  static const bool kHasBf16 = at::cpu::is_avx512_bf16_supported();
  if (!a.is_cpu() || (a.scalar_type() != at::kFloat && !kHasBf16)) return false;
  static std::map<std::array<int64_t, 11>, Kernel> kernels;
  if (kernels.size() > kMaxKernels) kernels.clear();
  const std::array<int64_t, 11> key = {
      a.size(0),    a.size(1),   b.size(1),        a.stride(0),        a.stride(1),
      b.stride(0),  b.stride(1), a.element_size(), out.element_size(), epilogue.bias.defined(),
      epilogue.relu};
  kernels.try_emplace(key, a, b, out, epilogue).first->second.Run(a, b, out, epilogue.bias);
  return true;
}
#else
bool RunKernel(const at::Tensor&, const at::Tensor&, const at::Tensor&, const Epilogue&) {
  return false;
}
#endif

}  // namespace

at::Tensor Multiply(const at::Tensor& a, const at::Tensor& b, at::Tensor out,
                    const Epilogue& epilogue) {
  if (!SkipZeros(a, b, out)) {
    if (RunKernel(a, b, out, epilogue)) return out;
    out.scalar_type() == a.scalar_type() ? at::mm_out(out, a, b) : out.copy_(at::mm(a, b));
  }
  if (epilogue.bias.defined()) out.add_(epilogue.bias);
  return epilogue.relu ? out.relu_() : out;
}

}  // namespace lineal::trainer
