// How the commands and their arguments are spelled.
#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/completion.h"
#include "client/cli/interrupt.h"
#include "common/spelling.h"

namespace lineal {
namespace {

constexpr int kUsageExitCode = 2;
constexpr int kMaxSlots = 4096;

// A file is read at each connection, so that it may change. Standard input can be read only once.
absl::Status UseTokenFile(const std::string& path) {
  if (path == "-") {
    std::string token;
    if (!(std::cin >> token)) return absl::InvalidArgumentError("Standard input holds no token.");
    setenv("LINEAL_TOKEN", token.c_str(), 1);
    unsetenv("LINEAL_TOKEN_FILE");
  } else if (!path.empty()) {
    setenv("LINEAL_TOKEN_FILE", path.c_str(), 1);
  }
  return absl::OkStatus();
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", LINEAL_VERSION);
    app_.footer(
        "Example: lineal init && lineal run job.yaml\n\nState lives in $LINEAL_HOME (default: "
        "~/.local/share/lineal).");
    app_.require_subcommand(0, 1);
    AddPreparing();
    AddRunning();
    AddSteering();
    AddQueries();
    AddViewing();
  }

  // Returns the exit code.
  int Run(int argc, char** argv) {
    if (argc > 1 && argv[1] == std::string_view("complete")) {
      const auto found = Complete(Syntax(), std::vector<std::string>(argv + 2, argv + argc));
      for (const std::string& word : found) std::cout << word << "\n";
      return found.empty();
    }
    if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names_, argv[1]) == 0) {
      std::cerr << "lineal: unknown command \"" << argv[1] << "\"." << DidYouMean(argv[1], names_)
                << "\n";
      return kUsageExitCode;
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kUsageExitCode;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kUsageExitCode;
    }
    a_.format = format_ == "json"  ? Format::kJson
                : format_ == "csv" ? Format::kCsv
                                   : Format::kTable;
    absl::Status status = UseTokenFile(a_.token_file);
    if (status.ok()) status = command_(a_);
    if (!std::cout.flush()) status.Update(absl::DataLossError("Cannot write the output."));
    if (status.ok()) return 0;
    std::cerr << "lineal: " << status.message() << "\n";
    return absl::IsCancelled(status) ? kInterruptedExitCode : 1;
  }

 private:
  std::vector<CommandSyntax> Syntax() const {
    std::vector<CommandSyntax> commands;
    for (const CLI::App* app : app_.get_subcommands({})) {
      if (app->get_group().empty()) continue;  // Hidden.
      CommandSyntax& command = commands.emplace_back(app->get_name());
      AddSyntax(*app, command);
      for (const CLI::App* group : app->get_subcommands({})) AddSyntax(*group, command);
    }
    return commands;
  }

  static void AddSyntax(const CLI::App& app, CommandSyntax& command) {
    for (const CLI::Option* option : app.get_options()) {
      if (option->get_group().empty()) continue;
      // CLI11 shows the members of a set only in the type's name, as "TEXT:{a,b}".
      const std::string type = option->get_type_name();
      const std::string set = type.substr(std::min(type.find('{'), type.size()));
      command.arguments.push_back({option->get_name(), option->get_expected_min() > 0,
                                   absl::StrSplit(set, absl::ByAnyChar("{,}"), absl::SkipEmpty())});
    }
  }

  CLI::App& Add(const std::string& name, Command* command, const std::string& description,
                const std::string& example) {
    names_.push_back(name);
    CLI::App& app = *app_.add_subcommand(name, description);
    app.footer("Example: lineal " + name + " " + example);
    app.callback([this, command] { command_ = command; });
    constexpr Command* kLocal[] = {RunCommand,    SchedulerCommand, DashboardCommand,
                                   RotateCommand, BackupCommand,    InitCommand,
                                   SchemaCommand, CheckCommand,     CompletionCommand};
    if (std::ranges::count(kLocal, command) == 0) {
      app.add_option("--scheduler", a_.scheduler,
                     "HOST:PORT of the scheduler (default: the join token's, or this machine's)");
      app.add_option(
          "--token-file", a_.token_file,
          "A token, or - for standard input (default: $LINEAL_TOKEN_FILE, $LINEAL_TOKEN)");
    }
    return app;
  }

  CLI::App& WithStudy(CLI::App& app) {
    app.add_option("STUDY", a_.study, "The study's name")->required();
    return app;
  }

  CLI::App& WithFormat(CLI::App& app) {
    app.add_option("--format", format_, "How to print the table")
        ->check(CLI::IsMember({"table", "csv", "json"}));
    return app;
  }

  CLI::App& WithJob(CLI::App& app) {
    app.add_option("JOB", a_.job, "A job file in YAML or JSON, or - for standard input")
        ->required();
    app.add_option("--job-dir", a_.job_dir, "The job's folder, if not the file's own");
    app.add_flag("--in-place", a_.in_place, "Run trials in the job's folder, not in a snapshot");
    return app;
  }

  CLI::App& WithMachine(CLI::App& app) {
    app.add_option("--slots", a_.slots,
                   "Trials at once, even beyond the cores (default: as many as fit)")
        ->check(CLI::Range(1, kMaxSlots));
    app.add_option("--cpus", a_.cpus, "Cores to use (default: all)")
        ->check(CLI::Range(1, kMaxSlots));
    app.add_option("--memory-gb", a_.memory_gb, "Memory to use, in GiB (default: all)")
        ->check(CLI::PositiveNumber);
    app.add_option("--label", a_.labels, "NAME=VALUE, for a job's resources.labels; repeatable")
        ->allow_extra_args(false);
    return app;
  }

  CLI::App& WithWorker(CLI::App& app) {
    WithMachine(app);
    app.add_option("--work-dir", a_.work_dir, "For the trials' files (default: $LINEAL_HOME/work)");
    app.add_flag("--no-links", a_.no_links, "Send checkpoints even where a hard link would do");
    return app;
  }

  void AddPreparing() {
    CLI::App& init = Add("init", InitCommand, "Write a starter job into this folder", "train.py");
    init.add_option("SCRIPT", a_.script, "Yours (default: train.py, written if there is none)");
    init.add_flag("--force", a_.force, "Overwrite job.yaml");
    WithMachine(WithJob(Add("check", CheckCommand,
                            "Try a few steps of a job: its metric, resuming, mutations and cost",
                            "job.yaml")))
        .add_option("--steps", a_.steps, "Steps before and after the checkpoint (default: 10)")
        ->check(CLI::PositiveNumber);
    Add("schema", SchemaCommand, "Print the JSON Schema of job files", "> job.schema.json");
    Add("completion", CompletionCommand, "Print a script that completes commands in a shell",
        "bash >> ~/.bashrc")
        .add_option("SHELL", a_.shell, "Which shell")
        ->required()
        ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  }

  void AddRunning() {
    CLI::App& run = WithWorker(WithJob(
        Add("run", RunCommand, "Run a study on this machine, or resume it", "job.yaml --slots 4")));
    run.add_flag("--continue", a_.continue_stored, "Go on with the stored job and code")
        ->excludes(run.add_flag("--restart", a_.restart, "Delete the study and start it again"));

    CLI::App& replay = WithWorker(WithStudy(
        Add("replay", ReplayCommand, "Train the winning schedule again, as a study of one trial",
            "demo --seed 2")));
    replay.add_option("--seed", a_.seed, "The trial's seed (default: the winner's)");
    replay.add_option("--name", a_.name, "The new study (default: STUDY-replay[-SEED])");
    replay.add_flag("--restart", a_.restart, "Delete an earlier replay of this name");
    replay.add_flag("--submit", a_.submit, "Leave the training to the scheduler's workers");
    // For lineal.Client: gets the study's name once the study is stored, and is then closed.
    for (CLI::App* app : {&run, &replay}) app->add_option("--notify-fd", a_.notify_fd)->group("");

    CLI::App& scheduler =
        Add("scheduler", SchedulerCommand, "Run the scheduler", "--listen 127.0.0.1:7070");
    scheduler.add_option("--listen", a_.listen,
                         "HOST:PORT; TLS unless on loopback (default: a free port there)");
    scheduler.add_option("--advertise", a_.advertise,
                         "HOST or HOST:PORT by which other machines reach it, with TLS");
    CLI::Option* certificate = scheduler.add_option("--tls-cert", a_.tls_cert,
                                                    "A PEM certificate (default: a generated one)");
    certificate->needs(
        scheduler.add_option("--tls-key", a_.tls_key, "Its key")->needs(certificate));
    scheduler
        .add_option("--tls-ca", a_.tls_ca, "Its authority, if clients' systems do not trust it")
        ->needs(certificate);
    Add("backup", BackupCommand, "Copy this machine's data folder, even while it is in use",
        "/backups/monday")
        .add_option("DIR", a_.output, "A folder that does not exist yet")
        ->required();
    Add("rotate", RotateCommand, "Replace a token of this machine's scheduler", "worker")
        .add_option("ROLE", a_.role, "Which token")
        ->required()
        ->check(CLI::IsMember({"submit", "worker", "read", "dashboard"}));
    scheduler
        .add_option("--lease-timeout", a_.lease_timeout_seconds,
                    "Seconds until a silent worker's segments go to others (default: 30)")
        ->check(CLI::Range(0.5, 86400.0));
    scheduler.add_option("--archive", a_.archive,
                         "A folder for the checkpoints (default: in the data folder)");
    CLI::App& worker = WithWorker(Add("worker", WorkerCommand, "Run a worker", "--slots 2"));
    worker.add_option("--listen", a_.worker_listen,
                      "HOST:PORT for other workers (default: a free port towards the scheduler)");
    worker
        .add_option("--grace", a_.grace_seconds,
                    "Seconds for running segments to finish after SIGTERM (default: 20)")
        ->check(CLI::NonNegativeNumber);

    CLI::App& submit = WithFormat(
        WithJob(Add("submit", SubmitCommand, "Send a job to the scheduler", "job.yaml --wait")));
    submit.add_flag("--wait", a_.wait, "Show its progress until it ends")->excludes("--format");
  }

  void AddSteering() {
    WithStudy(Add("watch", WatchCommand, "Show a study's progress until it ends", "demo"));
    WithStudy(Add("pause", PauseCommand, "Start no more segments", "demo"))
        .add_flag("--now", a_.now, "Drop the running segments too");
    WithStudy(
        Add("resume", ResumeCommand, "Continue a paused, failed or early stopped study", "demo"));
    CLI::App& length =
        *WithStudy(Add("extend", ExtendCommand, "Make a running or finished study longer",
                       "demo --steps 3000"))
             .add_option_group("The new length of a run");
    length.add_option("--steps", a_.steps, "For a study that counts steps");
    length.add_option("--epochs", a_.epochs, "For a study that counts epochs");
    length.require_option(1);
    WithStudy(Add("cancel", CancelCommand, "End a study, keeping its results", "demo"));
    WithStudy(Add("delete", DeleteCommand, "Remove a study and all that it stored", "demo"))
        .add_flag("--force", a_.force, "Even if it is running");
  }

  void AddQueries() {
    WithFormat(Add("list", ListCommand, "A row for each study", "--format json"));
    WithFormat(WithStudy(Add("status", StatusCommand, "A study's state, and why", "demo")));
    WithFormat(WithStudy(Add("trials", TrialsCommand, "A row for each trial", "demo")));

    CLI::App& history = WithFormat(WithStudy(
        Add("history", HistoryCommand, "A row for each step", "demo best --lineage --format csv")));
    history.add_option("TRIAL", a_.trial, "A trial's number, or best")->required();
    history.add_flag("--lineage", a_.lineage,
                     "Follow the weights through the trials they came from");
    history
        .add_option("--metric", a_.metrics,
                    "Only this metric, or all that start like NAME*; repeatable")
        ->allow_extra_args(false);
    history.add_option("--from", a_.first_step, "The first step");
    history.add_option("--to", a_.last_step, "The last step")->check(CLI::PositiveNumber);
    history.add_option("--max-points", a_.max_points, "Thin each metric, keeping its extremes");

    CLI::App& schedule =
        WithFormat(WithStudy(Add("schedule", ScheduleCommand,
                                 "The hyperparameters along a lineage, with their steps", "demo")));
    schedule.add_option("TRIAL", a_.trial, "A trial's number, or best (the default)");
    schedule.add_option("--pytorch", a_.output, "Write it to this Python file, as a scheduler")
        ->excludes("--format");
    schedule.add_flag("--force", a_.force, "Overwrite that file");

    WithFormat(WithStudy(Add("decisions", DecisionsCommand,
                             "What the search did with each trial, and why", "demo 3")))
        .add_option("TRIAL", a_.trial, "Only this trial");

    CLI::App& best = WithFormat(WithStudy(
        Add("best", BestCommand, "The best checkpoint ever scored", "demo --output model")));
    best.add_option("--output", a_.output, "Write its files to this folder");
    best.add_flag("--force", a_.force, "Overwrite files in that folder");
    best.add_option("--rank", a_.rank, "1 for the runner-up that keep_checkpoints kept, and so on");

    CLI::App& logs = WithStudy(Add("logs", LogsCommand, "What the trials printed", "demo 3"));
    logs.add_option("TRIAL", a_.trial, "Only this trial");
    logs.add_flag("-f,--follow", a_.follow, "Go on until the study ends");

    // For lineal.Client: prints an address and a token that hold until standard input ends.
    Add("serve-queries", ServeQueriesCommand, "", "").group("");
  }

  // `prefix` keeps the flags apart from a command's own.
  void WithDashboard(CLI::App& app, const std::string& address, const std::string& prefix) {
    app.add_option(address, a_.dashboard,
                   "HOST:PORT of the dashboard (default: 127.0.0.1:7171, or a free port)");
    CLI::Option* cert = app.add_option(prefix + "cert", a_.dashboard_cert,
                                       "Its certificate for TLS, which it needs off loopback");
    cert->needs(app.add_option(prefix + "key", a_.dashboard_key, "That one's key")->needs(cert));
  }

  void AddViewing() {
    for (const char* name : {"run", "replay", "scheduler"}) {
      CLI::App& app = *app_.get_subcommand(name);
      WithDashboard(app, "--dashboard", "--dashboard-");
      app.add_flag("--no-dashboard", a_.no_dashboard, "Serve no dashboard");
    }
    CLI::App& dashboard = Add("dashboard", DashboardCommand, "Show studies in a browser", "demo");
    dashboard.add_option("STUDY", a_.study, "The study that the link opens");
    WithDashboard(dashboard, "--listen", "--");
    WithFormat(Add("workers", WorkersCommand, "A row for each slot of each worker", ""));

    CLI::App& exporter = WithStudy(Add("export", ExportCommand, "Write a study to other tools",
                                       "demo --tensorboard runs --follow"));
    exporter.add_option("--tensorboard", a_.tensorboard, "A folder for TensorBoard's event files");
    CLI::Option* wandb = exporter.add_option("--wandb", a_.wandb, "[ENTITY/]PROJECT at W&B");
    exporter.add_option("--csv", a_.csv, "A file for a row per trial and step, or - to print it");
    exporter.add_flag("--checkpoint", a_.checkpoint, "Give W&B the best checkpoint")->needs(wandb);
    exporter.add_flag("-f,--follow", a_.follow, "Go on until the study ends");
    exporter.add_flag("--force", a_.force, "Replace a file, or another study of this name");
  }

  CLI::App app_{"Population-based training that keeps every trial's full history.", "lineal"};
  std::vector<std::string> names_;
  Arguments a_;
  std::string format_ = "table";
  Command* command_ = nullptr;
};

}  // namespace
}  // namespace lineal

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  // gRPC's threads outlive main, so OpenSSL must not be torn down under them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);  // Errors reach the user as statuses.
  const int code = lineal::Parser().Run(argc, argv);
  std::cout.flush();
  return code;
}
