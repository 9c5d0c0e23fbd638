#ifndef LINEAL_COMMON_SPELLING_H_
#define LINEAL_COMMON_SPELLING_H_

#include <string>
#include <string_view>
#include <vector>

namespace lineal {

// A sentence to append to an error, with its leading space: the valid word nearest to `word`, or
// the valid words if none is near. Empty if `valid` is.
std::string DidYouMean(std::string_view word, const std::vector<std::string>& valid);

}  // namespace lineal

#endif  // LINEAL_COMMON_SPELLING_H_
