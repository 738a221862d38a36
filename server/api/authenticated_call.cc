#include "server/api/authenticated_call.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status_macros.h"

namespace mutant::api {
namespace {

constexpr absl::Duration kMaxWaitTimeout = absl::Minutes(10);
constexpr int kMaxWatchesPerResourceToken = 200;
// Higher, because all peers of a key ring share one token.
constexpr int kMaxWatchesPerKeyRingToken = 1100;

bool IsExemptFromAudit(std::string_view method) {
  return std::ranges::any_of(
             std::array{"Get", "List", "Watch", "Diff"},
             [&](const char* verb) { return method.starts_with(verb); }) &&
         method != "WatchKeys";
}

}  // namespace

absl::Status AuthenticatedCall::Serve(const Backend& backend,
                                      const RequestInfo& request_info,
                                      Handler handler) {
  const absl::Time start_time = absl::Now();
  absl::StatusOr<auth::Caller> caller =
      backend.authenticator.Authenticate(request_info.authorization);
  absl::Status status = caller.status();
  std::optional<AuthenticatedCall> call;
  if (caller.ok())
    status = call.emplace(backend, request_info, *std::move(caller))
                 .RunHandler(handler);
  // Release before the response is sent: the client may read it slowly.
  backend.memory_limiter.ReleasePermit();
  backend.metrics.RecordCall(request_info.method, status.code(),
                             absl::Now() - start_time);
  if (absl::IsDataLoss(status) || absl::IsResourceExhausted(status))
    LogError("call failed", {{"error", status.message()}});
  if (!IsExemptFromAudit(request_info.method)) {
    LogInfo("audit",
            {{"method", request_info.method},
             {"caller", call.has_value() ? call->caller_.name() : ""},
             {"from", request_info.get_peer_address()},
             {"resources",
              call.has_value() ? absl::StrJoin(call->audited_keys_, ", ") : ""},
             {"code", absl::StatusCodeToString(status.code())}});
  }
  return status;
}

absl::Status AuthenticatedCall::RunHandler(Handler handler) {
  if (!request_info_.method.starts_with("Watch")) return handler(*this);
  const int token_watch_limit = request_info_.method == "WatchKeys"
                                    ? kMaxWatchesPerKeyRingToken
                                    : kMaxWatchesPerResourceToken;
  const std::string caller_identity = caller_.identity();
  RETURN_IF_ERROR(backend_.watch_quota.Acquire(
      caller_identity, caller_.has_resource_token() ? token_watch_limit
                                                    : WatchQuota::kMaxWatches));
  const absl::Cleanup release_quota = [&] {
    backend_.watch_quota.Release(caller_identity);
  };
  return handler(*this);
}

absl::Status AuthenticatedCall::Authorize(auth::Action action,
                                          const service::Key& key) {
  if (audited_keys_.empty() || audited_keys_.back() != key)
    audited_keys_.push_back(key);
  return caller_.Authorize(action, key);
}

absl::Status AuthenticatedCall::AuthorizeCreateOrUpdate(
    const service::Key& key) {
  if (!caller_.is_service_account())
    return Authorize(auth::Action::kUpdate, key);
  return Authorize(
      absl::IsNotFound(service::GetResource(service_context(), key).status())
          ? auth::Action::kCreate
          : auth::Action::kUpdate,
      key);
}

absl::StatusOr<service::Key> AuthenticatedCall::MakeAuthorizedKey(
    auth::Action action, const planner::Kind& kind, std::string_view ns,
    std::string_view name, std::string_view name_field) {
  ASSIGN_OR_RETURN(service::Key key,
                   service::MakeKey(kind, ns, name, name_field));
  RETURN_IF_ERROR(Authorize(action, key));
  return key;
}

absl::StatusOr<storage::Resource> AuthenticatedCall::WaitForCondition(
    service::WaitCondition condition, service::ResourceChange& change,
    std::string_view label) const {
  backend_.memory_limiter.ReleasePermit();
  // Time out shortly before the client's deadline, so that the client receives
  // the cause instead of a bare DEADLINE_EXCEEDED.
  const absl::Duration client_timeout = call_context().deadline - start_time_;
  return service::WaitForChange(
      service_context(), change, label, condition,
      {start_time_ +
           std::min(client_timeout -
                        std::min(client_timeout / 10, absl::Milliseconds(500)),
                    kMaxWaitTimeout),
       call_context().is_cancelled});
}

absl::StatusOr<service::ResourceView> AuthenticatedCall::Get(
    const planner::Kind& kind, std::string_view ns, std::string_view name) {
  ASSIGN_OR_RETURN(const service::Key key,
                   MakeAuthorizedKey(auth::Action::kGet, kind, ns, name));
  ASSIGN_OR_RETURN(storage::Resource resource,
                   service::GetResource(service_context(), key));
  RETURN_IF_ERROR(caller_.CheckResourceToken(resource));
  return service::BuildResourceView(service_context(), std::move(resource));
}

absl::StatusOr<service::ResourcePage> AuthenticatedCall::List(
    const service::ResourceQuery& query, int page_size,
    std::string_view page_token) {
  RETURN_IF_ERROR(Authorize(auth::Action::kList, query.filter));
  return service::ListResources(service_context(), query, page_size,
                                page_token);
}

absl::Status AuthenticatedCall::Reauthorize(auth::Action action,
                                            const service::Key& filter,
                                            const storage::Resource& resource) {
  RETURN_IF_ERROR(caller_.CheckServiceAccountToken());
  RETURN_IF_ERROR(
      caller_.Authorize(action, {resource.key.kind, filter.ns, filter.name}));
  return caller_.CheckResourceToken(resource);
}

absl::Status AuthenticatedCall::Watch(
    const service::ResourceQuery& query, std::string_view resume_token,
    absl::FunctionRef<bool(service::WatchEvent)> send) {
  RETURN_IF_ERROR(Authorize(auth::Action::kWatch, query.filter));
  return service::WatchResources(
      service_context(), query, resume_token,
      {.is_cancelled = call_context().is_cancelled},
      [&](service::WatchEvent event) {
        if (event.view.has_value())
          RETURN_IF_ERROR(Reauthorize(auth::Action::kWatch, query.filter,
                                      event.view->resource));
        return send(std::move(event))
                   ? absl::OkStatus()
                   : absl::CancelledError("the client closed the stream");
      });
}

}  // namespace mutant::api
