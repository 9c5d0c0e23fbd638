#include "client/cli/snapshot.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "client/cli/ignore_rules.h"
#include "common/status.h"
#include "common/text.h"
#include "storage/manifest.h"

namespace lineal {
namespace {

constexpr int64_t kMaxBytes = int64_t{256} << 20;
constexpr size_t kLargestShown = 5;
constexpr int kLeftOutKept = 50;

// A later rule with "!" brings any of these back.
constexpr std::string_view kDefaultRules = R"(
.git
.hg/
.svn/
__pycache__/
.*_cache/
.ipynb_checkpoints/
node_modules/
*.log
*.swp
nohup.out
slurm-*.out
)";

// No rule brings these back.
bool HoldsSecrets(const fs::path& path) {
  const std::string name = path.filename();
  return name == ".env" || name.starts_with(".env.") || name == ".envrc";
}

// A Python environment, or a folder of Lineal's own.
bool IsToolFolder(const fs::path& path) {
  return fs::exists(path / "pyvenv.cfg") || fs::exists(path / "conda-meta") ||
         fs::exists(path / "lineal.db") || path.filename().native().starts_with("lineal-worker-");
}

// As in `lineal run job.yaml > progress.txt`.
bool IsOurOutput(const fs::path& path) {
  std::error_code ignored;
  return fs::equivalent(path, "/dev/stdout", ignored) ||
         fs::equivalent(path, "/dev/stderr", ignored);
}

// Throws fs::filesystem_error.
class Walker {
 public:
  explicit Walker(const fs::path& root) : root_(root) {
    rules_.Add(kDefaultRules, root.native());
    // The rules of the repository that the folder is in, from its top down.
    std::vector<fs::path> above;
    fs::path top = root;
    for (; !fs::exists(top / ".git") && top.has_relative_path(); top = top.parent_path()) {
      above.insert(above.begin(), top.parent_path());
    }
    if (!fs::exists(top / ".git")) return;
    rules_.Add(ReadFile(top / ".git/info/exclude").value_or(""), top.native());
    IgnoreRules inherited = rules_;
    for (size_t i = 0; i < above.size(); ++i) {
      AddRules(above[i], inherited);
      // A job in a folder that git ignores is no part of that repository.
      if (inherited.Ignores((i + 1 < above.size() ? above[i + 1] : root).native(), true)) return;
    }
    rules_ = inherited;
  }

  void Walk(const std::string& folder) {
    const fs::path here = root_ / folder;
    const fs::path real = fs::canonical(here);
    if (!entered_.insert(real).second) return;  // A link back up.
    AddRules(here, rules_);
    const size_t count = sizes.size();
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(here), {})) {
      if (sizes.size() > kMaxFolderFiles) break;
      const std::string name = folder + path.filename().native();
      std::error_code broken;
      const fs::file_status status = fs::status(path, broken);
      const bool is_folder = fs::is_directory(status);
      if (!is_folder && !fs::is_regular_file(status)) continue;
      if (rules_.Ignores(path.native(), is_folder) || HoldsSecrets(path) ||
          (fs::is_symlink(path) && HoldsSecrets(fs::canonical(path))) ||
          (is_folder ? IsToolFolder(path) : IsOurOutput(path))) {
        if (left_out.size() < kLeftOutKept)
          left_out.push_back(ToUtf8(name) + (is_folder ? "/" : ""));
      } else if (is_folder) {
        Walk(name + "/");
      } else {
        sizes[name] = fs::file_size(path);
      }
    }
    if (sizes.size() == count && !folder.empty()) sizes[folder] = 0;
    entered_.erase(real);
  }

  std::map<std::string, int64_t> sizes;
  std::vector<std::string> left_out;

 private:
  static void AddRules(const fs::path& folder, IgnoreRules& rules) {
    for (const char* name : {".gitignore", ".linealignore"}) {
      rules.Add(ReadFile(folder / name).value_or(""), folder.native());
    }
  }

  const fs::path root_;
  IgnoreRules rules_;
  std::set<fs::path> entered_;
};

// The entries with the highest weights, each on a line.
std::string Largest(const std::map<std::string, int64_t>& weights, double unit,
                    std::string_view unit_name) {
  std::vector<std::pair<std::string, int64_t>> entries(weights.begin(), weights.end());
  std::ranges::stable_sort(entries, std::greater(), [](const auto& entry) { return entry.second; });
  entries.resize(std::min(entries.size(), kLargestShown));
  std::string text;
  for (const auto& [name, weight] : entries) {
    absl::StrAppendFormat(&text, "\n  %8s %s  %s", ShortText(weight / unit), unit_name, name);
  }
  return text;
}

absl::Status CheckLimits(const fs::path& folder, const std::map<std::string, int64_t>& sizes) {
  int64_t total = 0;
  std::map<std::string, int64_t> files_under, bytes_under = sizes;
  for (const auto& [path, size] : sizes) {
    total += size;
    const size_t slash = path.find('/');
    if (slash == path.npos) continue;
    ++files_under[path.substr(0, slash + 1)];
    bytes_under[path.substr(0, slash + 1)] += size;
  }
  const bool too_many = sizes.size() > kMaxFolderFiles;
  if (!too_many && total <= kMaxBytes) return absl::OkStatus();
  return Invalid(
      folder.native(), " is too large for a snapshot, which holds at most ", kMaxBytes >> 20,
      " MiB in ", kMaxFolderFiles, " files. The largest parts:",
      too_many ? Largest(files_under, 1, "files") : Largest(bytes_under, 1 << 20, "MiB"),
      "\nName them in .linealignore and read them from $LINEAL_JOB_DIR, or pass --in-place.");
}

}  // namespace

absl::StatusOr<CodeSnapshot> TakeSnapshot(const fs::path& folder) {
  try {
    Walker walker(folder);
    walker.Walk("");
    LINEAL_RETURN_IF_ERROR(CheckLimits(folder, walker.sizes));
    std::vector<std::string> paths;
    paths.reserve(walker.sizes.size());
    for (const auto& [path, size] : walker.sizes) paths.push_back(path);
    CodeSnapshot snapshot;
    LINEAL_ASSIGN_OR_RETURN(snapshot.manifest, Describe(folder, std::move(paths)));
    snapshot.code.set_digest(snapshot.manifest.digest());
    snapshot.code.mutable_left_out()->Assign(walker.left_out.begin(), walker.left_out.end());
    return snapshot;
  } catch (const fs::filesystem_error& error) {
    return FileError("take a snapshot of", error.path1(), error.code());
  }
}

}  // namespace lineal
