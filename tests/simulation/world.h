#ifndef LINEAL_TESTS_SIMULATION_WORLD_H_
#define LINEAL_TESTS_SIMULATION_WORLD_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/random.h"

namespace lineal::simulation {

struct Trainer {
  // How far training a segment twice gives the same. With kNoBytes, every checkpoint is empty.
  enum Kind { kSameBytes, kSameScores, kNoisy, kNoBytes };

  Kind kind = kSameBytes;
  // Whether some segments end their runs early, and whether some always fail.
  bool stops = false;
  bool fails = false;
};

// Folders by their digests, with whether each is whole.
using Disk = std::map<std::string, bool>;

// Time, chance, and what is true whatever any one machine believes. One seed replays it all.
class World {
 public:
  struct Checkpoint {
    double weight;
    std::string parent;
  };

  World(int64_t seed, Trainer trials) : trainer(trials), random_({seed, 7}) {}

  absl::Time now() const { return now_; }

  // `life` is a machine's or a slot's: when it is over, nothing that it has planned happens.
  void After(absl::Duration delay, const std::shared_ptr<void>& life, std::function<void()> what) {
    agenda_.emplace(now_ + delay, Entry{life, std::move(what)});
  }
  void After(absl::Duration delay, std::function<void()> what) {
    After(delay, forever_, std::move(what));
  }

  void Step() {
    auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    if (!next.mapped().life.expired()) next.mapped().what();
  }

  int64_t Below(int64_t count) { return random_.Below(count); }
  double Uniform() { return random_.Uniform(); }
  absl::Duration UpTo(absl::Duration longest) { return longest * Uniform(); }

  // Whether a fault of this likelihood strikes now.
  bool Strikes(double likelihood) { return stormy && Uniform() < likelihood; }

  // Of one message. In a storm, some are very late.
  absl::Duration Latency() {
    return UpTo(Strikes(0.02) ? absl::Seconds(3) : absl::Milliseconds(20));
  }

  template <typename... Parts>
  void Expect(bool holds, const Parts&... otherwise) {
    if (!holds) violations.push_back(absl::StrCat(otherwise...));
  }

  const Trainer trainer;
  bool stormy = false;
  std::map<std::string, Checkpoint> checkpoints;
  std::set<std::string> ever_archived;
  bool any_damage = false;
  std::vector<std::string> violations;
  // How often each kind of thing has happened.
  std::map<std::string_view, int64_t> tally;

 private:
  struct Entry {
    std::weak_ptr<void> life;
    std::function<void()> what;
  };

  Random random_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  const std::shared_ptr<void> forever_ = std::make_shared<int>();
  std::multimap<absl::Time, Entry> agenda_;
};

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_WORLD_H_
