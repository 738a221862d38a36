#include "server/api/http/rest.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/keyed_list.h"
#include "manifest/limits.h"
#include "manifest/resource_status.h"
#include "re2/re2.h"
#include "server/kinds/mutation/kind.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/git_ownership.h"
#include "server/service/resources/apply.h"
#include "server/service/variants/variant_edits.h"

namespace mutant::api {
namespace {

using auth::Action;
using planner::mutation::GetMutationKind;

struct RestRequest {
  AuthenticatedCall& call;
  std::string ns;
  std::string name;
  std::string label;
  const std::string& raw_body;

  absl::StatusOr<service::Key> MakeAuthorizedKey(Action action) const {
    return call.MakeAuthorizedKey(action, GetMutationKind(), ns, name);
  }
  service::WriteOptions MakeWriteOptions() const {
    return {call.caller().MakeAuthor()};
  }

  absl::StatusOr<Json> ParseBody(
      const std::vector<std::string_view>& allowed_fields) const {
    absl::StatusOr<Json> parsed = ParseJson(raw_body);
    if (!parsed.ok())
      return FieldError("request body", parsed.status().message());
    Json body = *std::move(parsed);
    RETURN_IF_ERROR(CheckJsonLimits(body));
    RETURN_IF_ERROR(Field(body, "request body").CheckObject());
    RETURN_IF_ERROR(Field(body).CheckKnownKeys(allowed_fields));
    return body;
  }
};

Json ToStringOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json MakeMutationJson(const RestRequest& request,
                      const service::ResourceView& view) {
  const std::string& tracking_label =
      request.call.service_context().git_tracking_label;
  const Json& metadata = GetValueAt(view.manifest, {"metadata"});
  const ResourceStatus status =
      ResourceStatus::Parse(GetValueAt(view.manifest, {"status"}));
  const bool has_custom_resource = !view.resource.sync_cursor.cr_uid.empty();
  const bool variants_read_only =
      has_custom_resource &&
      service::AreVariantsManagedByGit(metadata, tracking_label);
  std::map<std::string_view, const VariantStatus*> status_by_label;
  for (const VariantStatus& variant_status : status.variants)
    status_by_label.emplace(variant_status.label, &variant_status);
  Json variants = Json::array();
  for (Json variant : GetListAt(view.manifest, {"spec", "variants"})) {
    const std::string label = GetStringAt(variant, {"label"});
    const auto it = status_by_label.find(label);
    variant["status"] = it != status_by_label.end()
                            ? it->second->ToJson()
                            : VariantStatus{.label = label,
                                            .state = "Progressing",
                                            .message = view.progress.message}
                                  .ToJson();
    variant["readOnly"] = variants_read_only;
    variants.push_back(std::move(variant));
  }
  return {{"name", GetValueAt(metadata, {"name"})},
          {"namespace", GetValueAt(metadata, {"namespace"})},
          {"deployment", GetValueAt(view.manifest, {"spec", "deployment"})},
          {"variants", std::move(variants)},
          {"secret", ToStringOrNull(status.token_secret)},
          {"summary", ToStringOrNull(status.summary)},
          {"message", ToStringOrNull(status.message)},
          {"readOnly",
           has_custom_resource &&
               !service::FindGitOpsMarker(metadata, tracking_label).empty()},
          {"variantsEditable", !variants_read_only}};
}

absl::StatusOr<Json> ListMutations(const RestRequest& request) {
  Json mutations = Json::array();
  service::ResourcePage page;
  do {
    ASSIGN_OR_RETURN(
        page,
        request.call.List({{GetMutationKind().name(), request.ns, ""}},
                          /*page_size=*/0, std::string(page.next_page_token)));
    for (const service::ResourceView& view : page.items)
      mutations.push_back(MakeMutationJson(request, view));
  } while (!page.next_page_token.empty());
  return mutations;
}

absl::StatusOr<Json> GetMutation(const RestRequest& request) {
  ASSIGN_OR_RETURN(
      const service::ResourceView view,
      request.call.Get(GetMutationKind(), request.ns, request.name));
  return MakeMutationJson(request, view);
}

absl::StatusOr<Json> CreateMutation(const RestRequest& request) {
  ASSIGN_OR_RETURN(Json spec,
                   request.ParseBody({"name", "deployment", "variants"}));
  ASSIGN_OR_RETURN(const std::string name, Field(spec)["name"].GetString());
  ASSIGN_OR_RETURN(const service::Key key,
                   request.call.MakeAuthorizedKey(
                       Action::kCreate, GetMutationKind(), request.ns, name));
  spec.erase("name");
  ASSIGN_OR_RETURN(const planner::AdmittedManifest admitted,
                   planner::AdmitResource(GetMutationKind(), key.ns, key.name,
                                          {{"spec", std::move(spec)}}));
  RETURN_IF_ERROR(service::CreateResource(request.call.service_context(),
                                          request.MakeWriteOptions(), admitted)
                      .status());
  ASSIGN_OR_RETURN(storage::Resource created,
                   service::GetResource(request.call.service_context(), key));
  return MakeMutationJson(
      request, service::BuildResourceView(request.call.service_context(),
                                          std::move(created)));
}

absl::StatusOr<Json> DeleteMutation(const RestRequest& request) {
  ASSIGN_OR_RETURN(const service::Key key,
                   request.MakeAuthorizedKey(Action::kDelete));
  RETURN_IF_ERROR(service::DeleteResource(request.call.service_context(),
                                          request.MakeWriteOptions(), key, "",
                                          /*orphan=*/false)
                      .status());
  return Json();
}

absl::StatusOr<Json> ListVariants(const RestRequest& request) {
  ASSIGN_OR_RETURN(Json mutation, GetMutation(request));
  return std::move(mutation["variants"]);
}

absl::StatusOr<Json> GetVariant(const RestRequest& request) {
  ASSIGN_OR_RETURN(const Json variants, ListVariants(request));
  const Json& variant = FindElementByField(variants, "label", request.label);
  if (variant.is_null())
    return service::MakeVariantNotFoundError(
        {GetMutationKind().name(), request.ns, request.name}, request.label);
  return variant;
}

// Creates a variant for POST (no label in the path) or updates one for PATCH.
absl::StatusOr<Json> PutVariant(const RestRequest& request) {
  ASSIGN_OR_RETURN(const service::Key key,
                   request.MakeAuthorizedKey(Action::kEditVariants));
  service::VariantEdit edit = {
      .variant = {},
      .precondition = request.label.empty()
                          ? service::VariantEdit::kMustNotExist
                          : service::VariantEdit::kMustExist};
  ASSIGN_OR_RETURN(
      edit.variant,
      request.ParseBody(planner::mutation::GetVariantFieldNames()));
  RemoveNullFields(edit.variant);
  RETURN_IF_ERROR(Field(edit.variant)["env"].GetStringMap().status());
  if (!request.label.empty()) edit.variant["label"] = request.label;
  ASSIGN_OR_RETURN(
      service::ResourceChange change,
      service::PutVariant(request.call.service_context(),
                          request.MakeWriteOptions(), key, "", edit));
  return std::move(change.detail);
}

absl::StatusOr<Json> DeleteVariant(const RestRequest& request) {
  ASSIGN_OR_RETURN(const service::Key key,
                   request.MakeAuthorizedKey(Action::kEditVariants));
  RETURN_IF_ERROR(service::DeleteVariant(request.call.service_context(),
                                         request.MakeWriteOptions(), key, "",
                                         request.label,
                                         /*allow_missing=*/false)
                      .status());
  return Json();
}

struct RestRoute {
  // The number of path segments after "mutations".
  int depth;
  std::string_view http_method;
  std::string_view rpc_method;
  absl::StatusOr<Json> (*handler)(const RestRequest&);
  int success_code;
};

constexpr RestRoute kRoutes[] = {
    {0, "GET", "ListMutations", ListMutations, 200},
    {0, "POST", "CreateMutation", CreateMutation, 201},
    {1, "GET", "GetMutation", GetMutation, 200},
    {1, "DELETE", "DeleteMutation", DeleteMutation, 204},
    {2, "GET", "ListVariants", ListVariants, 200},
    {2, "POST", "PutVariant", PutVariant, 201},
    {3, "GET", "GetVariant", GetVariant, 200},
    {3, "PATCH", "PutVariant", PutVariant, 200},
    {3, "DELETE", "DeleteVariant", DeleteVariant, 204}};

int ToHttpStatusCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    // 403 if the token is valid for this Mutation but may not set the field
    // that the error names; otherwise 401.
    case absl::StatusCode::kPermissionDenied:
      return FieldOf(status).empty() ? 401 : 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

RestResponse ServeRest(const Backend& backend, RequestInfo request_info,
                       std::string_view http_method, const std::string& path,
                       const std::string& body) {
  static const LazyRE2 kPathPattern = {
      "/api/v1/namespaces/([^/]+)/mutations(?:/([^/]+)(/variants(?:/([^/"
      "]+))?)?)?/?"};
  std::string ns;
  std::string name;
  std::string variants_suffix;
  std::string label;
  if (!RE2::FullMatch(path, *kPathPattern, &ns, &name, &variants_suffix,
                      &label))
    return {404, {{"error", "no route matches the request path"}}};
  const int depth = static_cast<int>(!name.empty()) +
                    static_cast<int>(!variants_suffix.empty()) +
                    static_cast<int>(!label.empty());
  const RestRoute* route =
      std::ranges::find_if(kRoutes, [&](const RestRoute& candidate) {
        return candidate.depth == depth && candidate.http_method == http_method;
      });
  if (route == std::end(kRoutes))
    return {405, {{"error", "HTTP method not allowed for this path"}}};

  RestResponse response = {route->success_code};
  request_info.method = route->rpc_method;
  const absl::Status status = AuthenticatedCall::Serve(
      backend, request_info, [&](AuthenticatedCall& call) {
        RETURN_IF_ERROR(backend.memory_limiter.Acquire(body.size()));
        const absl::Cleanup release_memory = [&] {
          backend.memory_limiter.Release();
        };
        ASSIGN_OR_RETURN(response.body,
                         route->handler({call, ns, name, label, body}));
        return absl::OkStatus();
      });
  if (status.ok()) return response;
  return {ToHttpStatusCode(status), {{"error", status.message()}}};
}

}  // namespace mutant::api
