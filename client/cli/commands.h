// The commands of `lineal`, apart from how their arguments are spelled.
#ifndef LINEAL_CLIENT_CLI_COMMANDS_H_
#define LINEAL_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace lineal {

enum class Format { kTable, kCsv, kJson };

// Each command reads those that it has a flag for.
struct Arguments {
  std::string scheduler;
  std::string token_file;
  std::string study;
  std::string trial;
  Format format = Format::kTable;
  bool force = false;

  // Jobs.
  std::string job;
  std::string job_dir;
  bool in_place = false;
  bool restart = false;
  bool continue_stored = false;
  bool wait = false;
  std::string name;
  std::optional<int64_t> seed;
  bool submit = false;
  int notify_fd = -1;
  std::string script = "train.py";
  std::string shell;

  // Daemons.
  std::string listen = "127.0.0.1:0";
  double lease_timeout_seconds = 30;
  std::string advertise, tls_cert, tls_key, tls_ca;
  std::string archive;
  std::string role;
  std::string worker_listen;
  std::string work_dir;
  int slots = 0;
  int cpus = 0;
  double memory_gb = 0;
  std::vector<std::string> labels;
  // Within the 30 s that Kubernetes and Slurm allow by default.
  double grace_seconds = 20;
  bool no_links = false;

  // Queries and steering.
  bool lineage = false;
  std::vector<std::string> metrics;
  int64_t first_step = 0;
  int64_t last_step = 0;
  int max_points = 0;
  bool follow = false;
  std::string output;
  int rank = 0;
  bool now = false;
  std::optional<int64_t> steps;
  std::optional<double> epochs;

  // The dashboard.
  std::string dashboard;
  std::string dashboard_cert;
  std::string dashboard_key;
  bool no_dashboard = false;

  // Exports.
  std::string tensorboard;
  std::string wandb;
  std::string csv;
  bool checkpoint = false;
};

// CANCELLED means that the user interrupted it.
using Command = absl::Status(const Arguments&);

Command InitCommand, SchemaCommand, CheckCommand, CompletionCommand;
Command RunCommand, ReplayCommand, SubmitCommand;
Command SchedulerCommand, WorkerCommand, RotateCommand, BackupCommand, ServeQueriesCommand;
Command PauseCommand, ResumeCommand, ExtendCommand, CancelCommand, DeleteCommand, WatchCommand;
Command ListCommand, StatusCommand, TrialsCommand, DecisionsCommand, LogsCommand;
Command HistoryCommand, ScheduleCommand, BestCommand;
Command DashboardCommand, WorkersCommand, ExportCommand;

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_COMMANDS_H_
