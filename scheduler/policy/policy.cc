#include "scheduler/policy/policy.h"

#include "scheduler/policy/ranking.h"

namespace lineal {
namespace {

// A range that fails is tried with a mutated copy, then with values that are known to work.
constexpr int kMaxReplacements = 2;

void NoteChanges(const Params& before, const Params& after, v1::Decision& decision) {
  for (const std::string& name : SortedKeys(after)) {
    if (Equal(before.at(name), after.at(name))) continue;
    v1::Decision::Change& change = *decision.add_changes();
    change.set_name(name);
    *change.mutable_old_value() = before.at(name);
    *change.mutable_new_value() = after.at(name);
  }
}

v1::Segment& OpenSegment(Move& move, Params params) {
  v1::Segment& segment = move.next.emplace();
  segment.set_trial(move.decision.trial());
  segment.set_state(v1::Segment::STATE_OPEN);
  segment.set_start_step(move.decision.step());
  *segment.mutable_params() = std::move(params);
  return segment;
}

}  // namespace

const v1::Segment* Snapshot::ParentOf(const v1::Segment& segment) const {
  for (auto round = std::reverse_iterator(rounds.lower_bound(segment.start_step()));
       round != rounds.rend(); ++round) {
    const auto found = round->second.find(segment.parent_trial());
    if (found == round->second.end()) continue;
    return found->second.end_step() == segment.start_step() ? &found->second : nullptr;
  }
  return nullptr;
}

std::vector<Params> Policy::Draw(const Search& search) const {
  return DrawAtRandom(search, search.Budget());
}

std::vector<Params> Policy::DrawAtRandom(const Search& search, int count) {
  std::vector<Params> draws;
  for (int index = 0; index < count; ++index) {
    Random random = search.RandomFor(index, 0);
    draws.push_back(search.space.Draw(index, [&](size_t) { return random.Uniform(); }));
  }
  return draws;
}

void Policy::Span(const Search& search, v1::Segment& segment) const {
  segment.set_total_steps(search.timeline.TotalSteps(segment.params()));
  segment.set_end_step(
      std::min(search.timeline.NextBoundary(segment.start_step()), segment.total_steps()));
}

std::vector<Move> Policy::Start(const Search& search) const {
  std::vector<Params> draws = Draw(search);
  if (search.spec.has_baseline()) {
    if (!search.spec.baseline().keep()) draws.pop_back();
    draws.insert(draws.begin(), *search.space.Read(search.spec.baseline()));
  }
  std::vector<Move> moves(draws.size());
  for (int trial = 0; trial < std::ssize(moves); ++trial) {
    moves[trial].decision.set_trial(trial);
    moves[trial].decision.set_action(v1::Decision::ACTION_START);
    v1::Segment& first = OpenSegment(moves[trial], std::move(draws[trial]));
    // Fits every library's seed.
    first.set_seed(Random({search.spec.seed(), trial}).Below(int64_t{1} << 31));
    Span(search, first);
  }
  return moves;
}

Move Policy::Follow(const Search& search, v1::Decision decision, const v1::Segment& parent,
                    Params params) const {
  decision.set_action(parent.trial() == decision.trial() ? v1::Decision::ACTION_CONTINUE
                                                         : v1::Decision::ACTION_COPY);
  NoteChanges(parent.params(), params, decision);
  Move move{std::move(decision)};
  v1::Segment& next = OpenSegment(move, std::move(params));
  next.set_seed(parent.seed());
  next.set_parent(parent.id());
  next.set_parent_trial(parent.trial());
  next.set_parent_checkpoint(parent.candidates(0).checkpoint());
  Span(search, next);
  return move;
}

std::vector<Move> Policy::Recover(const Search& search, const Snapshot& snapshot) const {
  std::vector<Move> moves;
  std::map<int64_t, Ranking> rankings;
  for (const v1::Segment* failed : snapshot.waiting) {
    const int64_t step = failed->start_step();
    if (!snapshot.rounds.contains(step)) continue;
    if (!rankings.contains(step)) rankings.emplace(step, Ranking(search, snapshot.rounds.at(step)));
    const Ranking& through = rankings.at(step);
    const int replacements = failed->replacements() + 1;
    Random random = search.RandomFor(failed->trial(), step, replacements);
    const int place = random.Below(through.leaders());
    const v1::Segment& donor = through[place];

    Move& move = moves.emplace_back();
    move.decision.set_trial(failed->trial());
    move.decision.set_step(step);
    if (!Mutates() || replacements > kMaxReplacements || search.IsKept(failed->trial())) {
      move.decision.set_action(v1::Decision::ACTION_GIVE_UP);
      continue;
    }
    Params params = replacements < kMaxReplacements ? Retry(search, donor.params(), step, random)
                                                    : donor.params();
    move.decision.set_action(v1::Decision::ACTION_REPLACE);
    *move.decision.mutable_donor() = through.Place(place);
    NoteChanges(donor.params(), params, move.decision);
    v1::Segment& next = OpenSegment(move, std::move(params));
    next.set_seed(donor.seed());
    next.set_parent(donor.parent());
    next.set_parent_trial(donor.parent_trial());
    next.set_parent_checkpoint(donor.parent_checkpoint());
    next.set_replacements(replacements);
    Span(search, next);
    // A round that began before the study was extended ends where it did for the others.
    if (donor.total_steps() < next.total_steps()) {
      next.set_total_steps(donor.total_steps());
      next.set_end_step(std::min(next.end_step(), donor.total_steps()));
    }
  }
  return moves;
}

}  // namespace lineal
