#include "common/space.h"

#include <algorithm>

#include "common/status.h"

namespace lineal {
namespace {

constexpr double kDefaultWarmupIntervals = 3;

void AddDefaults(v1::StudySpec& spec, const Timeline& timeline, double shortest_length) {
  auto& space = *spec.mutable_space();
  for (const double bound : {1e-5, 1e-2}) space[kLearningRate].add_loguniform(bound);
  for (const double bound : {0.0, 0.1}) space[kWeightDecay].add_uniform(bound);
  const int64_t longest =
      std::min(timeline.Step(kDefaultWarmupIntervals * spec.perturbation_interval()),
               timeline.Step(shortest_length) / 2);
  for (const int64_t bound : {int64_t{0}, std::max<int64_t>(longest, 1)}) {
    space[kWarmupSteps].add_int_(bound);
  }
}

}  // namespace

absl::StatusOr<Space> Space::Create(const v1::StudySpec& spec, const Timeline& timeline) {
  const std::string_view unit = UnitOf(spec);
  v1::StudySpec filled = spec;
  double shortest_length = std::max(spec.epochs(), static_cast<double>(spec.steps()));
  if (spec.space().contains(unit)) {
    v1::Parameter& length = filled.mutable_space()->at(unit);
    length.set_mutable_(false);
    LINEAL_ASSIGN_OR_RETURN(const Dimension lengths, Dimension::Create(unit, length));
    shortest_length = lengths.low();
  }
  if (spec.space().size() == spec.space().count(unit)) {
    AddDefaults(filled, timeline, shortest_length);
  }
  Space space;
  for (const std::string& name : SortedKeys(filled.space())) {
    LINEAL_ASSIGN_OR_RETURN(space.dimensions_.emplace_back(),
                            Dimension::Create(name, filled.space().at(name)));
  }
  return space;
}

const Dimension* Space::Find(std::string_view name) const {
  const auto found = std::ranges::find(dimensions_, name, &Dimension::name);
  return found == dimensions_.end() ? nullptr : &*found;
}

double Space::GridSize() const {
  double size = 1;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.is_grid()) size *= static_cast<double>(dimension.options().size());
  }
  return size;
}

Params Space::Draw(int trial, Random& random) const {
  Params params;
  size_t combination = trial;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.is_grid()) {
      params[dimension.name()] = dimension.options()[combination % dimension.options().size()];
      combination /= dimension.options().size();
    } else {
      params[dimension.name()] = dimension.At(random.Uniform());
    }
  }
  return params;
}

}  // namespace lineal
