#include "common/release.h"

namespace lineal {

std::string_view Release() { return LINEAL_VERSION; }

}  // namespace lineal
