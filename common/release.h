#ifndef LINEAL_COMMON_RELEASE_H_
#define LINEAL_COMMON_RELEASE_H_

#include <string_view>

namespace lineal {

// Such as "0.1.0".
std::string_view Release();

}  // namespace lineal

#endif  // LINEAL_COMMON_RELEASE_H_
