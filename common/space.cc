#include "common/space.h"

#include <algorithm>

#include "common/spelling.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr double kDefaultWarmupIntervals = 3;

void AddDefaults(v1::StudySpec& spec, const Timeline& timeline, double shortest_length) {
  auto& space = *spec.mutable_space();
  for (const double bound : {1e-5, 1e-2}) space[kLearningRate].add_loguniform(bound);
  for (const double bound : {0.0, 0.1}) space[kWeightDecay].add_uniform(bound);
  const int64_t longest = std::min(timeline.Step(kDefaultWarmupIntervals * timeline.interval()),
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

Params Space::Draw(int index, absl::FunctionRef<double(size_t)> quantile) const {
  Params params;
  size_t combination = index;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    const Dimension& dimension = dimensions_[i];
    if (dimension.is_grid()) {
      params[dimension.name()] = dimension.options()[combination % dimension.options().size()];
      combination /= dimension.options().size();
    } else {
      params[dimension.name()] = dimension.StartAt(quantile(i));
    }
  }
  return params;
}

absl::StatusOr<Params> Space::Read(const v1::Baseline& baseline) const {
  std::vector<std::string> names(dimensions_.size());
  std::ranges::transform(dimensions_, names.begin(), &Dimension::name);
  Params params;
  for (const std::string& name : SortedKeys(baseline.values())) {
    const Dimension* dimension = Find(name);
    const absl::StatusOr<v1::Scalar> value =
        dimension == nullptr ? Invalid("is not in the space.", DidYouMean(name, names))
                             : dimension->Read(baseline.values().at(name));
    if (!value.ok()) return Invalid("baseline.values.", name, ": ", value.status().message());
    params[name] = *value;
  }
  for (const Dimension& dimension : dimensions_) {
    if (params.contains(dimension.name())) continue;
    if (dimension.options().size() != 1) {
      return Invalid("baseline.values: needs a value for ", dimension.name());
    }
    params[dimension.name()] = dimension.options().front();
  }
  return params;
}

}  // namespace lineal
