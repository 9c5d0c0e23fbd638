// Seeded storms over the real scheduler core, worker core and database. LINEAL_SEEDS=FIRST:COUNT
// picks the seeds.
#include "tests/simulation/cluster.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/home.h"
#include "common/series.h"
#include "common/spec.h"
#include "common/text.h"
#include "scheduler/policy/ranking.h"
#include "storage/history.h"
#include "tests/support/testing.h"

namespace lineal::simulation {
namespace {

constexpr int64_t kDefaultSeeds = 600;
constexpr int kSeedsPerJob = 10;
constexpr Trainer::Kind kTrainers[] = {
    Trainer::kSameBytes, Trainer::kSameScores, Trainer::kSameBytes, Trainer::kNoisy,
    Trainer::kSameBytes, Trainer::kSameScores, Trainer::kNoBytes};

v1::StudySpec RandomJob(int64_t number) {
  Random random({number});
  const std::vector<std::string> algorithms = {"funnel", "pbt", "pbt", "pb2", "asha", "random"};
  const std::string& algorithm = algorithms[random.Below(std::ssize(algorithms))];
  const int64_t rounds = 2 + random.Below(4);
  std::string job = absl::StrCat(
      "algorithm: ", algorithm, "\nseed: ", number, "\npopulation: ", 2 + random.Below(3),
      "\nmax_retries: 2\nkeep_checkpoints: ", random.Below(3),
      "\naverage_weights: ", random.Below(3) == 0 ? "true" : "false",
      random.Below(4) == 0 ? absl::StrCat("\nperturbation_interval: 1\nepochs: ", rounds)
                           : absl::StrCat("\nperturbation_interval: 2\nsteps: ", 2 * rounds));
  if (random.Below(6) == 0) job += "\nstop: {score: 0.1}";
  if (algorithm != "funnel" && algorithm != "pb2" && random.Below(5) == 0) {
    job += "\nasynchronous: true";
  }
  return Spec(JobText(job));
}

// A line for each step. Fails the world unless each step is there once, and unless the weights of a
// lineage pass from step to step.
std::string ReadRows(Cluster& cluster, v1::ReadHistoryRequest request, int64_t steps,
                     double& last_weight) {
  World& world = cluster.world();
  request.set_study("study");
  request.add_metrics("after");
  request.add_metrics("before");
  std::string rows;
  int64_t step = 0;
  const auto add = [&](const v1::ReadHistoryResponse& part) {
    if (!part.has_segment()) return absl::OkStatus();
    if (part.series_size() != 2) return absl::DataLossError("a segment has no points");
    const v1::Series &after = part.series(0), &before = part.series(1);
    for (int i = 0; i < PointCount(after); ++i) {
      world.Expect(StepAt(after, i) == ++step, "step ", step, " is missing");
      world.Expect(!request.lineage() || step == 1 || world.trainer.kind == Trainer::kNoBytes ||
                       before.values(i) == last_weight,
                   "the weights jump before step ", step);
      last_weight = after.values(i);
      absl::StrAppend(&rows, part.segment().trial(), " ", last_weight, " ",
                      ToDouble(part.segment().params().at("learning_rate")), "\n");
    }
    return absl::OkStatus();
  };
  const absl::Status read = ReadHistory(cluster.head().db().sql(), request, true, add);
  world.Expect(read.ok() && step == steps, "a history has ", step, " steps of ", steps, " ",
               read.message());
  return rows;
}

void CheckArchive(Cluster& cluster, const v1::Study& study) {
  World& world = cluster.world();
  const Disk& archive = cluster.head().archive;
  std::set<std::string> held;
  for (const Database::Hold& hold : cluster.head().db().AllHolds()) held.insert(hold.digest);
  for (const auto& folder : archive) world.Expect(held.contains(folder.first), "the archive leaks");
  world.Expect(study.reserve().empty(), "a reserve is left");
  world.Expect(cluster.head().db().UnendedAttempts().empty(), "an attempt never ends");
  // Damage may come to light after the end.
  if (world.any_damage) return;
  world.Expect(archive.contains(study.best().checkpoint()), "the best is not archived");
  for (const v1::Best& kept : study.next_best()) {
    world.Expect(archive.contains(kept.checkpoint()), "a runner-up is not archived");
  }
}

// A trial is ranked by the newest result that there was for its steps.
void CheckScore(World& world, const std::vector<v1::Segment>& segments,
                const v1::Decision& decision) {
  if (!decision.has_place() || decision.segment() == 0) return;
  double score = NAN;
  for (const v1::Segment& segment : segments) {
    if (segment.id() < decision.segment() && segment.trial() == decision.trial() &&
        segment.end_step() == decision.step() && !segment.candidates().empty()) {
      score = RankingScore(segment);
    }
  }
  world.Expect(decision.place().score() == score, "a superseded score has decided");
}

// Runs a study, checks what must always hold, and returns all that must not depend on faults.
std::string Outcome(Cluster& cluster, const v1::StudySpec& spec, bool stormy) {
  std::optional<v1::ExtendStudyRequest> extension;
  if (spec.seed() % 4 == 0) {
    extension.emplace().set_study("study");
    UnitOf(spec) == "steps" ? extension->set_steps(12) : extension->set_epochs(6);
  }
  const v1::Study study = cluster.Run(spec, extension, stormy);
  World& world = cluster.world();
  Sqlite& db = cluster.head().db().sql();
  const bool fails = world.trainer.fails && study.reason().starts_with("Every trial fails");
  world.Expect(study.state() == v1::Study::STATE_FINISHED || fails,
               "it does not finish: ", study.reason());
  if (!world.violations.empty()) return "";
  if (!fails) CheckArchive(cluster, study);
  world.tally["retrained segments"] += study.retrained_segments();

  std::string outcome = absl::StrCat(study.reason(), study.trained_steps(), "\n");
  const int64_t id = FindStudy(db, "study")->id;
  const std::vector<v1::Segment> segments = ReadSegments(db, id);
  int64_t cursor = 0;
  for (v1::Decision& decision : ReadDecisions(db, id, std::nullopt, cursor)) {
    if (spec.algorithm() == "pbt") CheckScore(world, segments, decision);
    decision.clear_segment();  // A retrained segment may have taken a number.
    outcome += decision.SerializeAsString();
  }
  v1::ReadHistoryRequest request;
  double weight = 0;
  for (const v1::Trial& trial : ReadTrials(db, id, 0, -1)) {
    request.set_trial(trial.id());
    for (const bool lineage : {false, true}) {
      request.set_lineage(lineage);
      outcome += ReadRows(cluster, request, trial.step(), weight);
    }
  }
  request.set_best(true);
  outcome += ReadRows(cluster, request, study.best().step(), weight);
  world.Expect(world.trainer.kind == Trainer::kNoBytes ||
                   weight == world.checkpoints.at(study.best().checkpoint()).weight,
               "the best checkpoint is not the end of its history");
  if (world.trainer.kind == Trainer::kSameBytes) outcome += study.best().checkpoint();

  // A point that came twice would replace itself, but a line would show.
  std::set<std::string> lines;
  for (const v1::LogEntry& entry : ReadLogs(db, id, std::nullopt, 0)) {
    world.Expect(!entry.text().starts_with("attempt") || lines.insert(entry.text()).second,
                 "an event has counted twice");
  }
  return outcome;
}

TEST(Storm, EveryStudyEndsAsItWouldWithoutFaults) {
  int64_t first = 0, count = kDefaultSeeds;
  if (const std::string seeds = GetEnv("LINEAL_SEEDS"); !seeds.empty()) {
    const std::pair<std::string, std::string> range = absl::StrSplit(seeds, ':');
    ASSERT_TRUE(absl::SimpleAtoi(range.first, &first) && absl::SimpleAtoi(range.second, &count));
  }
  std::map<std::string_view, int64_t> tally;
  std::string calm;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const int64_t job = seed / kSeedsPerJob;
    const v1::StudySpec spec = RandomJob(job);
    const Trainer trainer = {kTrainers[job % std::ssize(kTrainers)], job % 5 == 0, job % 6 == 1};
    const bool repeatable = !spec.asynchronous() && trainer.kind != Trainer::kNoisy;
    if (repeatable && (seed == first || seed % kSeedsPerJob == 0)) {
      Cluster undisturbed(0, trainer);
      calm = Outcome(undisturbed, spec, false);
      ASSERT_THAT(undisturbed.world().violations, testing::IsEmpty()) << "seed " << seed;
    }
    Cluster cluster(seed, trainer);
    const std::string rough = Outcome(cluster, spec, true);
    ASSERT_THAT(cluster.world().violations, testing::IsEmpty()) << "seed " << seed;
    ASSERT_TRUE(!repeatable || rough == calm) << "seed " << seed << " ends differently";
    tally["compared with a calm run"] += repeatable;
    for (const auto& [kind, times] : cluster.world().tally) tally[kind] += times;
  }
  std::cout << count << " seeds: " << absl::StrJoin(tally, ", ", absl::PairFormatter(" ")) << "\n";
  if (count < kDefaultSeeds) return;
  // The storms are what they are meant to be.
  EXPECT_EQ(tally.size(), 18);
  EXPECT_THAT(tally, testing::Each(testing::Pair(testing::_, testing::Gt(0))));
}

}  // namespace
}  // namespace lineal::simulation
