#ifndef LINEAL_STORAGE_HASH_AVX2_H_
#define LINEAL_STORAGE_HASH_AVX2_H_

#include <string_view>

namespace lineal {

// XXH3_128bits_update at twice the speed of the packaged library, which is built for any x86-64.
// `state` is an XXH3_state_t.
void AddToHashWithAvx2(void* state, std::string_view bytes);

}  // namespace lineal

#endif  // LINEAL_STORAGE_HASH_AVX2_H_
