#ifndef LINEAL_CLIENT_CLI_IGNORE_RULES_H_
#define LINEAL_CLIENT_CLI_IGNORE_RULES_H_

#include <string>
#include <string_view>
#include <vector>

namespace lineal {

// Patterns in the language of .gitignore. Of those that match a path, the last decides.
class IgnoreRules {
 public:
  // `folder` is the absolute path of the folder that the patterns are relative to.
  void Add(std::string_view text, std::string_view folder);

  // Judges this absolute path alone; the caller does not enter folders that are ignored.
  bool Ignores(std::string_view path, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> folder;
    std::vector<std::string> parts;
    bool only_folders = false;
    bool negated = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_IGNORE_RULES_H_
