#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "mutant/v1/resource_service.grpc.pb.h"
#include "server/api/admission/admission_controller.h"
#include "server/api/grpc/diff_conversion.h"
#include "server/api/grpc/grpc_handler.h"
#include "server/api/grpc/services.h"
#include "server/kinds/kind_registry.h"
#include "server/service/diff/diff.h"
#include "server/service/resources/apply.h"
#include "server/service/resources/describe.h"
#include "server/service/resources/history.h"

namespace mutant::api {
namespace {

using auth::Action;
using grpc::ServerContext;

void ToProto(service::ResourceView view, v1::Resource& message,
             bool omit_spec = false) {
  const service::Key& key = view.resource.key;
  SetKeyFields(key, message);
  message.set_etag(view.etag);
  message.set_revision(view.resource.latest.number);
  api::ToProto(view.progress, *message.mutable_progress());
  for (const planner::PrinterColumn& column : service::GetKind(key).columns()) {
    const Json* value = &view.manifest;
    for (const std::string& path_segment : column.path)
      value = &GetValueAt(*value, {path_segment});
    v1::Column& cell = *message.add_columns();
    cell.set_name(column.name);
    cell.set_value(value->is_number() ? PrintJson(*value)
                                      : GetStringAt(*value, {}));
  }
  if (omit_spec) view.manifest.erase("spec");
  ConvertJsonToMessage(view.manifest, *message.mutable_manifest());
}

void ToProto(const service::ResourceChange& change, v1::Change& message) {
  SetKeyFields(change.key, message);
  message.set_outcome(static_cast<v1::Outcome>(change.outcome));
  message.set_etag(change.etag);
  message.set_revision(change.revision);
  message.mutable_kept()->Assign(change.retained.begin(),
                                 change.retained.end());
  api::ToProto(change.progress, *message.mutable_progress());
}

absl::StatusOr<planner::AdmittedManifest> ParseAndAdmitManifest(
    const google::protobuf::Struct& manifest, std::string_view ns) {
  ASSIGN_OR_RETURN(const Json json, ConvertMessageToJson(manifest));
  return planner::AdmitManifest(json, ns);
}

void ToProto(const service::HistoryEntry& entry, v1::Revision& message) {
  message.set_revision(entry.revision.number);
  message.mutable_time()->set_seconds(absl::ToUnixSeconds(entry.revision.time));
  message.set_author(entry.revision.author);
  message.set_action(entry.revision.action);
  message.set_new_base(entry.base_changed);
  message.set_summary(entry.summary);
}

// Validates each manifest in `request` and authorizes creating or updating it.
// Fails on the first error. A resource token is always denied.
template <typename Request>
absl::StatusOr<std::vector<service::ApplyItem>> AdmitAndAuthorizeManifests(
    AuthenticatedCall& call, const Request& request) {
  if (call.caller().has_resource_token())
    return call.Authorize(Action::kUpdate, {});
  if (request.manifests().empty())
    return FieldError("manifests", "must contain at least one manifest");
  std::vector<service::ApplyItem> apply_items;
  for (int i = 0; i < request.manifests_size(); ++i) {
    const absl::StatusOr<planner::AdmittedManifest> admitted =
        ParseAndAdmitManifest(request.manifests(i), request.namespace_());
    RETURN_IF_ERROR(InDocument(admitted.status(), i));
    RETURN_IF_ERROR(InDocument(
        call.AuthorizeCreateOrUpdate(apply_items.emplace_back(*admitted).key),
        i));
  }
  return apply_items;
}

template <typename Request>
absl::StatusOr<service::Key> ParseResourceKey(const Request& request) {
  ASSIGN_OR_RETURN(const planner::Kind* kind,
                   planner::FindKind(request.kind()));
  return service::MakeKey(*kind, request.namespace_(), request.name());
}

absl::Status SendFile(const FileDescriptor& file,
                      grpc::ServerWriter<v1::BackupResponse>& writer) {
  v1::BackupResponse chunk;
  for (std::string& data = *chunk.mutable_data();;) {
    data.resize(size_t{1} << 20);
    const ssize_t bytes_read =
        TEMP_FAILURE_RETRY(read(file.get(), data.data(), data.size()));
    if (bytes_read <= 0)
      return bytes_read == 0
                 ? absl::OkStatus()
                 : absl::ErrnoToStatus(errno, "cannot read backup file");
    data.resize(bytes_read);
    if (!writer.Write(chunk))
      return absl::CancelledError("the client closed the stream");
  }
}

class ResourceService final : public v1::ResourceService::Service {
 public:
  explicit ResourceService(const Backend& backend) : backend_(backend) {}

