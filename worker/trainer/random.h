#ifndef LINEAL_WORKER_TRAINER_RANDOM_H_
#define LINEAL_WORKER_TRAINER_RANDOM_H_

#include <cstdint>

namespace lineal::trainer {

// Different streams of one seed get unrelated numbers, by the mixing function of SplitMix64.
inline uint32_t StreamSeed(uint32_t seed, int64_t stream) {
  uint64_t bits = (uint64_t{seed} << 32) + static_cast<uint64_t>(stream) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return (bits ^ bits >> 31) >> 32;
}

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_RANDOM_H_
