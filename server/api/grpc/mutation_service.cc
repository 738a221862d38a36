#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "mutant/v1/mutation_service.grpc.pb.h"
#include "server/api/admission/admission_controller.h"
#include "server/api/grpc/services.h"
#include "server/api/grpc/standard_methods.h"
#include "server/kinds/mutation/kind.h"
#include "server/service/variants/promotion.h"
#include "server/service/variants/variant_edits.h"

namespace mutant::api {
namespace {

using auth::Action;
using grpc::ServerContext;
using planner::mutation::GetMutationKind;

constexpr absl::Duration kMaxTtl = absl::Hours(24 * 3650);

absl::StatusOr<service::VariantEdit> ParseVariantEdit(
    const v1::PutVariantRequest& request, absl::Time now) {
  absl::StatusOr<Json> variant = ConvertMessageToJson(request.variant());
  RETURN_IF_ERROR(UnderField("variant", variant.status()));
  service::VariantEdit edit = {
      *std::move(variant),
      {},
      {request.unset_env().begin(), request.unset_env().end()}};
  if (request.restart()) {
    edit.restart = true;
    edit.precondition = service::VariantEdit::kMustExist;
  }
  if (request.has_ttl()) {
    const absl::Duration ttl = absl::Seconds(request.ttl().seconds()) +
                               absl::Nanoseconds(request.ttl().nanos());
    if (ttl <= absl::ZeroDuration() || ttl > kMaxTtl)
      return FieldError("ttl",
                        absl::StrCat("must be greater than 0s and at most ",
                                     absl::FormatDuration(kMaxTtl), ", got ",
                                     absl::FormatDuration(ttl)));
    if (request.variant().has_expires_at())
      return FieldError("ttl", "is mutually exclusive with variant.expires_at");
    edit.variant["expiresAt"] =
        FormatTimestamp(now + ttl + absl::Milliseconds(999));
  }
  const google::protobuf::Descriptor& descriptor = *v1::Variant::descriptor();
  for (const std::string& path : request.update_mask().paths()) {
    if (path == "*") {
      for (int i = 0; i < descriptor.field_count(); ++i)
        edit.cleared_fields.emplace_back(descriptor.field(i)->json_name());
    } else {
      ASSIGN_OR_RETURN(edit.cleared_fields.emplace_back(),
                       ResolveMaskField(descriptor, path));
    }
  }
  return edit;
}

template <typename Request>
absl::Status WaitAndFillVariantChange(const AuthenticatedCall& call,
                                      const Request& request,
                                      service::ResourceChange& change,
                                      const std::string& label,
                                      v1::VariantChange& response) {
  ASSIGN_OR_RETURN(const std::optional<storage::Resource> resource_after_wait,
                   WaitIfRequested(call, request, change, label));
  response.set_outcome(static_cast<v1::Outcome>(change.outcome));
  response.set_etag(change.etag);
  response.set_revision(change.revision);
  ToProto(change.progress, *response.mutable_progress());
  response.mutable_notes()->Assign(change.notes.begin(), change.notes.end());
  RETURN_IF_ERROR(FillDryRunDiff(call, request, change, response));
  if (change.detail.is_null()) return absl::OkStatus();
  ConvertJsonToMessage(change.detail, *response.mutable_variant());
  if (resource_after_wait.has_value())
    ConvertJsonToMessage(
        FindElementByField(
            GetValueAt(ParseJsonOrNull(resource_after_wait->sync_report.status),
                       {"variants"}),
            "label", label),
        *response.mutable_status());
  return absl::OkStatus();
}

class MutationService final : public v1::MutationService::Service {
 public:
  explicit MutationService(const Backend& backend) : backend_(backend) {}

  grpc::Status CreateMutation(ServerContext* context,
                              const v1::CreateMutationRequest* request,
                              v1::Mutation* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Create(call, *request, request->mutation(),
                                      *response);
    });
  }

