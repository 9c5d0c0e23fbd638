#ifndef LINEAL_WORKER_TRAINER_LEARNER_H_
#define LINEAL_WORKER_TRAINER_LEARNER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "worker/trainer/device.h"
#include "worker/trainer/job.h"
#include "worker/trainer/optimizer.h"
#include "worker/trainer/pass.h"
#include "worker/trainer/progress.h"
#include "worker/trainer/task.h"
#include "worker/trainer/weights.h"

namespace lineal::trainer {

// One model, which holds the state of one trial, or of each member of a fused population.
class Learner {
 public:
  // `task` and `device` must outlive this.
  Learner(const Task& task, const Device& device, const std::vector<Segment>& segments);

  // Whether these need no other model than this.
  bool Fits(const std::vector<Segment>& segments) const;
  // Takes up the state at their start, and their hyperparameters.
  void Begin(const std::vector<Segment>& segments);

  struct Gradients {
    int64_t examples;
    // On the device, one for each member.
    at::Tensor losses;
    at::Tensor scaled_norms;
  };
  // The first half of a step.
  Gradients Differentiate(int64_t batch_size, int64_t micro_batch_size);
  // Whether the step will be skipped. Only fp16 waits for the device to tell.
  bool Overflowed(int64_t member, const Gradients& gradients) const;
  void LogLayers(int64_t member, int64_t step, Metrics& metrics) const;
  // The second half.
  void Update(int64_t member, int64_t step, const Gradients& gradients);

  const UpdateRule& rule(int64_t member) const { return members_[member].rule; }
  double loss_scale(int64_t member) const { return members_[member].progress.loss_scale(); }

  // Exchanges the weights with their mean over the segment.
  void SwapAverage();
  std::vector<Scores> Evaluate(int64_t batch_size);
  void SaveWeights(int64_t member, const std::filesystem::path& folder) const;
  void SaveTrainingState(int64_t member, const std::filesystem::path& folder) const;

 private:
  struct Member {
    int64_t segment;
    int64_t start_step;
    UpdateRule rule;
    Progress progress;
  };

  // A pass that a GPU repeats on the same memory. The update is no part of it, so that it outlasts
  // a mutation of the rate or the decay.
  struct Graph {
    Batch inputs;
    at::Tensor losses;
    std::function<void()> replay;
  };

  std::shared_ptr<Model> Build(const Params& params, int64_t members, const Segment& segment) const;
  Progress Start(int64_t member, const Segment& segment);
  Progress Load(int64_t member, const Segment& segment);
  void SetParams(const std::vector<Segment>& segments);
  Batch Fetch(const Examples& examples, const std::vector<int64_t>& rows) const;
  // The last of `inputs` is what each member's loss is multiplied by. Returns the losses.
  at::Tensor RunPass(Batch inputs);
  at::Tensor ReplayPass(const Batch& inputs);

  const Task& task_;
  const Device& device_;
  bool scaling_;
  Params built_with_;
  std::shared_ptr<Model> model_;
  Weights weights_;
  Optimizer optimizer_;
  Pass pass_;
  std::vector<Member> members_;
  std::optional<Graph> graph_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_LEARNER_H_
