// Create, Get, List, Update and Delete for a kind that has its own protobuf
// message type, such as v1::Mutation.

#ifndef SERVER_API_GRPC_STANDARD_METHODS_H_
#define SERVER_API_GRPC_STANDARD_METHODS_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "google/protobuf/field_mask.pb.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "server/api/grpc/diff_conversion.h"
#include "server/api/grpc/grpc_handler.h"
#include "server/planner/resource_body.h"
#include "server/service/resources/apply.h"

namespace mutant::api {

// Returns the JSON name of the field of `message` whose proto or camelCase name
// is `name`. INVALID_ARGUMENT on update_mask: no such field.
absl::StatusOr<std::string> ResolveMaskField(
    const google::protobuf::Descriptor& message, std::string_view name);

// Converts `mask` to JSON paths in a resource body. "*" selects labels,
// annotations and spec. The "spec." prefix of a spec field is optional.
absl::StatusOr<std::vector<std::vector<std::string>>> ResolveMaskPaths(
    const google::protobuf::FieldMask& mask,
    const google::protobuf::Descriptor& spec);

// Builds a resource body. A variant's `instances` defaults to 1.
absl::StatusOr<Json> MakeResourceBody(StringMap labels, StringMap annotations,
                                      const google::protobuf::Message& spec);

template <typename Message>
class StandardMethods {
 public:
  // `field` is the request field that contains the message; errors name it.
  StandardMethods(const planner::Kind& kind, std::string_view field)
      : kind_(kind), name_field_(absl::StrCat(field, ".name")) {}

  static void ToProto(const service::ResourceView& view, Message& message) {
    FillMessage(view.manifest, view.etag, view.progress, message);
  }

  template <typename Request>
  absl::Status Create(AuthenticatedCall& call, const Request& request,
                      const Message& input, Message& response) const {
    ASSIGN_OR_RETURN(
        const service::Key key,
        call.MakeAuthorizedKey(auth::Action::kCreate, kind_, input.namespace_(),
                               input.name(), name_field_));
    ASSIGN_OR_RETURN(Json body, ConvertMessageToBody(input));
    ASSIGN_OR_RETURN(
        const planner::AdmittedManifest admitted,
        planner::AdmitResource(kind_, key.ns, key.name, std::move(body)));
    ASSIGN_OR_RETURN(
        service::ResourceChange change,
        service::CreateResource(call.service_context(),
                                MakeWriteOptions(call, request), admitted));
    return WaitAndFillResponse(call, request, change, response);
  }

  template <typename Request>
  absl::Status Get(AuthenticatedCall& call, const Request& request,
                   Message& response) const {
    ASSIGN_OR_RETURN(const service::ResourceView view,
                     call.Get(kind_, request.namespace_(), request.name()));
    ToProto(view, response);
    return absl::OkStatus();
  }

  template <typename Request, typename Response>
  absl::Status List(AuthenticatedCall& call, const Request& request,
                    google::protobuf::RepeatedPtrField<Message>& items,
                    Response& response) const {
    ASSIGN_OR_RETURN(const service::ResourcePage page,
                     call.List({{kind_.name(), request.namespace_(), ""},
                                request.label_selector()},
                               request.page_size(), request.page_token()));
    for (const service::ResourceView& view : page.items)
      ToProto(view, *items.Add());
    response.set_next_page_token(page.next_page_token);
    return absl::OkStatus();
  }

  template <typename Request>
  absl::Status Update(AuthenticatedCall& call, const Request& request,
                      const Message& input, Message& response) const {
    ASSIGN_OR_RETURN(
        const service::Key key,
        call.MakeAuthorizedKey(auth::Action::kUpdate, kind_, input.namespace_(),
                               input.name(), name_field_));
    ASSIGN_OR_RETURN(const Json body, ConvertMessageToBody(input));
    ASSIGN_OR_RETURN(
        const auto mask,
        ResolveMaskPaths(request.update_mask(), *input.spec().GetDescriptor()));
    ASSIGN_OR_RETURN(
        service::ResourceChange change,
        service::UpdateResource(
            call.service_context(), MakeWriteOptions(call, request), key,
            request.etag().empty() ? input.etag() : request.etag(), body,
            mask));
    return WaitAndFillResponse(call, request, change, response);
  }

  template <typename Request>
  absl::Status Delete(AuthenticatedCall& call, const Request& request,
                      bool orphan) const {
    ASSIGN_OR_RETURN(
        const service::Key key,
        call.MakeAuthorizedKey(auth::Action::kDelete, kind_,
                               request.namespace_(), request.name()));
    ASSIGN_OR_RETURN(service::ResourceChange change,
                     service::DeleteResource(call.service_context(),
                                             MakeWriteOptions(call, request),
                                             key, request.etag(), orphan));
    return WaitIfRequested(call, request, change).status();
  }

  // Waits if `request` specifies a wait. Fills `response` with the resource as
  // of the end of the wait or, without a wait, as of the write.
  template <typename Request>
  static absl::Status WaitAndFillResponse(const AuthenticatedCall& call,
                                          const Request& request,
                                          service::ResourceChange& change,
                                          Message& response) {
    ASSIGN_OR_RETURN(std::optional<storage::Resource> resource,
                     WaitIfRequested(call, request, change));
    if constexpr (requires { response.diff(); }) {
      response.mutable_notes()->Assign(change.notes.begin(),
                                       change.notes.end());
      RETURN_IF_ERROR(FillDryRunDiff(call, request, change, response));
    }
    if (!resource.has_value() && change.detail.is_object()) {
      FillMessage(change.detail, change.etag, change.progress, response);
      return absl::OkStatus();
    }
    if (!resource.has_value()) {
      ASSIGN_OR_RETURN(
          resource, service::GetResource(call.service_context(), change.key));
    }
    ToProto(service::BuildResourceView(call.service_context(),
                                       *std::move(resource)),
            response);
    return absl::OkStatus();
  }

 private:
  static absl::StatusOr<Json> ConvertMessageToBody(const Message& message) {
    return MakeResourceBody(
        {message.labels().begin(), message.labels().end()},
        {message.annotations().begin(), message.annotations().end()},
        message.spec());
  }

  static void FillMessage(const Json& manifest, const std::string& etag,
                          const service::Progress& progress, Message& message) {
    const Json& metadata = GetValueAt(manifest, {"metadata"});
    ConvertJsonToMessage(metadata, message);
    ConvertJsonToMessage(GetValueAt(manifest, {"spec"}),
                         *message.mutable_spec());
    ConvertJsonToMessage(GetValueAt(manifest, {"status"}),
                         *message.mutable_status());
    ConvertJsonToMessage(GetValueAt(metadata, {"creationTimestamp"}),
                         *message.mutable_create_time());
    message.set_revision(GetIntAt(metadata, {"generation"}));
    message.set_etag(etag);
    api::ToProto(progress, *message.mutable_progress());
  }

  const planner::Kind& kind_;
  const std::string name_field_;
};

}  // namespace mutant::api

#endif  // SERVER_API_GRPC_STANDARD_METHODS_H_
