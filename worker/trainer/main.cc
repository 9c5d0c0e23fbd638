// The built-in trainer: turns the `trainer` key of a job into a task.

#include <ATen/ops/empty.h>

#include <cmath>
#include <cstdio>
#include <format>

#include "worker/trainer/data/corpus.h"
#include "worker/trainer/data/dataset.h"
#include "worker/trainer/models.h"
#include "worker/trainer/task.h"

namespace lineal::trainer {
namespace {

// A smaller model loses more to the casts than it gains in the products.
constexpr int64_t kMinBf16Parameters = 100'000;
// An MLP's activations are small, and so are its training batches.
constexpr int64_t kMlpCpuEvalBatchSize = 256;
constexpr int64_t kMlpCudaEvalBatchSize = 8192;

void PointOutUnaligned(const char* name, const std::vector<int64_t>& sizes) {
  for (const int64_t size : sizes) {
    if (size % 8 == 0) continue;
    std::fputs(
        std::format("{}: {} is no multiple of 8. Vector units and tensor cores take at least "
                    "as long for it as for {}.\n",
                    name, size, (size + 7) / 8 * 8)
            .c_str(),
        stderr);
  }
}

// An example's inputs have the given shape, and images get their channels last.
Examples Labelled(const std::shared_ptr<const Dataset>& dataset, const Split& split,
                  const std::vector<int64_t>& shape, bool regression) {
  return {std::ssize(split.rows),
          [=, &split](std::span<const int64_t> examples, at::ScalarType precision) {
            std::vector<int64_t> sizes = shape;
            sizes.insert(sizes.begin(), std::ssize(examples));
            const bool bf16 = precision == at::kBFloat16;
            at::Tensor inputs = at::empty(sizes, bf16 ? at::kBFloat16 : at::kFloat);
            dataset->Gather(split, examples, {inputs.data_ptr(), bf16});
            if (inputs.dim() == 4 && dataset->channels_first) inputs = inputs.permute({0, 2, 3, 1});
            const at::Tensor targets =
                at::empty({sizes.front()}, regression ? at::kFloat : at::kLong);
            const auto fill = [&](auto* next) {
              for (const int64_t example : examples) *next++ = split.targets[example];
            };
            regression ? fill(targets.data_ptr<float>()) : fill(targets.data_ptr<int64_t>());
            return Batch{inputs, targets};
          }};
}

Task LabelledTask(const BuiltInSettings& settings, const std::shared_ptr<const Dataset>& dataset,
                  const std::vector<int64_t>& shape) {
  const bool regression = settings.data.regression;
  Task task = {.training = Labelled(dataset, dataset->training, shape, regression),
               .validation = Labelled(dataset, dataset->validation, shape, regression),
               .options = settings.options,
               .files = {{"data.json", dataset->description}}};
  if (regression) {
    task.finish_scores = [scale = dataset->target_scale](Scores& scores) {
      scores["val_rmse"] = std::sqrt(scores.at("val_loss")) * scale;
      scores.at("val_mae") *= scale;
    };
  }
  return task;
}

Task MlpTask(const Job& job) {
  const BuiltInSettings& settings = job.built_in;
  const auto dataset = std::make_shared<const Dataset>(LoadDataset(settings.data));
  const int64_t inputs = dataset->training.inputs.width();
  const auto sizes = [=](const Params& params) {
    std::vector<int64_t> all = settings.hidden;
    if (all.empty()) {
      all.assign(params.Integer("depth", settings.depth), params.Integer("width", settings.width));
    }
    all.insert(all.begin(), inputs);
    all.push_back(dataset->outputs);
    return all;
  };
  Task task = LabelledTask(settings, dataset, {inputs});
  task.make_model = [=](const Params& params, int64_t members) {
    return MakeMlp(sizes(params), members);
  };
  const std::vector<int64_t> first = sizes(job.params);
  PointOutUnaligned("hidden", {first.begin() + 1, first.end() - 1});
  // One precision holds for the study, so a searched size cannot be the judge of it.
  int64_t parameters = 0;
  for (size_t i = 1; i < first.size(); ++i) parameters += (first[i - 1] + 1) * first[i];
  task.small = !settings.hidden.empty() && parameters < kMinBf16Parameters;
  if (task.options.eval_batch_size == 0) {
    task.options.eval_batch_size = job.cuda ? kMlpCudaEvalBatchSize : kMlpCpuEvalBatchSize;
  }
  return task;
}

Task ConvNetTask(const Job& job) {
  const BuiltInSettings& settings = job.built_in;
  const auto dataset = std::make_shared<const Dataset>(LoadDataset(settings.data));
  std::vector<int64_t> shape = dataset->training.inputs.shape;
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() != 3) {
    throw InvalidJob(settings.data.data +
                     ": `convnet` takes images: an array of [examples, height, "
                     "width], with or without channels");
  }
  PointOutUnaligned("channels", settings.channels);
  Task task = LabelledTask(settings, dataset, shape);
  task.make_model = [=](const Params& params, int64_t) {
    return MakeConvNet({.inputs = dataset->channels_first ? shape.front() : shape.back(),
                        .channels = settings.channels,
                        .depth = params.Integer("depth", settings.depth),
                        .outputs = dataset->outputs});
  };
  return task;
}

Examples Windows(const std::shared_ptr<const Corpus>& corpus, const Split& split) {
  return {std::ssize(split.rows), [=, &split](std::span<const int64_t> examples, at::ScalarType) {
            const at::Tensor inputs = at::empty({std::ssize(examples), corpus->context}, at::kLong);
            const at::Tensor targets = at::empty({inputs.numel()}, at::kLong);
            corpus->Gather(split, examples, inputs.data_ptr<int64_t>(),
                           targets.data_ptr<int64_t>());
            return Batch{inputs, targets};
          }};
}

Task GptTask(const Job& job) {
  const BuiltInSettings& settings = job.built_in;
  const auto corpus = std::make_shared<const Corpus>(LoadCorpus(settings.data, settings.context));
  PointOutUnaligned("width / heads",
                    {job.params.Integer("width", settings.width) / settings.heads});
  PointOutUnaligned("context", {settings.context});
  return {.training = Windows(corpus, corpus->training),
          .validation = Windows(corpus, corpus->validation),
          .make_model =
              [=](const Params& params, int64_t) {
                return MakeGpt({.vocabulary = corpus->vocabulary,
                                .context = settings.context,
                                .width = params.Integer("width", settings.width),
                                .depth = params.Integer("depth", settings.depth),
                                .heads = settings.heads});
              },
          .options = settings.options,
          .files = {{"data.json", corpus->description}}};
}

Task BuiltInTask(const Job& job) {
  const std::string& model = job.built_in.model;
  if (model.empty()) throw InvalidJob("lineal-trainer needs a job with `trainer`, not `command`");
  Task task = model == "gpt" ? GptTask(job) : model == "convnet" ? ConvNetTask(job) : MlpTask(job);
  task.capturable = true;
  return task;
}

}  // namespace
}  // namespace lineal::trainer

int main() { lineal::trainer::Run(lineal::trainer::BuiltInTask); }
