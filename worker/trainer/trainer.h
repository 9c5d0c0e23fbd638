#ifndef LINEAL_WORKER_TRAINER_TRAINER_H_
#define LINEAL_WORKER_TRAINER_TRAINER_H_

#include "worker/trainer/connection.h"

namespace lineal::trainer {

// Trains the segments that the worker assigns, until it has no more. Returns false after a
// failure, which it has reported to the worker.
bool Serve(Connection& worker);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_TRAINER_H_
