#ifndef LINEAL_WORKER_TRAINER_CUDA_GRAPH_H_
#define LINEAL_WORKER_TRAINER_CUDA_GRAPH_H_

#include <functional>

namespace lineal::trainer {

// Records what `work` launches on the current CUDA stream, without running it, and returns a
// function that runs it. In a build without CUDA's headers, it returns `work`.
std::function<void()> CaptureGraph(const std::function<void()>& work);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CUDA_GRAPH_H_
