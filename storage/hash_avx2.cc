#include "storage/hash_avx2.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace lineal {

void AddToHashWithAvx2(void* state, std::string_view bytes) {
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state), bytes.data(), bytes.size());
}

}  // namespace lineal
