#ifndef LINEAL_WORKER_TRAINER_ALLOCATOR_H_
#define LINEAL_WORKER_TRAINER_ALLOCATOR_H_

namespace lineal::trainer {

// Makes the CPU's tensors reuse freed memory from step to step. Running out of it then throws
// std::bad_alloc. Call it before the first tensor is made.
void TuneAllocation();

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_ALLOCATOR_H_
