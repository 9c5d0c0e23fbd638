#ifndef LINEAL_SCHEDULER_DASHBOARD_ASSETS_H_
#define LINEAL_SCHEDULER_DASHBOARD_ASSETS_H_

#include <span>
#include <string_view>

namespace lineal {

struct Asset {
  std::string_view path;
  const char* type;
  std::string_view bytes;
};

// The files of the web app, which are part of the program.
std::span<const Asset> Assets();

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_ASSETS_H_
