#include "scheduler/dashboard/assets.h"

#include "common/embed.h"

LINEAL_EMBED(Page, LINEAL_BUNDLE "/index.html")
LINEAL_EMBED(Script, LINEAL_BUNDLE "/main.js")
LINEAL_EMBED(Style, LINEAL_BUNDLE "/main.css")

namespace lineal {

std::span<const Asset> Assets() {
  static const Asset assets[] = {
      {"/", "text/html; charset=utf-8", Page()},
      {"/main.js", "text/javascript; charset=utf-8", Script()},
      {"/main.css", "text/css; charset=utf-8", Style()},
  };
  return assets;
}

}  // namespace lineal
