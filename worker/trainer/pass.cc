#include "worker/trainer/pass.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <memory>
#include <utility>

namespace lineal::trainer {
namespace {

using torch::autograd::variable_list;

class BackwardNode : public torch::autograd::Node {
 public:
  explicit BackwardNode(Backward backward) : backward_(std::move(backward)) {}

  variable_list apply(variable_list&& gradients) override {
    if (!gradients.front().defined()) return variable_list(num_outputs());
    return backward_(gradients.front().contiguous());
  }

  void release_variables() override { backward_ = nullptr; }

 private:
  Backward backward_;
};

struct RandomState {
  // Puts this state in force, and takes the one that was.
  void Swap(Pass& pass) {
    at::Tensor current = generator.get_state();
    generator.set_state(std::exchange(state, std::move(current)));
    std::swap(draws, pass.draws);
  }

  at::Generator generator;
  at::Tensor state;
  int64_t draws;
};

}  // namespace

const std::vector<double>& Pass::Values(const std::string& name, double fallback) {
  const auto [found, added] = values.try_emplace(name);
  if (added) {
    for (const Params& member : params) found->second.push_back(member.Number(name, fallback));
  }
  return found->second;
}

at::Tensor Pass::Checkpoint(const std::function<at::Tensor(const at::Tensor&)>& block,
                            const at::Tensor& input) {
  if (!checkpointing || !at::GradMode::is_enabled()) return block(input);
  checkpointed = true;
  const at::Generator& generator = at::globalContext().defaultGenerator(input.device());
  RandomState random = {generator, generator.get_state(), draws};
  at::Tensor output;
  {
    const at::NoGradGuard no_graph;
    output = block(input).detach();
  }
  return WithGradient(output, {input}, [=, this](const at::Tensor& gradient) mutable {
    const at::Tensor leaf = input.detach().requires_grad_(input.requires_grad());
    at::Tensor again;
    {
      const at::AutoGradMode graph(true);
      const Autocast autocast(input.device().type(), precision);
      checkpointing = false;  // Blocks within this one keep their activations.
      random.Swap(*this);
      again = block(leaf);
      random.Swap(*this);
      checkpointing = true;
    }
    if (again.requires_grad()) again.backward(gradient);
    return variable_list{leaf.grad()};
  });
}

Autocast::Autocast(at::DeviceType device, at::ScalarType precision)
    : device_(device), was_enabled_(at::autocast::is_autocast_enabled(device)) {
  if (precision == at::kFloat) return;
  at::autocast::set_autocast_dtype(device, precision);
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::set_autocast_enabled(device, true);
}

Autocast::~Autocast() { at::autocast::set_autocast_enabled(device_, was_enabled_); }

at::Tensor WithGradient(at::Tensor output, const std::vector<at::Tensor>& inputs,
                        Backward backward) {
  if (!at::GradMode::is_enabled()) return output;
  const auto node = std::make_shared<BackwardNode>(std::move(backward));
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  torch::autograd::set_history(output, node);
  return output;
}

}  // namespace lineal::trainer
