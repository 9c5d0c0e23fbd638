#include "worker/trainer/cpu/attention.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cmath>

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/cpu/tiled_product.h"

namespace lineal::trainer::cpu {
namespace {

constexpr int64_t kBlockQueries = 64;

// Some queries of one head, and the keys that they see.
struct Block {
  int64_t first;
  int64_t queries;
  int64_t keys;
  // Of the head's first element, in the input and in the output.
  int64_t in_offset;
  int64_t out_offset;
};

class Attention {
 public:
  Attention(const AttentionShape& shape, Elements in)
      : shape_(shape),
        width_(shape.heads * shape.head_width),
        factor_(1 / std::sqrt(static_cast<float>(shape.head_width))),
        in_(in),
        scores_(kBlockQueries * shape.length),
        probabilities_(scores_.size()),
        sums_(2 * shape.length * shape.head_width) {}

  // A head's last block comes first: it sees all keys, so it starts the sums of their gradients.
  template <typename Visit>
  void ForBlocks(const Visit& visit) const {
    for (int64_t example = 0; example < shape_.batch; ++example) {
      const int64_t offset = example * shape_.length * width_;
      for (int64_t column = 0; column < width_; column += shape_.head_width) {
        for (int64_t keys = shape_.length; keys > 0; keys -= kBlockQueries) {
          const int64_t queries = std::min(keys, kBlockQueries);
          visit(Block{keys - queries, queries, keys, 3 * offset + column, offset + column});
        }
      }
    }
  }

  void Forward(const Block& block, Elements out) {
    TiledProduct({block.queries, shape_.head_width, block.keys, Weigh(block),
                  Part(in_, block, kValues), Output(out, block)});
  }

  void Backward(const Block& block, Elements out_gradient, Elements in_gradient) {
    const Matrix weights = Weigh(block);
    const Matrix gradient = Output(out_gradient, block);
    AddUp(block, weights, gradient, kValues, in_gradient);
    Compare(block, gradient, kValues);
    GetKernels().softmax_backward(weights.first, scores_.data(), factor_, weights.first,
                                  block.queries, block.keys);
    TiledProduct({block.queries, shape_.head_width, block.keys, weights, Part(in_, block, kKeys),
                  Part(in_gradient, block, kQueries)});
    AddUp(block, weights, Part(in_, block, kQueries), kKeys, in_gradient);
  }

 private:
  enum Role { kQueries, kKeys, kValues };

  Matrix Part(Elements all, const Block& block, Role role) const {
    const int64_t offset = role == kQueries ? 3 * width_ * block.first : role * width_;
    return {all + block.in_offset + offset, 3 * width_};
  }

  Matrix Output(Elements all, const Block& block) const {
    return {all + block.out_offset + block.first * width_, width_};
  }

  void Compare(const Block& block, const Matrix& rows, Role role) {
    TiledProduct({block.queries,
                  block.keys,
                  shape_.head_width,
                  rows,
                  Part(in_, block, role).Transposed(),
                  {Elements(scores_.data()), block.keys}});
  }

  Matrix Weigh(const Block& block) {
    Compare(block, Part(in_, block, kQueries), kKeys);
    const Elements weights(probabilities_.data(), in_.bf16);
    GetKernels().causal_softmax(scores_.data(), factor_, block.first + 1, weights, block.queries,
                                block.keys);
    return {weights, block.keys};
  }

  // Adds the transposed `weights` x `rows` to the gradient of the keys or the values.
  void AddUp(const Block& block, const Matrix& weights, const Matrix& rows, Role role,
             Elements in_gradient) {
    const int64_t columns = shape_.head_width;
    const Matrix result = Part(in_gradient, block, role);
    Product product = {block.keys, columns, block.queries, weights.Transposed(), rows, result};
    if (block.queries == shape_.length) return TiledProduct(product);
    float* const sums = sums_.data() + (role - kKeys) * shape_.length * columns;
    product.out = {Elements(sums), columns};
    if (block.keys < shape_.length) product.addend = sums;
    TiledProduct(product);
    // No earlier query sees these keys.
    for (int64_t key = block.first; key < block.keys; ++key) {
      GetKernels().scale(Elements(sums + key * columns), 1, result.first + key * result.row_stride,
                         columns);
    }
  }

  AttentionShape shape_;
  int64_t width_;
  float factor_;
  Elements in_;
  hwy::AlignedVector<float> scores_;
  hwy::AlignedVector<float> probabilities_;
  hwy::AlignedVector<float> sums_;
};

}  // namespace

void Attend(const AttentionShape& shape, Elements in, Elements out) {
  Attention attention(shape, in);
  attention.ForBlocks([&](const Block& block) { attention.Forward(block, out); });
}

void AttendBackward(const AttentionShape& shape, Elements in, Elements out_gradient,
                    Elements in_gradient) {
  Attention attention(shape, in);
  attention.ForBlocks(
      [&](const Block& block) { attention.Backward(block, out_gradient, in_gradient); });
}

}  // namespace lineal::trainer::cpu
