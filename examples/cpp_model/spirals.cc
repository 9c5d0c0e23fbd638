// A small residual network, made of LibTorch's own modules, tells two spirals apart.

#include <lineal/trainer.h>
#include <torch/nn/modules/linear.h>

#include <numbers>

namespace {

namespace lt = lineal::trainer;
using torch::Tensor;
using torch::nn::Linear;

class Network : public lt::Model {
 public:
  explicit Network(int64_t width)
      : first_(register_module("first", Linear(2, width))),
        middle_(register_module("middle", Linear(width, width))),
        last_(register_module("last", Linear(width, 2))) {}

  Tensor Loss(const lt::Batch& batch, lt::Pass& pass) override {
    const double dropout = pass.Value("dropout", 0);
    const auto block = [this, dropout](const Tensor& x) {
      return x + torch::dropout(middle_(x).relu(), dropout, is_training());
    };
    const Tensor logits = last_(pass.Checkpoint(block, first_(batch[0]).relu()));
    return torch::cross_entropy_loss(logits, batch[1]);
  }

 private:
  Linear first_;
  Linear middle_;
  Linear last_;
};

lt::Examples Spirals(int64_t size) {
  const Tensor arm = torch::randint(2, {size}, torch::kLong);
  const Tensor radius = 0.3 + 2 * torch::rand({size});
  const Tensor angle = 3 * radius + std::numbers::pi * arm;
  const Tensor points = torch::stack({radius * angle.cos(), radius * angle.sin()}, 1);
  return lt::Examples::FromTensors({points + 0.1 * torch::randn_like(points), arm});
}

lt::Task MakeTask(const lt::Job& job) {
  return {.training = Spirals(4000),
          .validation = Spirals(1000),
          .make_model =
              [](const lt::Params& params, int64_t /*members*/) {
                return std::make_shared<Network>(params.Integer("width", 64));
              },
          .options = {.batch_size = 64,
                      .activation_checkpointing = job.params.Integer("checkpointing", 0) != 0},
          .small = true};
}

}  // namespace

int main() { lt::Run(MakeTask); }
