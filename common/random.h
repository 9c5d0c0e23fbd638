#ifndef LINEAL_COMMON_RANDOM_H_
#define LINEAL_COMMON_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace lineal {

// Random numbers that depend on the key alone. The standard fixes its engines but not its
// distributions, which is why these are spelled out.
class Random {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): it is seeded below.
  Random(std::initializer_list<int64_t> key) {
    std::vector<uint32_t> words;
    for (const uint64_t part : key) {
      words.push_back(part);
      words.push_back(part >> 32);
    }
    std::seed_seq seed(words.begin(), words.end());
    engine_.seed(seed);
  }

  // In [0, 1).
  double Uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  // In [0, count).
  int64_t Below(int64_t count) { return engine_() % count; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_RANDOM_H_
