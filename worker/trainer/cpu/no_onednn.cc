// Takes the place of onednn.cc in a build without that library.

#include <cstdlib>

#include "worker/trainer/cpu/onednn.h"

namespace lineal::trainer::cpu {

bool PrefersOneDnn(bool, int) { return false; }
void OneDnnProduct(const Product&) { std::abort(); }
void OneDnnConvolve(const ConvolutionShape&, Elements, Elements, Elements) { std::abort(); }
void OneDnnConvolveBackward(const ConvolutionShape&, Elements, Elements, Elements, Elements,
                            float*) {
  std::abort();
}

}  // namespace lineal::trainer::cpu