  grpc::Status GetMutation(ServerContext* context,
                           const v1::GetMutationRequest* request,
                           v1::Mutation* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Get(call, *request, *response);
    });
  }

  grpc::Status ListMutations(ServerContext* context,
                             const v1::ListMutationsRequest* request,
                             v1::ListMutationsResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.List(call, *request,
                                    *response->mutable_mutations(), *response);
    });
  }

  grpc::Status UpdateMutation(ServerContext* context,
                              const v1::UpdateMutationRequest* request,
                              v1::Mutation* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Update(call, *request, request->mutation(),
                                      *response);
    });
  }

  grpc::Status DeleteMutation(ServerContext* context,
                              const v1::DeleteMutationRequest* request,
                              google::protobuf::Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Delete(call, *request, request->orphan());
    });
  }

  grpc::Status WatchMutations(
      ServerContext* context, const v1::WatchMutationsRequest* request,
      grpc::ServerWriter<v1::WatchMutationsResponse>* writer) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      const service::ResourceQuery query = {
          {GetMutationKind().name(), request->namespace_(), request->name()},
          request->label_selector()};
      return call.Watch(
          query, request->resume_token(), [&](service::WatchEvent event) {
            v1::WatchMutationsResponse response;
            response.set_type(static_cast<v1::EventType>(event.type));
            response.set_resume_token(event.resume_token);
            if (event.view.has_value())
              StandardMethods<v1::Mutation>::ToProto(
                  *std::exchange(event.view, std::nullopt),
                  *response.mutable_mutation());
            return writer->Write(response);
          });
    });
  }

  grpc::Status PutVariant(ServerContext* context,
                          const v1::PutVariantRequest* request,
                          v1::VariantChange* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kEditVariants, *request));
      ASSIGN_OR_RETURN(
          const service::VariantEdit edit,
          ParseVariantEdit(*request, call.service_context().Now()));
      ASSIGN_OR_RETURN(service::ResourceChange change,
                       service::PutVariant(call.service_context(),
                                           MakeWriteOptions(call, *request),
                                           key, request->etag(), edit));
      return WaitAndFillVariantChange(call, *request, change,
                                      request->variant().label(), *response);
    });
  }

  grpc::Status DeleteVariant(ServerContext* context,
                             const v1::DeleteVariantRequest* request,
                             v1::VariantChange* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kEditVariants, *request));
      ASSIGN_OR_RETURN(
          service::ResourceChange change,
          service::DeleteVariant(
              call.service_context(), MakeWriteOptions(call, *request), key,
              request->etag(), request->label(), request->allow_missing()));
      return WaitAndFillVariantChange(call, *request, change, request->label(),
                                      *response);
    });
  }

  grpc::Status PromoteVariant(ServerContext* context,
                              const v1::PromoteVariantRequest* request,
                              v1::Mutation* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kUpdate, *request));
      ASSIGN_OR_RETURN(
          service::ResourceChange change,
          service::PromoteVariant(
              call.service_context(), MakeWriteOptions(call, *request), key,
              request->etag(),
              {request->label(), request->force(), request->remove_others()}));
      return StandardMethods<v1::Mutation>::WaitAndFillResponse(
          call, *request, change, *response);
    });
  }

  grpc::Status RotateToken(ServerContext* context,
                           const v1::RotateTokenRequest* request,
                           v1::RotateTokenResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(
          const service::Key key,
          call.MakeAuthorizedKey(Action::kRotateToken, GetMutationKind(),
                                 request->namespace_(), request->name()));
      ASSIGN_OR_RETURN(*response->mutable_token(),
                       backend_.tokens.Rotate(MakeWriteOptions(call, *request),
                                              key, request->etag()));
      return absl::OkStatus();
    });
  }

 private:
  template <typename Request>
  static absl::StatusOr<service::Key> AuthorizeRequest(AuthenticatedCall& call,
                                                       Action action,
                                                       const Request& request) {
    return call.MakeAuthorizedKey(action, GetMutationKind(),
                                  request.namespace_(), request.mutation(),
                                  "mutation");
  }

  const Backend& backend_;
  const StandardMethods<v1::Mutation> standard_methods_{GetMutationKind(),
                                                        "mutation"};
};

}  // namespace

std::unique_ptr<grpc::Service> NewMutationService(const Backend& backend) {
  return WrapWithAdmissionController(
      backend, v1::MutationService::service_full_name(),
      std::make_unique<MutationService>(backend));
}

}  // namespace mutant::api
