#include "scheduler/dashboard/assets.h"

// Makes a text file of the bundle a C string.
#define LINEAL_EMBED(symbol, file)                                           \
  asm(".pushsection .rodata\n" #symbol ": .incbin \"" LINEAL_BUNDLE "/" file \
      "\"\n.byte 0\n.popsection");                                           \
  extern "C" [[gnu::visibility("hidden")]] const char symbol[]  // NOLINT(*-macro-parentheses)

LINEAL_EMBED(lineal_page, "index.html");
LINEAL_EMBED(lineal_script, "main.js");
LINEAL_EMBED(lineal_style, "main.css");

namespace lineal {

std::span<const Asset> Assets() {
  static const Asset assets[] = {
      {"/", "text/html; charset=utf-8", lineal_page},
      {"/main.js", "text/javascript; charset=utf-8", lineal_script},
      {"/main.css", "text/css; charset=utf-8", lineal_style},
  };
  return assets;
}

}  // namespace lineal
