#include "scheduler/policy/pbt.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lineal {
namespace {

using Segments = std::vector<const v1::Segment*>;

// A range that fails is tried with a mutated copy, then with values that are known to work.
constexpr int kMaxReplacements = 2;

// One stream for each decision, so that no decision depends on another.
Random RandomFor(const Search& search, int trial, int64_t step, int replacements) {
  return Random({search.spec.seed(), trial, step, replacements});
}

// Better ones first; equal ones in the order of their trials.
void Rank(const Search& search, Segments& segments) {
  std::ranges::stable_sort(segments, [&](const v1::Segment* a, const v1::Segment* b) {
    return Beats(search.spec, RankingScore(*a), RankingScore(*b));
  });
}

int64_t CountFinite(const Segments& segments) {
  return std::ranges::count_if(segments, [](auto* s) { return std::isfinite(RankingScore(*s)); });
}

int64_t Quantile(const Search& search, size_t count) {
  const double share = std::ceil(count * search.spec.pbt().quantile() - 1e-9);
  return std::min<int64_t>(share, count / 2);
}

// Changes the values for training that goes on after `step`, and says how.
std::string Mutate(const Search& search, int64_t step, Random& random, Params& params) {
  const v1::PbtSettings& pbt = search.spec.pbt();
  std::string changes;
  for (const Dimension& dimension : search.space.dimensions()) {
    if (!dimension.is_mutable()) continue;
    v1::Scalar& value = params.at(dimension.name());
    const v1::Scalar mutated =
        random.Uniform() < pbt.resample_probability()
            ? dimension.At(random.Uniform())
            : dimension.Perturb(value, pbt.factors(random.Below(pbt.factors_size())));
    const bool over =
        dimension.name() == kWarmupSteps && std::max(ToDouble(value), ToDouble(mutated)) <= step;
    if (over || Equal(value, mutated)) continue;
    absl::StrAppend(&changes, "; ", dimension.name(), " ", ShortText(value), " -> ",
                    ShortText(mutated));
    value = mutated;
  }
  return changes;
}

// Trains a failed range again from where a trial that got through it started.
std::vector<Decision> ReplaceFailed(const Search& search, const Segments& failed,
                                    Segments committed) {
  const int64_t step = failed.front()->start_step();
  std::erase_if(committed, [&](const v1::Segment* s) { return s->start_step() != step; });
  if (committed.empty()) return {};
  Rank(search, committed);
  const int64_t donors =
      std::max<int64_t>(1, std::min(Quantile(search, committed.size()), CountFinite(committed)));
  std::vector<Decision> decisions;
  for (const v1::Segment* segment : failed) {
    Decision& decision = decisions.emplace_back(segment->trial());
    const int replacements = segment->replacements() + 1;
    if (replacements > kMaxReplacements) continue;
    Random random = RandomFor(search, segment->trial(), step, replacements);
    const v1::Segment& donor = *committed[random.Below(donors)];
    v1::Segment& next =
        decision.next.emplace(NewSegment(search, segment->trial(), nullptr, donor.params()));
    next.set_parent(donor.parent());
    next.set_parent_trial(donor.parent_trial());
    next.set_parent_checkpoint(donor.parent_checkpoint());
    next.set_seed(donor.seed());
    next.set_start_step(step);
    next.set_end_step(std::min(search.timeline.NextBoundary(step), next.total_steps()));
    next.set_replacements(replacements);
    next.set_reason(absl::StrCat("kept failing, so starts where trial ", donor.trial(), " did",
                                 replacements < kMaxReplacements
                                     ? Mutate(search, step, random, *next.mutable_params())
                                     : ""));
  }
  return decisions;
}

std::vector<Decision> Exploit(const Search& search, Segments live) {
  Rank(search, live);
  const int64_t step = live.front()->end_step();
  const int64_t count = std::ssize(live);
  const int64_t finite = CountFinite(live);
  const bool burning_in = step < search.timeline.Step(search.spec.pbt().burn_in());
  const int64_t quantile = burning_in ? 0 : Quantile(search, count);
  const int64_t donors = std::min(quantile, finite);
  // A trial whose score is not finite is replaced even outside the quantile.
  const int64_t survivors = donors == 0 ? count : std::min(count - quantile, finite);

  std::vector<Decision> decisions;
  for (int64_t rank = 0; rank < count; ++rank) {
    const v1::Segment& own = *live[rank];
    std::string reason =
        absl::StrCat("ranked ", rank + 1, " of ", count, " with ", ShortText(RankingScore(own)));
    const v1::Segment* parent = &own;
    Params params = own.params();
    if (rank >= survivors) {
      Random random = RandomFor(search, own.trial(), step, 0);
      const int64_t donor = random.Below(donors);
      parent = live[donor];
      params = parent->params();
      absl::StrAppend(&reason, ", so copies trial ", parent->trial(), ", ranked ", donor + 1,
                      " with ", ShortText(RankingScore(*parent)),
                      Mutate(search, step, random, params));
    }
    decisions.emplace_back(own.trial(), NewSegment(search, own.trial(), parent, std::move(params)))
        .next->set_reason(reason);
  }
  std::ranges::sort(decisions, {}, &Decision::trial);
  return decisions;
}

}  // namespace

std::vector<v1::Segment> Pbt::Start(const Search& search) const {
  std::vector<v1::Segment> segments;
  for (int trial = 0; trial < search.spec.population(); ++trial) {
    Random random = RandomFor(search, trial, 0, 0);
    segments.push_back(NewSegment(search, trial, nullptr, search.space.Draw(trial, random)));
    segments.back().set_reason("drawn from the space");
  }
  return segments;
}

std::vector<Decision> Pbt::Decide(const Search& search, const Segments& newest) const {
  Segments failed, committed;
  for (const v1::Segment* segment : newest) {
    (segment->state() == v1::Segment::STATE_FAILED ? failed : committed).push_back(segment);
  }
  // Nobody is ranked until every trial has reached the boundary.
  if (!failed.empty()) return ReplaceFailed(search, failed, std::move(committed));
  std::erase_if(committed, [](const v1::Segment* segment) { return IsLast(*segment); });
  if (committed.empty()) return {};
  return Exploit(search, std::move(committed));
}

}  // namespace lineal
