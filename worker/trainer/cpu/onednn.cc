#include "worker/trainer/cpu/onednn.h"

#include <array>
#include <cstring>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <utility>

#include "worker/trainer/cpu/tiles.h"

namespace lineal::trainer::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

Type TypeOf(Elements elements) { return elements.bf16 ? Type::bf16 : Type::f32; }

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// A primitive, with the reorders between our layouts and those that it has chosen.
class Operation {
 public:
  // The last of `ours` is the result.
  Operation(const dnnl::primitive_desc_base& description,
            const std::vector<std::pair<int, Layout>>& ours)
      : primitive_(description.get()) {
    for (const auto& [id, layout] : ours) {
      Argument& argument = arguments_.emplace_back(dnnl::memory(layout, Engine(), nullptr));
      const Layout chosen = description.query_md(dnnl::query::exec_arg_md, id);
      argument.chosen = chosen == layout ? argument.ours : dnnl::memory(chosen, Engine());
      by_id_[id] = argument.chosen;
      if (chosen == layout) continue;
      argument.reorder = id == ours.back().first ? dnnl::reorder(argument.chosen, argument.ours)
                                                 : dnnl::reorder(argument.ours, argument.chosen);
    }
  }

  // In the order of the constructor's layouts.
  void Run(std::initializer_list<const void*> data) {
    static dnnl::stream stream(Engine());
    Argument& result = arguments_.back();
    const auto* next = data.begin();
    for (Argument& argument : arguments_) {
      argument.ours.set_data_handle(const_cast<void*>(*next++));
      if (argument.reorder && &argument != &result) {
        argument.reorder.execute(stream, argument.ours, argument.chosen);
      }
    }
    primitive_.execute(stream, by_id_);
    if (result.reorder) result.reorder.execute(stream, result.chosen, result.ours);
    stream.wait();
  }

 private:
  struct Argument {
    explicit Argument(dnnl::memory memory) : ours(std::move(memory)) {}
    dnnl::memory ours;
    dnnl::memory chosen;
    dnnl::reorder reorder;
  };

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  std::unordered_map<int, dnnl::memory> by_id_;
};

// Each place that calls this has a cache of its own.
template <typename Key, typename Make>
Operation& Cached(const Key& key, const Make& make) {
  constexpr size_t kMaxOperations = 256;  // A search over sizes meets ever new ones.
  static std::map<Key, Operation> operations;
  if (const auto found = operations.find(key); found != operations.end()) return found->second;
  if (operations.size() >= kMaxOperations) operations.clear();
  return operations.emplace(key, make()).first->second;
}

struct ConvolutionLayouts {
  ConvolutionLayouts(const ConvolutionShape& s, Type type)
      : in({s.batch, s.inputs, s.height, s.width}, type, Tag::nhwc),
        out({s.batch, s.outputs, s.Reduced(s.height), s.Reduced(s.width)}, type, Tag::nhwc),
        strides(2, s.stride),
        padding(2, s.size / 2),
        weight_sizes{s.outputs, s.inputs, s.size, s.size} {}

  Layout Weights(Type type, Tag tag) const { return {weight_sizes, type, tag}; }

  dnnl::convolution_forward::primitive_desc Forward() const {
    return {Engine(),
            dnnl::prop_kind::forward_training,
            dnnl::algorithm::convolution_direct,
            in,
            Weights(in.get_data_type(), Tag::any),
            out,
            strides,
            padding,
            padding};
  }

  Layout in;
  Layout out;
  dnnl::memory::dims strides;
  dnnl::memory::dims padding;
  dnnl::memory::dims weight_sizes;
};

}  // namespace

bool PrefersOneDnn(bool bf16, int threads) {
  if (threads == 1 && GetTiles().lanes == 16 && (!bf16 || GetTiles().bf16)) return false;
  constexpr auto kNeeded = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const auto kPresent = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  return !bf16 || (kPresent & kNeeded) == kNeeded;
}

void OneDnnProduct(const Product& p) {
  const bool adds = p.addend != nullptr;
  if (adds && static_cast<const void*>(p.addend) != p.out.first.data) {
    std::memcpy(p.out.first.data, p.addend, p.rows * p.columns * sizeof(float));
  }
  const std::array<int64_t, 12> key = {p.rows,
                                       p.columns,
                                       p.depth,
                                       p.a.row_stride,
                                       p.a.column_stride,
                                       p.b.row_stride,
                                       p.b.column_stride,
                                       p.a.first.bf16,
                                       p.out.first.bf16,
                                       p.bias != nullptr,
                                       adds,
                                       p.relu};
  Operation& operation = Cached(key, [&] {
    const auto describe = [](const Matrix& matrix, int64_t rows, int64_t columns) {
      return Layout({rows, columns}, TypeOf(matrix.first),
                    {matrix.row_stride, matrix.column_stride});
    };
    const Layout a = describe(p.a, p.rows, p.depth);
    const Layout b = describe(p.b, p.depth, p.columns);
    const Layout out = describe(p.out, p.rows, p.columns);
    const Layout bias = p.bias == nullptr ? Layout() : Layout({1, p.columns}, Type::f32, Tag::ab);
    dnnl::post_ops steps;
    if (adds) steps.append_sum();
    if (p.relu) steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(steps);
    return Operation(
        dnnl::matmul::primitive_desc(Engine(), a, b, bias, out, attributes),
        {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, out}});
  });
  operation.Run({p.a.first.data, p.b.first.data, p.bias, p.out.first.data});
}

void OneDnnConvolve(const ConvolutionShape& shape, Elements in, Elements weights, Elements out) {
  Cached(std::pair(shape, in.bf16), [&] {
    const ConvolutionLayouts l(shape, TypeOf(in));
    return Operation(l.Forward(), {{DNNL_ARG_SRC, l.in},
                                   {DNNL_ARG_WEIGHTS, l.Weights(TypeOf(in), Tag::hwio)},
                                   {DNNL_ARG_DST, l.out}});
  }).Run({in.data, weights.data, out.data});
}

void OneDnnConvolveBackward(const ConvolutionShape& shape, Elements in, Elements weights,
                            Elements out_gradient, Elements in_gradient, float* weight_gradient) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  Cached(std::pair(shape, in.bf16), [&] {
    const ConvolutionLayouts l(shape, TypeOf(in));
    return Operation(dnnl::convolution_backward_weights::primitive_desc(
                         Engine(), kDirect, l.in, l.Weights(Type::f32, Tag::any), l.out, l.strides,
                         l.padding, l.padding, l.Forward()),
                     {{DNNL_ARG_SRC, l.in},
                      {DNNL_ARG_DIFF_DST, l.out},
                      {DNNL_ARG_DIFF_WEIGHTS, l.Weights(Type::f32, Tag::hwio)}});
  }).Run({in.data, out_gradient.data, weight_gradient});
  if (!in_gradient) return;
  Cached(std::pair(shape, in.bf16), [&] {
    const ConvolutionLayouts l(shape, TypeOf(in));
    return Operation(dnnl::convolution_backward_data::primitive_desc(
                         Engine(), kDirect, l.in, l.Weights(TypeOf(in), Tag::any), l.out, l.strides,
                         l.padding, l.padding, l.Forward()),
                     {{DNNL_ARG_DIFF_DST, l.out},
                      {DNNL_ARG_WEIGHTS, l.Weights(TypeOf(in), Tag::hwio)},
                      {DNNL_ARG_DIFF_SRC, l.in}});
  }).Run({out_gradient.data, weights.data, in_gradient.data});
}

}  // namespace lineal::trainer::cpu
