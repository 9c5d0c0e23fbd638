#include "client/cli/pytorch_schedule.h"

#include <fcntl.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/params.h"
#include "common/text.h"

namespace lineal {
namespace {

constexpr std::string_view kModule = R"py("""The schedule that the Lineal study @STUDY@ found.

    scheduler = Schedule(optimizer)
    for step in range(STEPS):
        ...
        optimizer.step()
        scheduler.step()
"""

import bisect
import json

import torch

SEED = @SEED@
STEPS = @STEPS@


class Schedule(torch.optim.lr_scheduler.LRScheduler):
    """Sets the rate and the weight decay, keeping the ratios between parameter groups.

    `params` holds all the hyperparameters of the coming step.
    """

    def __init__(self, optimizer, last_epoch=-1):
        groups = optimizer.param_groups
        self.decays = [group.get("weight_decay", 0) for group in groups]
        if not any(self.decays):
            self.decays = [any(p.ndim > 1 for p in group["params"]) for group in groups]
        super().__init__(optimizer, last_epoch)

    def get_lr(self):
        step = min(self.last_epoch + 1, STEPS)
        _, total, self.params = STAGES[bisect.bisect_left(STAGES, step, key=lambda s: s[0])]
        if "weight_decay" in self.params:
            for group, share in zip(self.optimizer.param_groups, _shares(self.decays)):
                group["weight_decay"] = self.params["weight_decay"] * share
        if RATES:
            rate = RATES[step - 1]
        else:
            rate = self.params.get("learning_rate", max(self.base_lrs))
            ramp = min(1, step / max(1, self.params.get("warmup_steps", 0)))
            rate = rate * ramp * (total - step + 1) / total
        return [rate * share for share in _shares(self.base_lrs)]


def _shares(values):
    return [value / max(values) if any(values) else 1 for value in values]


# Each stage's last step, the length of the run that it was part of, and its hyperparameters.
STAGES = [
@STAGES@]

# The metric `lr` at each step. Where the trial did not log it, the rate decays linearly.
RATES = json.loads("""[@RATES@]""")
)py";

// A Python string with JSON in it, so that the text in it stays text.
std::string ParamsLiteral(const Params& params) {
  const auto entry = [&](std::string* out, const std::string& name) {
    absl::StrAppend(out, JsonString(name), ": ", ToJson(params.at(name)));
  };
  const std::string json = absl::StrJoin(SortedKeys(params), ", ", entry);
  return absl::StrCat("'{", absl::StrReplaceAll(json, {{"\\", "\\\\"}, {"'", "\\'"}}), "}'");
}

}  // namespace

absl::Status WritePytorchSchedule(const Api& api, v1::ReadHistoryRequest request,
                                  const fs::path& path, bool overwrite) {
  request.set_lineage(true);
  request.add_metrics("lr*");  // A pattern may match nothing.
  std::string stages, rates;
  int64_t seed = 0, steps = 0, rate_count = 0;
  const auto add = [&](const v1::ReadHistoryResponse& part) {
    if (!part.has_segment()) return;
    seed = part.segment().seed();
    steps = part.last_step();
    absl::StrAppend(&stages, "    (", steps, ", ", part.segment().total_steps(), ", json.loads(",
                    ParamsLiteral(part.segment().params()), ")),\n");
    for (const v1::Series& series : part.series()) {
      if (series.name() != "lr") continue;
      for (const double rate : series.values()) {
        absl::StrAppend(&rates, rate_count++ == 0 ? "\n" : ",\n", ExactText(rate));
      }
    }
  };
  LINEAL_RETURN_IF_ERROR(api.Read(&Api::Stub::ReadHistory, request, add));
  if (steps == 0) return Refused("This trial has no history yet.");
  const std::string text =
      absl::StrReplaceAll(kModule, {{"@STUDY@", request.study()},
                                    {"@SEED@", absl::StrCat(seed)},
                                    {"@STEPS@", absl::StrCat(steps)},
                                    {"@STAGES@", stages},
                                    {"@RATES@", rate_count == steps ? rates : ""}});
  const absl::StatusOr<Fd> file =
      Open(path, O_WRONLY | O_CREAT | (overwrite ? O_TRUNC : O_EXCL), 0666);
  if (absl::IsAlreadyExists(file.status())) {
    return Refused(path.native(), " exists. Choose another name, or pass --force to overwrite it.");
  }
  return file.ok() ? WriteAll(*file, text, path) : file.status();
}

}  // namespace lineal
