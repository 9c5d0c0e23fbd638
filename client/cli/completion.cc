#include "client/cli/completion.h"

#include <iostream>
#include <limits>

#include "client/cli/commands.h"
#include "common/home.h"
#include "storage/queries.h"

namespace lineal {
namespace {

// Each script only passes the words on, so none goes out of date.
constexpr std::string_view kBash = R"(_lineal() {
  mapfile -t COMPREPLY < <("$1" complete "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _lineal lineal
)";
constexpr std::string_view kZsh = R"zsh(_lineal() {
  local found=(${(f)"$(lineal complete "${(@)words[2,CURRENT]}")"})
  if (($#found)); then compadd -a found; else _files; fi
}
compdef _lineal lineal
)zsh";
constexpr std::string_view kFish = R"(function __lineal_complete
  set -l last (commandline --current-token --cut-at-cursor)
  lineal complete (commandline --current-process --cut-at-cursor --tokenize)[2..] "$last"
  or __fish_complete_path "$last"
end
complete --command lineal --no-files --arguments '(__lineal_complete)'
)";

// Those of this machine's data folder, since a key press must not wait for a network.
std::vector<std::string> StudyNames() {
  std::vector<std::string> names;
  const auto db = OpenForReading(Home::FromEnvironment().database());
  if (!db.ok()) return names;
  for (const StudyRecord& record : ReadStudies(**db, 0, std::numeric_limits<int64_t>::max())) {
    names.push_back(record.study.name());
  }
  return names;
}

std::vector<std::string> Candidates(const CommandSyntax& command,
                                    std::span<const std::string> before, const std::string& word) {
  std::vector<std::string> options;
  std::vector<const ArgumentSyntax*> positionals;
  for (const ArgumentSyntax& argument : command.arguments) {
    argument.name.starts_with("--") ? options.push_back(argument.name)
                                    : positionals.push_back(&argument);
  }
  size_t position = 0;
  const ArgumentSyntax* open = nullptr;  // An option that waits for its value.
  for (const std::string& earlier : before) {
    if (earlier == "=") continue;  // Bash makes three words of --format=csv.
    if (std::exchange(open, nullptr) != nullptr) continue;
    const auto option = std::ranges::find(command.arguments, earlier, &ArgumentSyntax::name);
    if (!earlier.starts_with('-')) {
      ++position;
    } else if (option != command.arguments.end() && option->takes_value) {
      open = &*option;
    }
  }
  if (open != nullptr) return open->choices;
  if (word.starts_with('-') || position >= positionals.size()) return options;
  return positionals[position]->name == "STUDY" ? StudyNames() : positionals[position]->choices;
}

}  // namespace

std::vector<std::string> Complete(const std::vector<CommandSyntax>& commands,
                                  std::span<const std::string> words) {
  std::vector<std::string> found;
  if (words.empty()) return found;
  if (words.size() == 1) found = {"--help", "--version"};
  for (const CommandSyntax& command : commands) {
    if (words.size() == 1) {
      found.push_back(command.name);
    } else if (command.name == words.front()) {
      found = Candidates(command, words.subspan(1, words.size() - 2), words.back());
    }
  }
  std::erase_if(found, [&](const std::string& each) { return !each.starts_with(words.back()); });
  return found;
}

absl::Status CompletionCommand(const Arguments& arguments) {
  std::cout << (arguments.shell == "bash" ? kBash : arguments.shell == "zsh" ? kZsh : kFish);
  return absl::OkStatus();
}

}  // namespace lineal
