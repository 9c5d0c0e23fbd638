#ifndef LINEAL_TESTS_BENCHMARKS_LOAD_SYNTHETIC_WORKER_H_
#define LINEAL_TESTS_BENCHMARKS_LOAD_SYNTHETIC_WORKER_H_

#include "common/endpoint.h"

namespace lineal {

// A worker of one slot with the real core and connections of its own, whose trials take no time.
// Each logs `metrics` numbers a step, and stores a small checkpoint that is like no other. Returns
// when the scheduler goes away.
void RunSyntheticWorker(const Endpoint& scheduler, int number, int metrics);

}  // namespace lineal

#endif  // LINEAL_TESTS_BENCHMARKS_LOAD_SYNTHETIC_WORKER_H_
