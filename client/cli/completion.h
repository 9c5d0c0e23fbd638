#ifndef LINEAL_CLIENT_CLI_COMPLETION_H_
#define LINEAL_CLIENT_CLI_COMPLETION_H_

#include <span>
#include <string>
#include <vector>

namespace lineal {

// An option, whose name starts with "--", or a positional argument.
struct ArgumentSyntax {
  std::string name;
  bool takes_value = false;
  std::vector<std::string> choices;
};

struct CommandSyntax {
  std::string name;
  std::vector<ArgumentSyntax> arguments;
};

// What the last of `words`, which follow "lineal", may become. With none, the shell offers files.
std::vector<std::string> Complete(const std::vector<CommandSyntax>& commands,
                                  std::span<const std::string> words);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_COMPLETION_H_
