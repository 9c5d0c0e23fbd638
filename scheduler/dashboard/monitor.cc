#include "scheduler/dashboard/monitor.h"

#include <prometheus/text_serializer.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "absl/time/clock.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "scheduler/dashboard/answers.h"
#include "storage/history.h"

namespace lineal {
namespace {

// A study keeps its own series this long after its end, so that its last values are scraped.
constexpr absl::Duration kLinger = absl::Hours(1);
constexpr absl::Duration kHealthPeriod = absl::Seconds(1);
constexpr int kPageRows = 1000;

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Samples {
 public:
  // A name that ends in "_total" is a counter's.
  void Add(const std::string& name, const char* help, double value, Labels labels = {}) {
    const auto [place, is_new] = places_.emplace(name, families_.size());
    if (is_new) {
      using enum prometheus::MetricType;
      families_.push_back({"lineal_" + name, help, name.ends_with("_total") ? Counter : Gauge});
    }
    families_[place->second].metric.push_back(
        {.label = std::move(labels), .counter = {value}, .gauge = {value}});
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::map<std::string, size_t> places_;
  std::vector<prometheus::MetricFamily> families_;
};

// Counts studies or trials. Every state gets a sample, so that none comes and goes.
template <typename Resource>
class StateCounts {
 public:
  void Count(const Resource& resource) { ++counts_[resource.state()]; }

  void AddTo(Samples& samples, const std::string& name, const char* help, Labels labels) {
    labels.push_back({"state"});
    for (int state = 1; state <= Resource::State_MAX; ++state) {
      Resource resource;
      resource.set_state(static_cast<Resource::State>(state));
      labels.back().value = StateName(resource);
      samples.Add(name, help, counts_[state], labels);
    }
  }

 private:
  std::map<int, int64_t> counts_;
};

void AddStudy(Sqlite& db, const StudyRecord& record, bool live, Samples& samples) {
  const v1::Study& study = record.study;
  const Labels labels = {{"study", study.name()}};
  const auto add = [&](const char* name, const char* help, double value) {
    samples.Add(name, help, value, labels);
  };
  StateCounts<v1::Study> state;
  state.Count(study);
  state.AddTo(samples, "study_state", "1 for the study's state, and 0 for the others.", labels);
  add("study_trained_steps", "Steps trained by all trials.", study.trained_steps());
  add("study_planned_steps", "Steps expected in all.", study.planned_steps());
  add("study_running_segments", "Segments in training.", live ? study.running_segments() : 0);
  add("study_committed_segments_total", "Segments committed.", study.committed_segments());
  add("study_failed_attempts_total", "Attempts at a segment that failed.", study.failed_attempts());
  add("study_retrained_segments_total", "Segments trained again because a checkpoint was lost.",
      study.retrained_segments());
  add("study_received_points_total", "Points that trials have reported.", study.received_points());
  add("study_unarchived_checkpoints", "Needed checkpoints that the archive does not have yet.",
      study.unarchived_checkpoints());
  add("study_waits_for_room", "1 while a full disk pauses it.", study.waits_for_room());
  if (study.has_best()) add("study_best_score", "The best score so far.", study.best().score());

  StateCounts<v1::Trial> trials;
  std::vector<v1::Trial> page;
  for (int64_t next = 0; !(page = ReadTrials(db, record.id, next, kPageRows)).empty();) {
    for (v1::Trial& trial : page) {
      if (!live) RewindTrial(db, record.id, trial);
      trials.Count(trial);
      next = trial.id() + 1;
    }
  }
  trials.AddTo(samples, "study_trials", "Trials by state.", labels);
}

void AddStudies(Sqlite& db, bool live, Samples& samples) {
  const absl::Time long_ago = absl::Now() - kLinger;
  StateCounts<v1::Study> studies;
  std::vector<StudyRecord> page;
  for (int64_t last = 0; !(page = ReadStudies(db, last, kPageRows)).empty();) {
    for (const StudyRecord& record : page) {
      studies.Count(record.study);
      if (!HasEnded(record.study) || ToTime(record.study.end_time()) > long_ago) {
        AddStudy(db, record, live, samples);
      }
      last = record.id;
    }
  }
  studies.AddTo(samples, "studies", "Studies by state.", {});
}

void AddWorkers(const v1::ListWorkersResponse& listed, Samples& samples) {
  int64_t cpus = 0, gpus = 0, busy_cpus = 0, busy_gpus = 0, slots = 0, busy_slots = 0;
  for (const v1::Worker& worker : listed.workers()) {
    int64_t cpus_used = 0;
    std::set<int> gpus_used;  // Slots may share one.
    for (const v1::Worker::Slot& slot : worker.slots()) {
      if (slot.tasks().empty()) continue;
      ++busy_slots;
      cpus_used += slot.cpus();
      gpus_used.insert(slot.gpus().begin(), slot.gpus().end());
    }
    slots += worker.slots_size();
    cpus += worker.cpus();
    gpus += worker.gpus();
    busy_cpus += std::min<int64_t>(cpus_used, worker.cpus());  // --slots may exceed the cores.
    busy_gpus += std::ssize(gpus_used);
  }
  samples.Add("workers", "Workers whose leases last.", listed.workers_size());
  const auto troubled = [](const v1::Worker& worker) { return !worker.trouble().empty(); };
  samples.Add("troubled_workers", "Workers that get no new work, or less.",
              std::ranges::count_if(listed.workers(), troubled));
  const auto add = [&](const char* name, const char* help, int64_t all, int64_t busy) {
    samples.Add(name, help, busy, {{"state", "busy"}});
    samples.Add(name, help, all - busy, {{"state", "idle"}});
  };
  add("slots", "Slots that hold a process, by whether it trains.", slots, busy_slots);
  add("cpus", "The workers' cores, by whether a slot trains on them.", cpus, busy_cpus);
  add("gpus", "The workers' GPUs, by whether a slot trains on them.", gpus, busy_gpus);
}

void AddStore(const char* store, const fs::path& path, int64_t bytes, Samples& samples) {
  const Labels labels = {{"store", store}};
  samples.Add("stored_bytes", "The size of the database or the archive.", bytes, labels);
  std::error_code missing;
  const fs::space_info disk = fs::space(path, missing);
  if (missing) return;
  samples.Add("disk_free_bytes", "What is left on the store's disk.", disk.available, labels);
  samples.Add("disk_size_bytes", "The size of the store's disk.", disk.capacity, labels);
}

int64_t DatabaseBytes(const Home& home) {
  int64_t bytes = 0;
  for (const char* suffix : {"", "-wal"}) {
    struct stat info;
    if (stat((home.database().native() + suffix).c_str(), &info) == 0) bytes += info.st_size;
  }
  return bytes;
}

}  // namespace

// Folders come and go meanwhile, so what cannot be read counts for nothing.
int64_t Monitor::ArchiveBytes(const std::string& archive) {
  const absl::MutexLock lock(archive_mutex_);
  std::map<std::string, std::vector<File>> stored;
  std::vector<File> all;
  std::error_code error;
  for (fs::directory_iterator folder(archive, error); folder != end(folder);
       folder.increment(error)) {
    const std::string name = folder->path().filename();
    std::vector<File> files = std::move(stored_[name]);
    if (files.empty()) {
      for (fs::recursive_directory_iterator file(*folder, error); file != end(file);
           file.increment(error)) {
        if (struct stat info; lstat(file->path().c_str(), &info) == 0 && S_ISREG(info.st_mode)) {
          files.push_back({info.st_ino, info.st_size});
        }
      }
    }
    all.insert(all.end(), files.begin(), files.end());
    if (std::ranges::all_of(name, absl::ascii_isxdigit)) stored[name] = std::move(files);
  }
  stored_ = std::move(stored);
  // A file that several folders link to counts once.
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  int64_t bytes = 0;
  for (const File& file : all) bytes += file.size_bytes;
  return bytes;
}

absl::StatusOr<std::string> Monitor::Metrics(const DashboardSource& source) {
  const Home& home = source.home;
  const absl::StatusOr<v1::ListWorkersResponse> workers = source.list_workers();
  Samples samples;
  samples.Add("scheduler_up", "1 if the data folder's scheduler answers.", workers.ok());
  AddWorkers(workers.value_or(v1::ListWorkersResponse()), samples);
  LINEAL_ASSIGN_OR_RETURN(const auto db, OpenForReading(home.database()));
  AddStudies(*db, workers.ok(), samples);
  LINEAL_RETURN_IF_ERROR(db->status());
  AddStore("database", home.root, DatabaseBytes(home), samples);
  AddStore("archive", home.archive(), ArchiveBytes(home.archive()), samples);
  return samples.Text();
}

bool Monitor::IsHealthy(const DashboardSource& source) {
  const absl::MutexLock lock(health_mutex_);
  if (absl::AbsDuration(absl::Now() - asked_) >= kHealthPeriod) {
    healthy_ = source.list_workers().ok();
    asked_ = absl::Now();
  }
  return healthy_;
}

}  // namespace lineal