  grpc::Status Apply(ServerContext* context, const v1::ApplyRequest* request,
                     v1::ApplyResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(std::vector<service::ApplyItem> apply_items,
                       AdmitAndAuthorizeManifests(call, *request));
      if (!request->etags().empty() &&
          request->etags_size() != request->manifests_size())
        return FieldError(
            "etags",
            absl::StrCat("must be empty or contain one etag per manifest (",
                         request->manifests_size(), "), got ",
                         request->etags_size()));
      for (int i = 0; i < request->etags_size(); ++i)
        apply_items[i].etag = request->etags(i);
      ASSIGN_OR_RETURN(std::vector<service::ResourceChange> changes,
                       service::ApplyManifests(call.service_context(),
                                               MakeWriteOptions(call, *request),
                                               apply_items, request->prune()));
      if (request->validate_only()) backend_.memory_limiter.ReleasePermit();
      for (service::ResourceChange& change : changes) {
        RETURN_IF_ERROR(
            InDocument(WaitIfRequested(call, *request, change).status(),
                       response->changes_size()));
        v1::Change& message = *response->add_changes();
        ToProto(change, message);
        RETURN_IF_ERROR(FillDryRunDiff(call, *request, change, message));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Get(ServerContext* context, const v1::GetRequest* request,
                   v1::Resource* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const planner::Kind* kind,
                       planner::FindKind(request->kind()));
      ASSIGN_OR_RETURN(service::ResourceView view,
                       call.Get(*kind, request->namespace_(), request->name()));
      if (request->with_notes() && !call.caller().has_resource_token()) {
        for (std::string& note :
             service::CollectDescribeNotes(call.service_context(), view))
          response->add_notes(std::move(note));
      }
      ToProto(std::move(view), *response);
      return absl::OkStatus();
    });
  }

