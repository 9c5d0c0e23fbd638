#include "worker/trainer/models.h"

#include <optional>
#include <string>

#include "worker/trainer/model.h"

namespace lineal::trainer {
namespace {

using at::Tensor;

// A model that predicts a class or a value.
class Predictor : public Model {
 public:
  Tensor Loss(const Batch& batch, Pass& pass) final {
    const Tensor outputs = Predict(batch[0], pass);
    if (!batch[1].is_floating_point()) return CrossEntropy(outputs, batch[1], pass);
    return Errors(outputs, batch[1], pass).square().mean(1);
  }

  NamedTensors Evaluate(const Batch& batch, Pass& pass) final {
    const Tensor outputs = Predict(batch[0], pass);
    if (!batch[1].is_floating_point()) return ScoreClasses(outputs, batch[1], pass);
    const Tensor errors = Errors(outputs, batch[1], pass);
    return {{"val_loss", errors.square().mean(1)}, {"val_mae", errors.abs().mean(1)}};
  }

 private:
  // In fp32, with a row for each target.
  virtual Tensor Predict(const Tensor& inputs, Pass& pass) = 0;

  static Tensor Errors(const Tensor& outputs, const Tensor& targets, const Pass& pass) {
    return (outputs.squeeze(1) - targets).view({pass.members(), -1});
  }
};

class Mlp final : public Predictor {
 public:
  Mlp(const std::vector<int64_t>& sizes, int64_t members) {
    for (size_t i = 0; i + 1 < sizes.size(); ++i) {
      // In a torch.nn.Sequential, the ReLUs have the odd numbers.
      layers_.emplace_back(*this, std::to_string(2 * i), sizes[i], sizes[i + 1], members);
    }
  }

 private:
  Tensor Predict(const Tensor& inputs, Pass& pass) override {
    Tensor x = inputs;
    for (size_t i = 0; i + 1 < layers_.size(); ++i) {
      x = Dropout(layers_[i](x, pass, Activation::kRelu), pass);
    }
    return layers_.back().Wide(x, pass);
  }

  std::vector<Linear> layers_;
};

class ResidualBlock {
 public:
  ResidualBlock(LayerOwner& owner, const std::string& name, int64_t inputs, int64_t outputs,
                int64_t stride)
      : first_(owner, name + ".first", inputs, outputs, 3, stride),
        second_(owner, name + ".second", outputs, outputs, 3, 1) {
    if (stride > 1) shortcut_.emplace(owner, name + ".shortcut", inputs, outputs, 1, stride);
  }

  Tensor operator()(const Tensor& x, Pass& pass) const {
    const Tensor residual = shortcut_ ? (*shortcut_)(x, pass, /*relu=*/false) : x;
    return second_(first_(x, pass, /*relu=*/true), pass, /*relu=*/true, residual);
  }

 private:
  ConvNorm first_;
  ConvNorm second_;
  std::optional<ConvNorm> shortcut_;
};

class ConvNet final : public Predictor {
 public:
  explicit ConvNet(const ConvNetShape& shape)
      : stem_(*this, "stem", shape.inputs, shape.channels.front(), 3, 1),
        head_(*this, "head", shape.channels.back(), shape.outputs) {
    int64_t inputs = shape.channels.front();
    for (size_t stage = 0; stage < shape.channels.size(); ++stage) {
      for (int64_t i = 0; i < shape.depth; ++i) {
        blocks_.emplace_back(*this, "blocks." + std::to_string(blocks_.size()), inputs,
                             shape.channels[stage], stage > 0 && i == 0 ? 2 : 1);
        inputs = shape.channels[stage];
      }
    }
  }

 private:
  Tensor Predict(const Tensor& inputs, Pass& pass) override {
    Tensor x = stem_(inputs, pass, /*relu=*/true);
    for (const ResidualBlock& block : blocks_) {
      x = pass.Checkpoint([&block, &pass](const Tensor& in) { return block(in, pass); }, x);
    }
    return head_.Wide(Dropout(MeanOverPixels(x, pass), pass), pass);
  }

  ConvNorm stem_;
  Linear head_;
  std::vector<ResidualBlock> blocks_;
};

class TransformerBlock {
 public:
  TransformerBlock(LayerOwner& owner, const std::string& name, const GptShape& shape)
      : shape_(shape),
        attention_norm_(owner, name + ".attention_norm", shape.width),
        project_(owner, name + ".project", shape.width, 3 * shape.width),
        merge_(owner, name + ".merge", shape.width, shape.width),
        mlp_norm_(owner, name + ".mlp_norm", shape.width),
        expand_(owner, name + ".expand", shape.width, 4 * shape.width),
        contract_(owner, name + ".contract", 4 * shape.width, shape.width) {}

  Tensor operator()(const Tensor& in, Pass& pass) const {
    const Tensor projected = project_(attention_norm_(in, pass), pass);
    const Tensor x =
        AddBranch(in, merge_, CausalAttention(projected, shape_.context, shape_.heads, pass), pass);
    return AddBranch(x, contract_, expand_(mlp_norm_(x, pass), pass, Activation::kGelu), pass);
  }

 private:
  static Tensor AddBranch(const Tensor& x, const Linear& last, const Tensor& branch, Pass& pass) {
    return DropsOut(pass) ? x + Dropout(last.Wide(branch, pass), pass) : last.Wide(branch, pass, x);
  }

  GptShape shape_;
  LayerNorm attention_norm_;
  Linear project_;
  Linear merge_;
  LayerNorm mlp_norm_;
  Linear expand_;
  Linear contract_;
};

class Gpt final : public Predictor {
 public:
  explicit Gpt(const GptShape& shape)
      : embeddings_(*this, shape.vocabulary, shape.context, shape.width),
        norm_(*this, "norm", shape.width),
        head_(*this, "head", shape.width, shape.vocabulary) {
    for (int64_t i = 0; i < shape.depth; ++i) {
      blocks_.emplace_back(*this, "blocks." + std::to_string(i), shape);
    }
  }

 private:
  Tensor Predict(const Tensor& inputs, Pass& pass) override {
    Tensor x = embeddings_(inputs, pass);
    for (const TransformerBlock& block : blocks_) {
      x = pass.Checkpoint([&block, &pass](const Tensor& in) { return block(in, pass); }, x);
    }
    return head_.Wide(norm_(x, pass), pass);
  }

  Embeddings embeddings_;
  LayerNorm norm_;
  Linear head_;
  std::vector<TransformerBlock> blocks_;
};

}  // namespace

std::shared_ptr<Model> MakeMlp(const std::vector<int64_t>& sizes, int64_t members) {
  return std::make_shared<Mlp>(sizes, members);
}

std::shared_ptr<Model> MakeConvNet(const ConvNetShape& shape) {
  return std::make_shared<ConvNet>(shape);
}

std::shared_ptr<Model> MakeGpt(const GptShape& shape) { return std::make_shared<Gpt>(shape); }

}  // namespace lineal::trainer
