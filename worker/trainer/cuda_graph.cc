#include "worker/trainer/cuda_graph.h"

#ifdef LINEAL_CUDA
#include <ATen/cuda/CUDAGraph.h>

#include <memory>
#endif

namespace lineal::trainer {

std::function<void()> CaptureGraph(const std::function<void()>& work) {
#ifdef LINEAL_CUDA
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin();
  work();
  graph->capture_end();
  return [graph] { graph->replay(); };
#else
  return work;
#endif
}

}  // namespace lineal::trainer
