#ifndef LINEAL_TESTS_SIMULATION_CLUSTER_H_
#define LINEAL_TESTS_SIMULATION_CLUSTER_H_

#include "tests/simulation/worker_node.h"

namespace lineal::simulation {

// A scheduler and its workers, with a storm of faults that ends.
class Cluster {
 public:
  Cluster(int64_t seed, Trainer trainer);

  // Runs the study to its end, once more if it is to be made longer, and on until everybody has
  // cleaned up. In a storm it may have a twin, which shares its checkpoints and is cut short.
  v1::Study Run(const v1::StudySpec& spec, const std::optional<v1::ExtendStudyRequest>& extension,
                bool stormy);

  World& world() { return world_; }
  HeadNode& head() { return head_; }

 private:
  void Replace(size_t index);
  void AddTwin(v1::StudySpec spec);
  v1::Study RunToEnd(bool stormy);
  void Strike();
  void Damage(Disk& disk);
  void Insist(const HeadNode::Task& task, const std::function<void()>& then = [] {});
  void RunFor(absl::Duration period, absl::FunctionRef<bool()> done);

  World world_;
  HeadNode head_;
  std::vector<std::unique_ptr<WorkerNode>> workers_;
  bool striking_ = false;
  int workers_made_ = 0;
  int damages_left_ = 0;
};

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_CLUSTER_H_