  grpc::Status List(ServerContext* context, const v1::ListRequest* request,
                    v1::ListResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const planner::Kind* kind,
                       planner::FindKind(request->kind()));
      const service::ResourceQuery query = {
          {kind->name(), request->namespace_(), ""}, request->label_selector()};
      ASSIGN_OR_RETURN(
          service::ResourcePage page,
          call.List(query, request->page_size(), request->page_token()));
      for (service::ResourceView& view : page.items)
        ToProto(std::move(view), *response->add_resources());
      response->set_next_page_token(page.next_page_token);
      return absl::OkStatus();
    });
  }

  grpc::Status Delete(ServerContext* context, const v1::DeleteRequest* request,
                      v1::Change* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key, ParseResourceKey(*request));
      RETURN_IF_ERROR(call.Authorize(Action::kDelete, key));
      ASSIGN_OR_RETURN(
          service::ResourceChange change,
          service::DeleteResource(call.service_context(),
                                  MakeWriteOptions(call, *request), key,
                                  request->etag(), request->orphan()));
      RETURN_IF_ERROR(WaitIfRequested(call, *request, change).status());
      ToProto(change, *response);
      return request->orphan()
                 ? absl::OkStatus()
                 : FillDryRunDiff(call, *request, change, *response);
    });
  }

  grpc::Status Watch(ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* writer) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      service::ResourceQuery query = {
          {"", request->namespace_(), request->name()},
          request->label_selector()};
      if (!request->kind().empty()) {
        ASSIGN_OR_RETURN(const planner::Kind* kind,
                         planner::FindKind(request->kind()));
        query.filter.kind = kind->name();
      }
      return call.Watch(
          query, request->resume_token(), [&](service::WatchEvent event) {
            v1::WatchResponse response;
            response.set_type(static_cast<v1::EventType>(event.type));
            response.set_resume_token(event.resume_token);
            if (event.type == service::WatchEvent::kPut &&
                (request->revision() > 0 || !request->variant().empty())) {
              const storage::Resource& resource = event.view->resource;
              const int64_t revision = request->revision() > 0
                                           ? request->revision()
                                           : resource.latest.number;
              event.view->progress =
                  service::ComputeProgress(call.service_context(), resource,
                                           revision, request->variant());
            }
            if (event.view.has_value())
              ToProto(*std::move(event.view), *response.mutable_resource(),
                      request->omit_spec());
            return writer->Write(response);
          });
    });
  }

  grpc::Status Diff(ServerContext* context, const v1::DiffRequest* request,
                    v1::DiffResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const std::vector<service::ApplyItem> apply_items,
                       AdmitAndAuthorizeManifests(call, *request));
      // Release the permit early: API server requests may be slow, and only one
      // manifest is parsed at a time from here on.
      backend_.memory_limiter.ReleasePermit();
      for (const service::ApplyItem& apply_item : apply_items) {
        const absl::StatusOr<service::ResourceDiff> diff =
            service::DiffManifest(call.service_context(),
                                  apply_item.ToManifest(), request->prune());
        RETURN_IF_ERROR(InDocument(diff.status(), response->diffs_size()));
        api::ToProto(*diff, *response->add_diffs());
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ListRevisions(ServerContext* context,
                             const v1::ListRevisionsRequest* request,
                             v1::ListRevisionsResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key, ParseResourceKey(*request));
      // Require kList, which denies a resource token: history includes
      // revisions that predate the token, and those of deleted resources with
      // the same name.
      RETURN_IF_ERROR(call.Authorize(
          call.caller().has_resource_token() ? Action::kList : Action::kGet,
          key));
      ASSIGN_OR_RETURN(const std::vector<service::HistoryEntry> history,
                       service::ListHistory(call.service_context(), key));
      for (const service::HistoryEntry& entry : history)
        ToProto(entry, *response->add_revisions());
      return absl::OkStatus();
    });
  }

  grpc::Status Rollback(ServerContext* context,
                        const v1::RollbackRequest* request,
                        v1::RollbackResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key, ParseResourceKey(*request));
      RETURN_IF_ERROR(call.AuthorizeCreateOrUpdate(key));
      ASSIGN_OR_RETURN(
          service::ResourceChange change,
          service::RollBackResource(
              call.service_context(), MakeWriteOptions(call, *request), key,
              request->etag(),
              {request->revision(), request->all(), request->prune()}));
      RETURN_IF_ERROR(WaitIfRequested(call, *request, change).status());
      ToProto(change, *response->mutable_change());
      response->set_restored_revision(GetIntAt(change.detail, {}));
      return FillDryRunDiff(call, *request, change,
                            *response->mutable_change());
    });
  }

  grpc::Status Backup(ServerContext* context,
                      const v1::BackupRequest* /*request*/,
                      grpc::ServerWriter<v1::BackupResponse>* writer) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      for (const planner::Kind* kind : planner::GetAllKinds())
        RETURN_IF_ERROR(call.Authorize(Action::kList, {kind->name(), "", ""}));
      ASSIGN_OR_RETURN(const FileDescriptor backup_file,
                       call.service_context().store.CreateBackup());
      return SendFile(backup_file, *writer);
    });
  }

  grpc::Status ListKinds(ServerContext* context,
                         const v1::ListKindsRequest* /*request*/,
                         v1::ListKindsResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      for (const planner::Kind* kind : call.service_context().scope.kinds)
        response->add_kinds()->mutable_names()->Assign(kind->names().begin(),
                                                       kind->names().end());
      return absl::OkStatus();
    });
  }

 private:
  const Backend& backend_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewResourceService(const Backend& backend) {
  return WrapWithAdmissionController(
      backend, v1::ResourceService::service_full_name(),
      std::make_unique<ResourceService>(backend));
}

}  // namespace mutant::api
