// `lineal best`.
#include "client/cli/best.h"

#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "client/cli/table.h"
#include "common/study_state.h"
#include "storage/folder_transfer.h"

namespace lineal {
namespace {

// A file that is already there may stay only if it is the checkpoint's own.
absl::Status CheckNothingIsLost(const fs::path& folder, const v1::Manifest& manifest) {
  for (const v1::Manifest::File& file : manifest.files()) {
    if (std::error_code ignored; IsFolder(file) || !fs::exists(folder / file.path(), ignored)) {
      continue;
    }
    const absl::StatusOr<v1::Manifest> present = Describe(folder, {file.path()});
    if (present.ok() && present->files(0).hash() == file.hash()) continue;
    return Refused((folder / file.path()).native(),
                   " exists. Choose another folder, or pass --force to overwrite it.");
  }
  return absl::OkStatus();
}

// Files appear in `folder` only once all of them are verified.
template <typename Stream>
absl::Status Unpack(const fs::path& folder, const v1::Manifest& manifest, bool force,
                    Stream& stream) {
  LINEAL_RETURN_IF_ERROR(CheckManifest(manifest));
  if (!force) LINEAL_RETURN_IF_ERROR(CheckNothingIsLost(folder, manifest));
  const fs::path draft = folder / (".lineal-" + RandomHex(8));
  const absl::Cleanup remove = [&] { RemoveAll(draft); };
  LINEAL_RETURN_IF_ERROR(WriteFolder(draft, manifest, {}, Access::kWritable,
                                     ChunksOf<v1::DownloadBestResponse>(stream)));
  for (const v1::Manifest::File& file : manifest.files()) {
    LINEAL_RETURN_IF_ERROR(MakeFolders((folder / file.path()).parent_path()));
    if (!IsFolder(file)) LINEAL_RETURN_IF_ERROR(Rename(draft / file.path(), folder / file.path()));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Best> Look(const Api& api, const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const v1::Study study, api.GetStudy(arguments.study));
  return BestAt(study, arguments.rank);
}

}  // namespace

absl::StatusOr<v1::Best> DownloadBest(const Api& api, const Arguments& arguments) {
  auto request = About<v1::DownloadBestRequest>(arguments.study);
  request.set_rank(arguments.rank);
  const auto context = api.connection().Context();
  const auto stream = api.stub().DownloadBest(context.get(), request);
  v1::DownloadBestResponse header;
  absl::Status unpacked;
  if (stream->Read(&header)) {
    unpacked = Unpack(arguments.output, header.manifest(), arguments.force, *stream);
  }
  LINEAL_RETURN_IF_ERROR(FinishTransfer(unpacked, *context, *stream));
  return header.best();
}

absl::Status BestCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kReadOnly));
  LINEAL_ASSIGN_OR_RETURN(const v1::Best best,
                          (arguments.output.empty() ? Look : DownloadBest)(api, arguments));
  Table table(std::cout, arguments.format, {"trial", "step", "score", "candidate"});
  const std::vector<std::string> names = SortedKeys(best.params());
  for (const std::string& name : names) table.AddColumn(name, "param.");
  table.Int(best.trial()).Int(best.step()).Number(best.score()).Text(best.candidate());
  table.Values(best.params(), names).Finish();
  return absl::OkStatus();
}

}  // namespace lineal
