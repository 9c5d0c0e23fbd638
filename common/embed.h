#ifndef LINEAL_COMMON_EMBED_H_
#define LINEAL_COMMON_EMBED_H_

#include <string_view>

// Defines the function `name`, which returns the bytes of a file. The path is absolute, and the
// build must list the file among the source's dependencies.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LINEAL_EMBED(name, path)                                                        \
  asm(".pushsection .rodata\nlineal_" #name ": .incbin \"" path "\"\nlineal_end_" #name \
      ":\n"                                                                             \
      ".popsection");                                                                   \
  extern "C" [[gnu::visibility("hidden")]] const char lineal_##name[];                  \
  extern "C" [[gnu::visibility("hidden")]] const char lineal_end_##name[];              \
  static std::string_view name() { return {lineal_##name, lineal_end_##name}; }
// NOLINTEND(bugprone-macro-parentheses)

#endif  // LINEAL_COMMON_EMBED_H_
