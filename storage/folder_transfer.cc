#include "storage/folder_transfer.h"

#include "common/status.h"
#include "common/text.h"

namespace lineal {

FolderStore::Draft LinkLocalFolder(const v1::FolderPart& header, FolderStore& store) {
  if (!header.has_local()) return nullptr;
  const absl::StatusOr<FolderStore::Draft> draft = store.NewDraft();
  if (!draft.ok() || !LinkFiles(header.local().path(), header.manifest(), (*draft)->files()).ok()) {
    return nullptr;
  }
  const absl::StatusOr<std::string> stamp = Stamp((*draft)->files(), header.manifest());
  return stamp.ok() && *stamp == header.local().stamp() ? *draft : nullptr;
}

FolderClient::FolderClient(Connection connection, bool link, std::stop_token stop)
    : connection_(std::move(connection)),
      stub_(v1::FolderService::NewStub(connection_.channel)),
      link_(link && !connection_.encrypted),
      stop_(std::move(stop)) {}

absl::Status FolderClient::Put(const fs::path& root, const v1::Manifest& manifest,
                               const std::string& stamp) {
  const auto context = connection_.Context();
  const std::stop_callback cancel(stop_, [&] { context->TryCancel(); });
  const auto stream = stub_->PutFolder(context.get());
  v1::FolderPart header;
  *header.mutable_manifest() = manifest;
  if (link_ && !stamp.empty()) {
    header.mutable_local()->set_path(ToUtf8(root.native()));
    header.mutable_local()->set_stamp(stamp);
  }
  v1::PutFolderResponse response;
  absl::Status sent;
  if (stream->Write(header) && stream->Read(&response) && !response.stored()) {
    sent = SendFiles<v1::FolderPart>(root, manifest, *stream);
    // If the scheduler broke the stream off, its status says why.
    if (absl::IsUnavailable(sent)) sent = absl::OkStatus();
    if (sent.ok()) stream->Read(&response);
  }
  return FinishTransfer(sent, *context, *stream);
}

absl::StatusOr<v1::FolderPart> FolderClient::GetHeader(const std::string& digest) {
  const auto context = connection_.Context();
  const std::stop_callback cancel(stop_, [&] { context->TryCancel(); });
  v1::GetFolderRequest request;
  request.set_digest(digest);
  request.set_header_only(true);
  const auto stream = stub_->GetFolder(context.get(), request);
  v1::FolderPart header;
  stream->Read(&header);
  LINEAL_RETURN_IF_ERROR(FromGrpc(stream->Finish()));
  LINEAL_RETURN_IF_ERROR(CheckManifest(header.manifest()));
  return header;
}

absl::StatusOr<v1::Manifest> FolderClient::GetManifest(const std::string& digest) {
  LINEAL_ASSIGN_OR_RETURN(const v1::FolderPart header, GetHeader(digest));
  return header.manifest();
}

absl::StatusOr<FolderRef> FolderClient::Get(const std::string& digest, FolderStore& store) {
  LINEAL_ASSIGN_OR_RETURN(const v1::FolderPart header, GetHeader(digest));
  const v1::Manifest& manifest = header.manifest();
  if (const FolderStore::Draft linked = link_ ? LinkLocalFolder(header, store) : nullptr) {
    const auto only_verify = [](std::string&) { return absl::OkStatus(); };
    LINEAL_RETURN_IF_ERROR(ReadFolder(linked->files(), manifest, only_verify));
    return store.Adopt(linked, manifest);
  }
  LINEAL_ASSIGN_OR_RETURN(const FolderStore::Draft draft, store.NewDraft());
  const auto context = connection_.Context();
  const std::stop_callback cancel(stop_, [&] { context->TryCancel(); });
  v1::GetFolderRequest request;
  request.set_digest(digest);
  const auto stream = stub_->GetFolder(context.get(), request);
  v1::FolderPart same_header;
  stream->Read(&same_header);
  LINEAL_RETURN_IF_ERROR(FinishTransfer(
      ReceiveFiles<v1::FolderPart>(draft->files(), manifest, Access::kReadOnly, *stream), *context,
      *stream));
  return store.Adopt(draft, manifest);
}

}  // namespace lineal
