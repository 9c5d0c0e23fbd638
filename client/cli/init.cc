// `lineal init`.
#include <fcntl.h>

#include <iostream>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/job_schema.h"
#include "client/cli/views.h"
#include "common/embed.h"
#include "common/spec.h"
#include "common/text.h"

LINEAL_EMBED(StarterJob, LINEAL_STARTER "/job.template")
LINEAL_EMBED(StarterScript, LINEAL_STARTER "/train.py")

namespace lineal {
namespace {

struct Framework {
  std::string_view sign;  // In a script that uses it.
  std::string_view metric;
  std::string_view length;
  std::string_view change;
};

// The first whose sign is in the script counts.
constexpr Framework kFrameworks[] = {
    {"lineal.segments", "val_loss", "steps: 1000", ""},
    {"fastai", "valid_loss", "epochs: 3",
     "import lineal.fastai\n"
     "  lineal.fastai.fit_one_cycle(learn, 3)  # In place of learn.fit_one_cycle(3)."},
    {"lightning", "val_loss", "epochs: 3",
     "import lineal.lightning\n"
     "  lineal.lightning.fit(trainer, model, ...)  # In place of trainer.fit(model, ...)."},
    {"TrainingArguments", "eval_loss", "epochs: 3",
     "import lineal.huggingface\n"
     "  lineal.huggingface.train(trainer)  # In place of trainer.train()."},
    {"torch", "val_loss", "epochs: 3",
     "import lineal.torch\n"
     "  for step in lineal.torch.steps(model, optimizer, loader, evaluate=evaluate):"},
    {"", "val_loss", "steps: 1000", "import lineal\n  for segment in lineal.segments():"},
};

// The folder's, as far as a study may be called that.
std::string StudyName() {
  std::error_code ignored;
  std::string name = fs::current_path(ignored).filename();
  std::ranges::replace(name, ' ', '-');
  return CheckStudyName(name).ok() ? name : "demo";
}

// A plain scalar where that is safe, since people go on to edit it.
std::string YamlText(const std::string& text) {
  const bool plain = text.find_first_of(":#'\"\t\r\n") == text.npos;
  return plain && !absl::EqualsIgnoreCase(text, "null") ? text : JsonString(text);
}

}  // namespace

absl::Status InitCommand(const Arguments& arguments) {
  std::error_code ignored;
  const fs::path script = fs::proximate(arguments.script, ignored);
  const bool own_script = fs::exists(script, ignored) || script != Arguments().script;
  std::string source(StarterScript());
  if (own_script) {
    LINEAL_ASSIGN_OR_RETURN(source, ReadFile(arguments.script));
  }
  const Framework& framework = *std::ranges::find_if(
      kFrameworks, [&](const Framework& each) { return absl::StrContains(source, each.sign); });

  if (!arguments.force && fs::exists("job.yaml", ignored)) {
    return Refused("job.yaml exists. Pass --force to overwrite it.");
  }
  // Trials run in a copy of this folder, from where a path that leaves it leads nowhere.
  const bool outside = *script.begin() == "..";
  const fs::path path = outside ? fs::weakly_canonical(script, ignored) : script;
  std::map<std::string, std::string> files = {{"job.schema.json", JobSchema()}};
  files["job.yaml"] = absl::StrReplaceAll(
      StarterJob(), {{"{name}", YamlText(StudyName())},
                     {"{command}", YamlText("python " + ShellWord(path.native()))},
                     {"{metric}", framework.metric},
                     {"{length}", framework.length}});
  if (!own_script) files[script] = source;
  for (const auto& [name, text] : files) {
    LINEAL_ASSIGN_OR_RETURN(const Fd file, Open(name, O_WRONLY | O_CREAT | O_TRUNC, 0666));
    LINEAL_RETURN_IF_ERROR(WriteAll(file, text, name));
    std::cout << "Wrote " << name << "\n";
  }
  if (!absl::StrContains(source, "import lineal") && !absl::StrContains(source, "from lineal")) {
    std::cout << "\nIn " << script.native() << ", train through Lineal:\n  " << framework.change
              << "\n";
  }
  std::cout << "\nTry next:\n  " << Suggest("check job.yaml") << "\n  " << Suggest("run job.yaml")
            << "\n";
  return absl::OkStatus();
}

absl::Status SchemaCommand(const Arguments&) {
  std::cout << JobSchema();
  return absl::OkStatus();
}

}  // namespace lineal
