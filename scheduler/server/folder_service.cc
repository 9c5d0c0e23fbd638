#include <semaphore>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"
#include "storage/folder_transfer.h"

namespace lineal {
namespace {

// Each holds megabytes in buffers, and more would only share the same disk.
constexpr int kMaxLargeUploads = 16;
constexpr int64_t kLargeBytes = 256 << 10;

bool IsLarge(const v1::Manifest& manifest) {
  int64_t bytes = 0;
  for (const v1::Manifest::File& file : manifest.files())
    bytes += std::min(file.size_bytes(), kLargeBytes);
  return bytes >= kLargeBytes;
}

class FolderService final : public v1::FolderService::Service {
 public:
  using PutStream = grpc::ServerReaderWriter<v1::PutFolderResponse, v1::FolderPart>;

  explicit FolderService(const Backend& backend)
      : backend_(backend), engine_(*backend.engine), store_(engine_.archive().store()) {}

  grpc::Status PutFolder(grpc::ServerContext* context, PutStream* stream) override {
    return ToGrpc([&]() -> absl::Status {
      const bool from_worker = backend_.Authorize(*context, {Role::kWorker}).ok();
      if (!from_worker) LINEAL_RETURN_IF_ERROR(backend_.Authorize(*context, {Role::kSubmit}));
      v1::FolderPart header;
      stream->Read(&header);
      // A path means nothing from another machine.
      if (IsEncrypted(*context)) header.clear_local();
      LINEAL_RETURN_IF_ERROR(CheckManifest(header.manifest()));
      const absl::StatusOr<FolderRef> folder = Receive(*context, header, *stream);
      if (!folder.ok() && !absl::IsResourceExhausted(folder.status())) return folder.status();
      // No study has a snapshot yet.
      if (folder.ok() && !from_worker) engine_.archive().Lend(*folder, absl::Now());
      LINEAL_RETURN_IF_ERROR(Announce(header.manifest().digest(), folder.status()));
      v1::PutFolderResponse response;
      response.set_stored(true);
      stream->WriteLast(response, {});
      return absl::OkStatus();
    }());
  }

  grpc::Status GetFolder(grpc::ServerContext* context, const v1::GetFolderRequest* request,
                         grpc::ServerWriter<v1::FolderPart>* writer) override {
    return ToGrpc([&]() -> absl::Status {
      LINEAL_RETURN_IF_ERROR(backend_.Authorize(*context, {Role::kWorker, Role::kSubmit}));
      const FolderRef folder = store_.Find(request->digest());
      if (folder == nullptr) {
        return absl::NotFoundError("The archive has no folder " + request->digest());
      }
      absl::Status served = ServeFolder(*folder, *request, *writer);
      if (absl::IsDataLoss(served)) engine_.ReportDamage(folder);
      return served;
    }());
  }

 private:
  absl::StatusOr<FolderRef> Receive(const grpc::ServerContext& context,
                                    const v1::FolderPart& header, PutStream& stream) {
    const v1::Manifest& manifest = header.manifest();
    if (FolderRef known = store_.Find(manifest.digest())) {
      if (known->ReadManifest().ok() && VerifyFolder(known->files(), manifest).ok()) return known;
      engine_.ReportDamage(known);
    }
    if (const FolderStore::Draft linked = LinkLocalFolder(header, store_)) {
      return AdoptReceived(store_, linked, manifest);
    }
    const bool large = IsLarge(manifest);
    while (large && !turns_.try_acquire_for(std::chrono::milliseconds(100))) {
      if (context.IsCancelled()) return absl::CancelledError();
    }
    const absl::Cleanup end_turn = [&] { turns_.release(large); };
    const auto ask = [&](HeldBytes held) {
      v1::PutFolderResponse response;
      response.mutable_held_bytes()->Assign(held.begin(), held.end());
      stream.Write(response);
    };
    return ReceiveFolder(store_, manifest, ask, ChunksOf<v1::FolderPart>(stream));
  }

  // Tells the core how storing went, and returns the first error.
  absl::Status Announce(const std::string& digest, const absl::Status& stored) {
    return engine_.Call([&](Core& core, absl::Time) {
      if (!stored.ok()) {
        core.copies().SetArchiveTrouble(digest, std::string(stored.message()));
      } else if (store_.Find(digest) != nullptr) {
        core.copies().AddToArchive(digest);
      } else {
        return absl::AbortedError("The folder was damaged as soon as it was stored");
      }
      return stored;
    });
  }

  const Backend& backend_;
  Engine& engine_;
  FolderStore& store_;
  std::counting_semaphore<> turns_{kMaxLargeUploads};
};

}  // namespace

std::unique_ptr<grpc::Service> NewFolderService(const Backend& backend) {
  return std::make_unique<FolderService>(backend);
}

}  // namespace lineal
