#include "common/status.h"
#include "common/text.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"
#include "storage/folder_transfer.h"

namespace lineal {
namespace {

class FolderService final : public v1::FolderService::Service {
 public:
  using PutStream = grpc::ServerReaderWriter<v1::PutFolderResponse, v1::FolderPart>;

  explicit FolderService(const Backend& backend)
      : backend_(backend), archive_(backend.engine->archive()) {}

  grpc::Status PutFolder(grpc::ServerContext* context, PutStream* stream) override {
    return ToGrpc([&]() -> absl::Status {
      LINEAL_RETURN_IF_ERROR(backend_.Authorize(*context, {Role::kSubmit, Role::kWorker}));
      v1::FolderPart header;
      stream->Read(&header);
      // A path means nothing from another machine.
      if (IsEncrypted(*context)) header.clear_local();
      LINEAL_RETURN_IF_ERROR(CheckManifest(header.manifest()));
      FolderRef folder = archive_.store().Find(header.manifest().digest());
      if (folder == nullptr) {
        LINEAL_ASSIGN_OR_RETURN(folder, Receive(header, *stream));
      }
      archive_.Lend(std::move(folder), absl::Now());
      v1::PutFolderResponse response;
      response.set_stored(true);
      stream->WriteLast(response, {});
      return absl::OkStatus();
    }());
  }

  grpc::Status GetFolder(grpc::ServerContext* context, const v1::GetFolderRequest* request,
                         grpc::ServerWriter<v1::FolderPart>* writer) override {
    return ToGrpc([&]() -> absl::Status {
      LINEAL_RETURN_IF_ERROR(backend_.Authorize(*context, {Role::kSubmit, Role::kWorker}));
      const FolderRef folder = archive_.store().Find(request->digest());
      if (folder == nullptr) {
        return absl::NotFoundError("The archive has no folder " + request->digest());
      }
      v1::FolderPart header;
      LINEAL_ASSIGN_OR_RETURN(*header.mutable_manifest(), folder->ReadManifest());
      LINEAL_ASSIGN_OR_RETURN(*header.mutable_local()->mutable_stamp(),
                              Stamp(folder->files(), header.manifest()));
      header.mutable_local()->set_path(ToUtf8(folder->files().native()));
      writer->Write(header);
      if (request->header_only()) return absl::OkStatus();
      return SendFiles<v1::FolderPart>(folder->files(), header.manifest(), *writer);
    }());
  }

 private:
  absl::StatusOr<FolderRef> Receive(const v1::FolderPart& header, PutStream& stream) {
    FolderStore& store = archive_.store();
    FolderStore::Draft draft = LinkLocalFolder(header, store);
    if (draft == nullptr) {
      LINEAL_ASSIGN_OR_RETURN(draft, store.NewDraft());
      stream.Write({});
      LINEAL_RETURN_IF_ERROR(ReceiveFiles<v1::FolderPart>(draft->files(), header.manifest(),
                                                          Access::kReadOnly, stream));
    }
    return store.Adopt(draft, header.manifest());
  }

  const Backend& backend_;
  Archive& archive_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewFolderService(const Backend& backend) {
  return std::make_unique<FolderService>(backend);
}

}  // namespace lineal
