#include "scheduler/core/explain.h"

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lineal {
namespace {

std::string ExplainAction(const Search& search, const v1::Decision& decision) {
  const std::string ranked =
      absl::StrCat("ranked ", decision.place().rank(), " of ", decision.compared(), " with ",
                   ShortText(decision.place().score()));
  const v1::Decision::Place& donor = decision.donor();
  switch (decision.action()) {
    case v1::Decision::ACTION_START:
      if (!search.replay.stages().empty()) return "replays " + search.replay.study();
      return decision.trial() == 0 && search.spec.has_baseline() ? "the baseline"
                                                                 : "drawn from the space";
    case v1::Decision::ACTION_COPY:
      return absl::StrCat(ranked, ", so copies trial ", donor.trial(), ", ranked ", donor.rank(),
                          " with ", ShortText(donor.score()));
    case v1::Decision::ACTION_STOP:
      return ranked + ", so stops";
    case v1::Decision::ACTION_REPLACE:
      return absl::StrCat("kept failing, so starts where trial ", donor.trial(), " did");
    case v1::Decision::ACTION_GIVE_UP:
      return "kept failing, so is given up";
    default:
      if (!decision.has_place()) return "goes on";
      return ranked + (search.IsKept(decision.trial()) ? ", and is the baseline" : "");
  }
}

}  // namespace

std::string Explain(const Search& search, const v1::Decision& decision) {
  std::string text = ExplainAction(search, decision);
  for (const v1::Decision::Change& change : decision.changes()) {
    absl::StrAppend(&text, "; ", change.name(), " ", ShortText(change.old_value()), " -> ",
                    ShortText(change.new_value()));
  }
  return text;
}

}  // namespace lineal
