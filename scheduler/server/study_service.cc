#include <optional>

#include "absl/strings/numbers.h"
#include "common/job_file.h"
#include "common/rpc.h"
#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "lineal/v1/study_service.grpc.pb.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"
#include "storage/folder_transfer.h"
#include "storage/history.h"
#include "storage/reader_pool.h"

namespace lineal {
namespace {

using grpc::ServerContext;
using grpc::ServerWriter;

constexpr int kMaxPageSize = 1000;
// Keeps a page under the 4 MiB that gRPC clients accept by default.
constexpr size_t kPageBytes = 2 << 20;
// How soon a stream notices that its client has gone.
constexpr absl::Duration kPoll = absl::Milliseconds(100);
// A stream reads the database no more often than this.
constexpr absl::Duration kQuietPeriod = absl::Milliseconds(10);

struct Page {
  int64_t start = 0;
  size_t size = kMaxPageSize;
};

template <typename Request>
absl::StatusOr<Page> ReadPage(const Request& request) {
  Page page;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &page.start)) {
    return Invalid("page_token is not one that this service gave out");
  }
  if (request.page_size() < 0) return Invalid("page_size is negative");
  if (request.page_size() > 0) page.size = std::min(request.page_size(), kMaxPageSize);
  return page;
}

// The trial that a request narrows itself to, if any.
template <typename Request>
absl::StatusOr<std::optional<int>> TrialOf(Sqlite& db, const StudyRecord& record,
                                           const Request& request) {
  if (!request.has_trial()) return std::nullopt;
  LINEAL_RETURN_IF_ERROR(CheckTrial(db, record.id, request.trial()));
  return request.trial();
}

template <typename Message>
absl::Status Write(ServerWriter<Message>& writer, const Message& message) {
  return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("The client has gone");
}

absl::StatusOr<v1::StudySpec> SpecOf(const v1::CreateStudyRequest& request) {
  if (request.code().ByteSizeLong() + request.request_id().size() > kMaxJobBytes) {
    return Invalid("`code` and `request_id` may be at most 1 MiB");
  }
  if (request.has_job_text()) return ParseJob(request.job_text(), "job_text", {});
  if (!request.has_spec()) return Invalid("The request needs `spec` or `job_text`");
  if (request.spec().ByteSizeLong() > kMaxJobBytes) return Invalid("A job may be at most 1 MiB");
  v1::StudySpec spec = request.spec();
  LINEAL_RETURN_IF_ERROR(NormalizeSpec({}, spec));
  return spec;
}

absl::Status SendBest(const StoredFolder& folder, v1::DownloadBestResponse header,
                      ServerWriter<v1::DownloadBestResponse>& writer) {
  LINEAL_ASSIGN_OR_RETURN(*header.mutable_manifest(), folder.ReadManifest());
  LINEAL_RETURN_IF_ERROR(Write(writer, header));
  return SendFiles<v1::DownloadBestResponse>(folder.files(), header.manifest(), {}, writer);
}

std::string_view HowToRetrain(const v1::Study& study) {
  return study.state() == v1::Study::STATE_CANCELLED ? "`lineal replay` trains it again."
                                                     : "Resume the study to get it back.";
}

class StudyService final : public v1::StudyService::Service {
 public:
  explicit StudyService(const Backend& backend)
      : backend_(backend), readers_(backend.home.database()) {}

  grpc::Status CreateStudy(ServerContext* context, const v1::CreateStudyRequest* request,
                           v1::Study* study) override {
    return Serve(context, Role::kSubmit, [&](Sqlite& db) -> absl::Status {
      LINEAL_ASSIGN_OR_RETURN(const v1::StudySpec spec, SpecOf(*request));
      const std::string& digest = request->code().digest();
      FolderRef code;
      LINEAL_RETURN_IF_ERROR(Change([&](Core& core, absl::Time now) {
        code = backend_.engine->archive().Claim(digest);
        if (!digest.empty() && code == nullptr) {
          return Refused("The snapshot is not stored. Send it with FolderService.PutFolder first.");
        }
        return core.Create(spec, request->code(), request->request_id(), now);
      }));
      return Read(db, spec.name(), *study);
    });
  }

