#include "worker/trainer/learner.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "worker/trainer/cuda_graph.h"
#include "worker/trainer/diagnostics.h"
#include "worker/trainer/model.h"
#include "worker/trainer/tensor_files.h"

namespace lineal::trainer {
namespace {

namespace fs = std::filesystem;

constexpr char kWeightsFile[] = "model.safetensors";
constexpr char kStateFile[] = "training_state.safetensors";

Weights Flatten(const Model& model, int64_t members, at::Device device, bool rounded) {
  return {model.named_parameters().pairs(), model.named_buffers().pairs(), members, device,
          rounded};
}

at::Tensor PerMember(const at::Tensor& values, int64_t members, const std::string& name) {
  if (values.numel() != members) {
    throw InvalidJob(
        c10::str(name, " must be the mean over the batch, but has the shape ", values.sizes()));
  }
  return values.dim() == 1 ? values : values.reshape({members});
}

}  // namespace

Learner::Learner(const Task& task, const Device& device, const std::vector<Segment>& segments)
    : task_(task),
      device_(device),
      scaling_(device.precision() == at::kHalf),
      built_with_(segments.front().params.Unread()),
      model_(Build(built_with_, std::ssize(segments), segments.front())),
      weights_(Flatten(*model_, std::ssize(segments), device.get(),
                       device.own_kernels() && device.precision() == at::kBFloat16)),
      optimizer_(weights_, device.own_kernels()),
      pass_{.precision = device.precision(),
            .own_kernels = device.own_kernels() && !scaling_,
            .checkpointing = task.options.activation_checkpointing,
            .weights = &weights_,
            .seeds = std::vector<uint32_t>(segments.size())} {}

std::shared_ptr<Model> Learner::Build(const Params& params, int64_t members,
                                      const Segment& segment) const {
  device_.Seed(Progress(segment.seed, 1).StepSeed());
  return task_.make_model(params, members);
}

bool Learner::Fits(const std::vector<Segment>& segments) const {
  return segments.size() == members_.size() && built_with_.AgreesOnRead(segments.front().params);
}

void Learner::Begin(const std::vector<Segment>& segments) {
  const at::NoGradGuard no_graph;
  std::vector<Member> members;
  for (int64_t m = 0; m < std::ssize(segments); ++m) {
    const Segment& segment = segments[m];
    const bool in_place =
        segment.continues && !members_.empty() && members_[m].segment == segment.parent;
    members.push_back({segment.id, segment.start_step, UpdateRule(segment),
                       in_place                     ? std::move(members_[m].progress)
                       : segment.checkpoint.empty() ? Start(m, segment)
                                                    : Load(m, segment)});
  }
  members_ = std::move(members);
  weights_.Round();
  optimizer_.KeepAverage(!segments.front().averaged_output.empty());
  SetParams(segments);
  model_->train();
  pass_.training = true;
}

Progress Learner::Start(int64_t member, const Segment& segment) {
  const NamedTensors state = weights_.State(member);
  const bool just_drawn = members_.empty() && weights_.values().size(0) == 1;
  if (!just_drawn) {
    const NamedTensors drawn =
        Flatten(*Build(segment.params, 1, segment), 1, at::kCPU, false).State(0);
    for (size_t i = 0; i < state.size(); ++i) state[i].second.copy_(drawn[i].second);
    for (const auto& [name, moment] : optimizer_.State(member)) moment.zero_();
  }
  const Options& options = task_.options;
  if (!options.init_weights.empty()) LoadTensors(options.init_weights, state, /*partly=*/true);
  return {static_cast<uint32_t>(segment.seed), scaling_ ? options.loss_scale : 1};
}

Progress Learner::Load(int64_t member, const Segment& segment) {
  LoadTensors(segment.checkpoint / kWeightsFile, weights_.State(member));
  return Progress(LoadTensors(segment.checkpoint / kStateFile, optimizer_.State(member)));
}

void Learner::SetParams(const std::vector<Segment>& segments) {
  pass_.params.clear();
  for (const Segment& segment : segments) pass_.params.push_back(segment.params);
  // A graph has the values that its pass read built in.
  for (const auto& [name, values] : pass_.values) {
    for (size_t m = 0; m < values.size(); ++m) {
      if (pass_.params[m].Number(name, values[m]) != values[m]) graph_.reset();
    }
  }
  if (!graph_) pass_.values.clear();
}

Batch Learner::Fetch(const Examples& examples, const std::vector<int64_t>& rows) const {
  return device_.Upload(examples.fetch(rows, device_.precision()));
}

Learner::Gradients Learner::Differentiate(int64_t batch_size, int64_t micro_batch_size) {
  std::vector<std::span<const int64_t>> chosen;
  for (Member& member : members_) {
    chosen.push_back(member.progress.Advance(task_.training.size, batch_size));
    pass_.seeds[chosen.size() - 1] = member.progress.StepSeed();
  }
  device_.Seed(pass_.seeds.front());
  pass_.draws = 0;

  Gradients result = {.examples = std::ssize(chosen.front())};
  for (int64_t first = 0; first < result.examples; first += micro_batch_size) {
    const int64_t count = std::min(micro_batch_size, result.examples - first);
    const double share = static_cast<double>(count) / result.examples;
    std::vector<int64_t> rows;
    const at::Tensor factors = at::empty({std::ssize(members_)});
    for (int64_t m = 0; m < std::ssize(members_); ++m) {
      rows.insert(rows.end(), chosen[m].begin() + first, chosen[m].begin() + first + count);
      factors.data_ptr<float>()[m] = share * loss_scale(m);
    }
    Batch inputs = Fetch(task_.training, rows);
    inputs.push_back(device_.Upload({factors}).front());
    const bool replays = task_.capturable && device_.get().is_cuda() && !pass_.checkpointing &&
                         count == micro_batch_size;
    const at::Tensor losses = replays ? ReplayPass(inputs) : RunPass(std::move(inputs));
    result.losses = count == result.examples ? losses
                    : first == 0             ? losses.mul(share)
                                             : result.losses.add(losses, share);
  }
  result.scaled_norms = optimizer_.Norms();
  return result;
}

at::Tensor Learner::RunPass(Batch inputs) {
  const at::Tensor factors = std::move(inputs.back());
  inputs.pop_back();
  at::Tensor losses;
  {
    const Autocast autocast(device_.get().type(), device_.precision());
    losses = PerMember(model_->Loss(inputs, pass_), pass_.members(), "the loss").to(at::kFloat);
  }
  if (pass_.checkpointing && !pass_.checkpointed) {
    throw InvalidJob(
        "activation_checkpointing: the model cannot do that, since its loss passes no "
        "block to Pass::Checkpoint");
  }
  // Running statistics must not see a batch a second time.
  std::vector<std::pair<at::Tensor, at::Tensor>> buffers;
  if (pass_.checkpointing) {
    for (const at::Tensor& buffer : model_->buffers()) {
      if (buffer.defined()) buffers.emplace_back(buffer, buffer.clone());
    }
  }
  losses.backward(factors);
  for (const auto& [buffer, kept] : buffers) buffer.copy_(kept);
  return losses.detach();
}

at::Tensor Learner::ReplayPass(const Batch& inputs) {
  const auto same_size = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same_size(b); };
  if (!graph_ || !std::ranges::equal(inputs, graph_->inputs, same_size)) {
    // Libraries set themselves up in a first pass, which a capture would forbid.
    graph_ = Graph{.inputs = inputs};
    return RunPass(inputs);
  }
  Graph& graph = *graph_;
  for (size_t i = 0; i < inputs.size(); ++i) graph.inputs[i].copy_(inputs[i]);
  if (!graph.replay)
    graph.replay = CaptureGraph([this, &graph] { graph.losses = RunPass(graph.inputs); });
  graph.replay();
  return graph.losses.clone();
}

