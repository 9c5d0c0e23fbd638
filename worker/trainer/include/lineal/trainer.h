#ifndef LINEAL_TRAINER_H_
#define LINEAL_TRAINER_H_

// All of the interface for a model of your own. Start at Run() in task.h.

#include "worker/trainer/layers.h"  // IWYU pragma: export
#include "worker/trainer/model.h"   // IWYU pragma: export
#include "worker/trainer/task.h"    // IWYU pragma: export

#endif  // LINEAL_TRAINER_H_
