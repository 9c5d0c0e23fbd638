#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#include "worker/trainer/connection.h"
#include "worker/trainer/trainer.h"

int main() {
  const char* address = std::getenv("LINEAL_SOCKET");
  if (address == nullptr) {
    std::fputs("A worker starts this program. Use `lineal run` on a job with `trainer:`.\n",
               stderr);
    return 2;
  }
  // Keeps freed tensors' pages, which every step would otherwise fault in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MXFAST, 0);  // Each tensor's allocation would sweep the lists of small blocks.
  try {
    lineal::trainer::Connection worker(address);
    // Skips LibTorch's slow static destructors.
    std::quick_exit(lineal::trainer::Serve(worker) ? 0 : 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lineal-trainer: %s\n", error.what());
    return 1;
  }
}
