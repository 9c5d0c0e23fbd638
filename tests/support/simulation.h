#ifndef LINEAL_TESTS_SUPPORT_SIMULATION_H_
#define LINEAL_TESTS_SUPPORT_SIMULATION_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/random.h"
#include "scheduler/core/core.h"
#include "tests/support/testing.h"

namespace lineal {

// The real core and database, with one pretended worker whose slots finish in a seeded order, and
// whose checkpoints are archived at once. It fails the test if a segment is handed out whose
// checkpoint the archive would not have.
class Simulation {
 public:
  using Weights = std::vector<double>;

  // A step of a history. Each step logs its own number and the segment's learning rate.
  struct Row {
    int64_t step;
    int trial;
    std::string params;
    bool operator==(const Row&) const = default;
  };

  explicit Simulation(int slots, int64_t seed = 0, int gpus = 0);

  // Updates the weights, which start empty, and returns the score.
  std::function<double(const v1::Segment&, Weights&)> train;
  // Whether this attempt fails.
  std::function<std::optional<v1::Failure>(const v1::Segment&)> fault = [](const v1::Segment&) {
    return std::nullopt;
  };
  // Segments that stay in their slots.
  std::function<bool(const v1::Segment&)> stalls = [](const v1::Segment&) { return false; };
  // What a trial reports that it has computed in.
  std::function<std::string(const v1::Segment&)> precision = [](const v1::Segment&) { return ""; };
  int64_t steps_per_epoch = 0;

  absl::Status Call(const std::function<absl::Status(Core&, absl::Time)>& change);
  void Submit(const std::string& job);
  absl::Status Extend(int64_t steps);
  // Lets a second pass and one attempt end. False if none can.
  bool Step();
  v1::Study Run();
  // As after a crash.
  void Restart();

  v1::Study Study(const std::string& name = "study");
  std::vector<v1::Trial> Trials();
  std::vector<v1::Decision> Decisions();
  // Trial -1 is the best. It checks the logged values against the segments.
  std::vector<Row> History(int trial, bool lineage, const std::string& name = "study");
  const Weights& WeightsOf(const std::string& checkpoint) const { return saved_.at(checkpoint); }
  const worker::v1::Plan& plan() const { return plan_; }
  size_t checkpoints() const { return archive_.size(); }
  bool Holds(const std::string& checkpoint) const { return archive_.contains(checkpoint); }

 private:
  void Send(const worker::v1::Event& event);
  void Serve(const worker::v1::Attempt& attempt);

  const TempFolder folder_;
  worker::v1::Offer offer_;
  Random random_;
  absl::Time now_;
  std::optional<Database> db_;
  std::optional<Core> core_;
  worker::v1::Plan plan_;
  int64_t last_event_ = 0;
  std::set<int64_t> served_;
  std::set<std::string> archive_;
  std::map<std::string, Weights> saved_;
};

inline double Param(const v1::Segment& segment, const std::string& name) {
  return ToDouble(segment.params().at(name));
}

}  // namespace lineal

#endif  // LINEAL_TESTS_SUPPORT_SIMULATION_H_