bool Learner::Overflowed(int64_t member, const Gradients& gradients) const {
  return scaling_ && !std::isfinite(gradients.scaled_norms[member].item<float>());
}

void Learner::LogLayers(int64_t member, int64_t step, Metrics& metrics) const {
  const NamedTensors values = weights_.Trained(weights_.values()[member].cpu());
  const NamedTensors gradients = weights_.Trained(weights_.gradients()[member].cpu());
  const auto span = [](const at::Tensor& dense) {
    return std::span(dense.const_data_ptr<float>(), dense.numel());
  };
  std::vector<WeightView> views;
  views.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    views.push_back({values[i].first, span(values[i].second), span(gradients[i].second)});
  }
  trainer::LogLayers(views, loss_scale(member), step, metrics);
}

void Learner::Update(int64_t member, int64_t step, const Gradients& gradients) {
  Member& own = members_[member];
  const double scale = loss_scale(member);
  const bool updates = own.progress.Judge(scaling_, !Overflowed(member, gradients));
  optimizer_.Update(own.rule,
                    {.member = member,
                     .rate = own.rule.Rate(step),
                     .loss_scale = scale,
                     .number = updates ? own.progress.updates() : 0,
                     .average_share = 1.0 / (step - own.start_step)},
                    gradients.scaled_norms);
}

void Learner::SwapAverage() {
  const at::Tensor values = weights_.values().clone();
  weights_.values().copy_(optimizer_.average());
  optimizer_.average().copy_(values);
  weights_.Round();
}

std::vector<Scores> Learner::Evaluate(int64_t batch_size) {
  model_->eval();
  pass_.training = false;
  device_.Seed(0);
  const c10::InferenceMode inference;
  const int64_t size = task_.validation.size;
  std::map<std::string, at::Tensor> sums;
  for (int64_t first = 0; first < size; first += batch_size) {
    const int64_t count = std::min(batch_size, size - first);
    std::vector<int64_t> rows(count * pass_.members());
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = first + i % count;
    const Batch batch = Fetch(task_.validation, rows);
    const Autocast autocast(device_.get().type(), device_.precision());
    for (const auto& [name, means] : model_->Evaluate(batch, pass_)) {
      at::Tensor& sum = sums[name];
      if (!sum.defined()) sum = at::zeros({pass_.members()}, means.options().dtype(at::kDouble));
      sum.add_(PerMember(means, pass_.members(), name), count);
    }
  }
  std::vector<Scores> scores(members_.size());
  for (int64_t m = 0; m < pass_.members(); ++m) {
    for (const auto& [name, sum] : sums) scores[m][name] = sum[m].item<double>() / size;
    if (task_.finish_scores) task_.finish_scores(scores[m]);
  }
  return scores;
}

void Learner::SaveWeights(int64_t member, const fs::path& folder) const {
  SaveTensors(folder / kWeightsFile, weights_.State(member), {{"format", "pt"}});
  for (const auto& [name, contents] : task_.files) WriteText(folder / name, contents);
}

void Learner::SaveTrainingState(int64_t member, const fs::path& folder) const {
  SaveTensors(folder / kStateFile, optimizer_.State(member), members_[member].progress.Save());
}

}  // namespace lineal::trainer
