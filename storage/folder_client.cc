#include "storage/folder_client.h"

#include "common/status.h"
#include "common/text.h"

namespace lineal {
namespace {

// A server's error must not pass for one of this end's own disk, which has the code `own`.
absl::Status FromServer(const absl::Status& status, absl::StatusCode own) {
  return status.code() == own ? absl::InternalError(status.message()) : status;
}

}  // namespace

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
    sent = SendFiles<v1::FolderPart>(root, manifest, response.held_bytes(), *stream);
    if (sent.ok() || absl::IsUnavailable(sent)) stream->Read(&response);
  }
  const absl::Status status = FinishTransfer(sent, *context, *stream);
  return absl::IsDataLoss(sent) ? sent : FromServer(status, absl::StatusCode::kDataLoss);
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
  LINEAL_RETURN_IF_ERROR(
      FromServer(FromGrpc(stream->Finish()), absl::StatusCode::kResourceExhausted));
  LINEAL_RETURN_IF_ERROR(CheckManifest(header.manifest()));
  if (header.manifest().digest() != digest) return Invalid("The server sent another folder");
  return header;
}

absl::StatusOr<v1::Manifest> FolderClient::GetManifest(const std::string& digest) {
  LINEAL_ASSIGN_OR_RETURN(const v1::FolderPart header, GetHeader(digest));
  return header.manifest();
}

absl::StatusOr<FolderRef> FolderClient::Get(const std::string& digest, FolderStore& store) {
  LINEAL_ASSIGN_OR_RETURN(const v1::FolderPart header, GetHeader(digest));
  const v1::Manifest& manifest = header.manifest();
  // If they are damaged, the server finds that out for itself below.
  if (const FolderStore::Draft linked = link_ ? LinkLocalFolder(header, store) : nullptr;
      linked != nullptr && VerifyFolder(linked->files(), manifest).ok()) {
    return AdoptReceived(store, linked, manifest);
  }
  const auto context = connection_.Context();
  const std::stop_callback cancel(stop_, [&] { context->TryCancel(); });
  std::unique_ptr<grpc::ClientReader<v1::FolderPart>> stream;
  const auto ask = [&](HeldBytes held) {
    v1::GetFolderRequest request;
    request.set_digest(digest);
    request.mutable_held_bytes()->Assign(held.begin(), held.end());
    stream = stub_->GetFolder(context.get(), request);
    v1::FolderPart same_header;
    stream->Read(&same_header);
  };
  absl::StatusOr<FolderRef> folder =
      ReceiveFolder(store, manifest, ask, [&] { return ChunksOf<v1::FolderPart>(*stream)(); });
  if (stream == nullptr) return folder;
  const absl::Status status = FinishTransfer(folder.status(), *context, *stream);
  if (folder.ok() || absl::IsResourceExhausted(folder.status())) return folder;
  return FromServer(status, absl::StatusCode::kResourceExhausted);
}

}  // namespace lineal