  grpc::Status GetStudy(ServerContext* context, const v1::GetStudyRequest* request,
                        v1::Study* study) override {
    return Serve(context, Role::kRead,
                 [&](Sqlite& db) { return Read(db, request->study(), *study); });
  }

  grpc::Status ListStudies(ServerContext* context, const v1::ListStudiesRequest* request,
                           v1::ListStudiesResponse* response) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) -> absl::Status {
      LINEAL_ASSIGN_OR_RETURN(const Page page, ReadPage(*request));
      size_t bytes = 0;
      for (StudyRecord& record : ReadStudies(db, page.start - 1, page.size + 1)) {
        if (response->studies_size() == static_cast<int>(page.size) || bytes > kPageBytes) {
          response->set_next_page_token(absl::StrCat(record.id));
          break;
        }
        bytes += record.study.ByteSizeLong();
        *response->add_studies() = Present(std::move(record.study));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status WatchStudy(ServerContext* context, const v1::WatchStudyRequest* request,
                          ServerWriter<v1::Study>* writer) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) {
      std::string sent;
      return Follow(*context, db, request->study(), [&](const StudyRecord& record) {
        const v1::Study study = Present(record.study);
        std::string bytes = study.SerializeAsString();
        if (bytes == std::exchange(sent, bytes)) return absl::OkStatus();
        return Write(*writer, study);
      });
    });
  }

  grpc::Status PauseStudy(ServerContext* context, const v1::PauseStudyRequest* request,
                          v1::Study* study) override {
    return Steer(context, request->study(), *study,
                 [&](Core& core, absl::Time now) { return core.Pause(*request, now); });
  }

  grpc::Status ResumeStudy(ServerContext* context, const v1::ResumeStudyRequest* request,
                           v1::Study* study) override {
    return Steer(context, request->study(), *study,
                 [&](Core& core, absl::Time now) { return core.Resume(request->study(), now); });
  }

  grpc::Status ExtendStudy(ServerContext* context, const v1::ExtendStudyRequest* request,
                           v1::Study* study) override {
    return Steer(context, request->study(), *study,
                 [&](Core& core, absl::Time now) { return core.Extend(*request, now); });
  }

  grpc::Status ReplayStudy(ServerContext* context, const v1::ReplayStudyRequest* request,
                           v1::Study* study) override {
    return Steer(context, request->name(), *study,
                 [&](Core& core, absl::Time now) { return core.Replay(*request, now); });
  }

  grpc::Status CancelStudy(ServerContext* context, const v1::CancelStudyRequest* request,
                           v1::Study* study) override {
    return Steer(context, request->study(), *study,
                 [&](Core& core, absl::Time now) { return core.Cancel(request->study(), now); });
  }

  grpc::Status DeleteStudy(ServerContext* context, const v1::DeleteStudyRequest* request,
                           google::protobuf::Empty*) override {
    return Serve(context, Role::kSubmit, [&](Sqlite&) {
      return Change([&](Core& core, absl::Time now) { return core.Delete(*request, now); });
    });
  }

  grpc::Status ListTrials(ServerContext* context, const v1::ListTrialsRequest* request,
                          v1::ListTrialsResponse* response) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) -> absl::Status {
      LINEAL_ASSIGN_OR_RETURN(const Page page, ReadPage(*request));
      LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, request->study()));
      size_t bytes = 0;
      for (v1::Trial& trial : ReadTrials(db, record.id, page.start, page.size + 1)) {
        if (response->trials_size() == static_cast<int>(page.size) || bytes > kPageBytes) {
          response->set_next_page_token(absl::StrCat(trial.id()));
          break;
        }
        if (!live()) RewindTrial(db, record.id, trial);
        bytes += trial.ByteSizeLong();
        *response->add_trials() = std::move(trial);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ReadHistory(ServerContext* context, const v1::ReadHistoryRequest* request,
                           ServerWriter<v1::ReadHistoryResponse>* writer) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) {
      return lineal::ReadHistory(db, *request, live(), [&](const v1::ReadHistoryResponse& part) {
        return Write(*writer, part);
      });
    });
  }

  grpc::Status ReadDecisions(ServerContext* context, const v1::ReadDecisionsRequest* request,
                             ServerWriter<v1::Decision>* writer) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) -> absl::Status {
      LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, request->study()));
      LINEAL_ASSIGN_OR_RETURN(const std::optional<int> trial, TrialOf(db, record, *request));
      for (int64_t cursor = 0;;) {
        const auto page = lineal::ReadDecisions(db, record.id, trial, cursor);
        if (page.empty()) return absl::OkStatus();
        for (const v1::Decision& decision : page) LINEAL_RETURN_IF_ERROR(Write(*writer, decision));
      }
    });
  }

  grpc::Status ReadLogs(ServerContext* context, const v1::ReadLogsRequest* request,
                        ServerWriter<v1::LogEntry>* writer) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) -> absl::Status {
      LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, request->study()));
      LINEAL_ASSIGN_OR_RETURN(const std::optional<int> trial, TrialOf(db, record, *request));
      int64_t after_id = request->after_id();
      const auto send_new = [&](const StudyRecord&) -> absl::Status {
        while (true) {
          const std::vector<v1::LogEntry> page = lineal::ReadLogs(db, record.id, trial, after_id);
          if (page.empty()) return absl::OkStatus();
          for (const v1::LogEntry& entry : page) LINEAL_RETURN_IF_ERROR(Write(*writer, entry));
          after_id = page.back().id();
        }
      };
      return request->follow() ? Follow(*context, db, request->study(), send_new)
                               : send_new(record);
    });
  }

  grpc::Status DownloadBest(ServerContext* context, const v1::DownloadBestRequest* request,
                            ServerWriter<v1::DownloadBestResponse>* writer) override {
    return Serve(context, Role::kRead, [&](Sqlite& db) -> absl::Status {
      while (true) {
        const int64_t version = live() ? backend_.engine->version() : 0;
        v1::DownloadBestResponse header;
        LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, request->study()));
        LINEAL_ASSIGN_OR_RETURN(*header.mutable_best(), BestAt(record.study, request->rank()));
        if (const FolderRef folder = FindArchived(header.best().checkpoint())) {
          const absl::Status sent = SendBest(*folder, header, *writer);
          return absl::IsDataLoss(sent) ? Damaged(record.study, folder, sent) : sent;
        }
        // It has yet to arrive, or has just been beaten and removed.
        const bool may_come = record.study.state() == v1::Study::STATE_RUNNING ||
                              record.study.unarchived_checkpoints() > 0;
        if (!live() || !may_come) {
          return absl::DataLossError(
              absl::StrCat("The checkpoint is not in the archive. ", HowToRetrain(record.study)));
        }
        LINEAL_RETURN_IF_ERROR(AwaitChange(*context, version));
      }
    });
  }

  grpc::Status ListWorkers(ServerContext* context, const v1::ListWorkersRequest*,
                           v1::ListWorkersResponse* response) override {
    return Serve(context, Role::kRead, [&](Sqlite&) {
      if (!live()) return absl::OkStatus();
      return Change([&](Core& core, absl::Time now) {
        *response = core.ListWorkers(now);
        return absl::OkStatus();
      });
    });
  }

 private:
  using Mutation = absl::FunctionRef<absl::Status(Core&, absl::Time)>;

  bool live() const { return backend_.engine != nullptr; }

  absl::Status Authorize(const ServerContext& context, Role least) const {
    return backend_.Authorize(context, {least, Role::kSubmit});
  }

  grpc::Status Serve(ServerContext* context, Role least,
                     absl::FunctionRef<absl::Status(Sqlite&)> body) const {
    return ToGrpc([&]() -> absl::Status {
      LINEAL_RETURN_IF_ERROR(Authorize(*context, least));
      return readers_.With(body);
    }());
  }

  absl::Status NoScheduler() const {
    return Refused("No scheduler is running in ", backend_.home.root.native(), ".");
  }

  absl::Status Change(Mutation mutation) const {
    return live() ? backend_.engine->Call(mutation) : NoScheduler();
  }

  grpc::Status Steer(ServerContext* context, const std::string& name, v1::Study& study,
                     Mutation mutation) const {
    return Serve(context, Role::kSubmit, [&](Sqlite& db) -> absl::Status {
      LINEAL_RETURN_IF_ERROR(Change(mutation));
      return Read(db, name, study);
    });
  }

  v1::Study Present(v1::Study study) const {
    if (!live() && !HasEnded(study)) {
      study.set_running_segments(0);
      study.set_reason(NoScheduler().message());
    }
    // That the database is full cannot be stored in it.
    if (const std::string trouble = live() ? backend_.engine->trouble() : "";
        !trouble.empty() && study.state() == v1::Study::STATE_RUNNING) {
      study.set_state(v1::Study::STATE_PAUSED);
      study.set_waits_for_room(true);
      study.set_reason(trouble + ". The study goes on once there is room.");
    }
    return study;
  }

  absl::Status Read(Sqlite& db, const std::string& name, v1::Study& study) const {
    LINEAL_ASSIGN_OR_RETURN(StudyRecord record, FindStudy(db, name));
    study = Present(std::move(record.study));
    return absl::OkStatus();
  }

  // Calls `visit` now and after changes, the last time when the study has ended.
  absl::Status Follow(const ServerContext& context, Sqlite& db, const std::string& name,
                      absl::FunctionRef<absl::Status(const StudyRecord&)> visit) const {
    for (int64_t id = 0;;) {
      const int64_t version = live() ? backend_.engine->version() : 0;
      LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, name));
      if (id != 0 && id != record.id) return absl::NotFoundError("The study was deleted.");
      id = record.id;
      LINEAL_RETURN_IF_ERROR(Authorize(context, Role::kRead));
      LINEAL_RETURN_IF_ERROR(visit(record));
      if (HasEnded(record.study)) return absl::OkStatus();
      if (!live()) return NoScheduler();
      LINEAL_RETURN_IF_ERROR(AwaitChange(context, version));
    }
  }

  absl::Status AwaitChange(const ServerContext& context, int64_t version) const {
    absl::SleepFor(kQuietPeriod);
    do {
      if (backend_.stopping) return absl::UnavailableError("The scheduler is stopping.");
      if (context.IsCancelled()) return absl::CancelledError();
      backend_.engine->WaitForChange(version, kPoll);
    } while (backend_.engine->version() == version);
    return absl::OkStatus();
  }

  FolderRef FindArchived(const std::string& digest) const {
    if (live()) return backend_.engine->archive().store().Find(digest);
    const fs::path path = backend_.home.archive() / digest;
    std::error_code ignored;
    return fs::exists(path, ignored) ? std::make_shared<StoredFolder>(path, digest) : nullptr;
  }

  // What is left of an ended study's checkpoint stays, since nothing is about to replace it.
  absl::Status Damaged(const v1::Study& study, const FolderRef& folder,
                       const absl::Status& cause) const {
    const bool mends = live() && !HasEnded(study);
    if (mends) backend_.engine->ReportDamage(folder);
    return absl::DataLossError(absl::StrCat(
        cause.message(), ". ",
        mends ? "It is being replaced; try again." : "`lineal replay` trains it again."));
  }

  const Backend& backend_;
  mutable ReaderPool readers_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewStudyService(const Backend& backend) {
  return std::make_unique<StudyService>(backend);
}

}  // namespace lineal
