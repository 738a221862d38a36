#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "mutant/v1/key_service.grpc.pb.h"
#include "server/api/admission/admission_controller.h"
#include "server/api/grpc/services.h"
#include "server/api/grpc/standard_methods.h"
#include "server/kinds/key_ring/kind.h"
#include "server/kinds/kind_registry.h"
#include "server/kinds/unlock_node/kind.h"
#include "server/service/keys/key_secrets.h"

namespace mutant::api {
namespace {

using auth::Action;
using google::protobuf::Empty;
using grpc::ServerContext;
using planner::key_ring::GetControllerStateKind;

v1::Keys MakeKeysMessage(const service::RingKeys& keys) {
  v1::Keys message;
  message.set_current_id(keys.current_id);
  message.mutable_keys()->insert(keys.keys.begin(), keys.keys.end());
  return message;
}

class KeyService final : public v1::KeyService::Service {
 public:
  explicit KeyService(const Backend& backend) : backend_(backend) {}

  grpc::Status CreateControllerState(
      ServerContext* context, const v1::CreateControllerStateRequest* request,
      v1::ControllerState* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Create(call, *request,
                                      request->controller_state(), *response);
    });
  }

  grpc::Status GetControllerState(ServerContext* context,
                                  const v1::GetControllerStateRequest* request,
                                  v1::ControllerState* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Get(call, *request, *response);
    });
  }

  grpc::Status ListControllerStates(
      ServerContext* context, const v1::ListControllerStatesRequest* request,
      v1::ListControllerStatesResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.List(
          call, *request, *response->mutable_controller_states(), *response);
    });
  }

  grpc::Status UpdateControllerState(
      ServerContext* context, const v1::UpdateControllerStateRequest* request,
      v1::ControllerState* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Update(call, *request,
                                      request->controller_state(), *response);
    });
  }

  grpc::Status DeleteControllerState(
      ServerContext* context, const v1::DeleteControllerStateRequest* request,
      Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      return standard_methods_.Delete(call, *request, /*orphan=*/false);
    });
  }

  grpc::Status FetchKeys(ServerContext* context, const v1::PeerRequest* request,
                         v1::Keys* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kUseKeys, *request));
      ASSIGN_OR_RETURN(
          const service::RingKeys keys,
          service::FetchKeys(call.service_context(), key, request->peer(),
                             call.call_context()));
      *response = MakeKeysMessage(keys);
      return absl::OkStatus();
    });
  }

  grpc::Status WatchKeys(ServerContext* context, const v1::PeerRequest* request,
                         grpc::ServerWriter<v1::Keys>* writer) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kUseKeys, *request));
      return service::WatchKeys(
          call.service_context(), key, request->peer(), call.call_context(),
          [&](const storage::Resource& resource,
              const service::RingKeys& keys) {
            RETURN_IF_ERROR(call.Reauthorize(Action::kUseKeys, key, resource));
            return writer->Write(MakeKeysMessage(keys))
                       ? absl::OkStatus()
                       : absl::CancelledError("the client closed the stream");
          });
    });
  }

  grpc::Status ReportKeys(ServerContext* context,
                          const v1::ReportKeysRequest* request,
                          Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kUseKeys, *request));
      if (request->leaving())
        return service::RemovePeer(call.service_context(), key, request->peer(),
                                   /*allow_missing=*/true);
      return service::ReportKeys(
          call.service_context(), key, request->peer(), request->signing(),
          {request->held().begin(), request->held().end()},
          call.call_context());
    });
  }

  grpc::Status RemovePeer(ServerContext* context,
                          const v1::PeerRequest* request,
                          Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kManageKeys, *request));
      return service::RemovePeer(call.service_context(), key, request->peer(),
                                 /*allow_missing=*/false);
    });
  }

  grpc::Status RotateKeys(ServerContext* context,
                          const v1::RotateKeysRequest* request,
                          Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const planner::Kind* kind,
                       request->kind().empty()
                           ? &GetControllerStateKind()
                           : planner::FindKind(request->kind()));
      ASSIGN_OR_RETURN(
          const service::Key key,
          AuthorizeRequest(call, Action::kManageKeys, *request, *kind));
      return service::RequestRotation(call.service_context(), key);
    });
  }

  grpc::Status ImportKeys(ServerContext* context,
                          const v1::ImportKeysRequest* request,
                          Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kManageKeys, *request));
      RETURN_IF_ERROR(call.AuthorizeCreateOrUpdate(key));
      std::vector<std::pair<std::string, std::string>> keys;
      for (const v1::Key& imported_key : request->keys())
        keys.emplace_back(imported_key.id(), imported_key.value());
      return service::ImportKeys(call.service_context(),
                                 call.caller().MakeAuthor(), key, keys);
    });
  }

  grpc::Status RevokeKey(ServerContext* context,
                         const v1::RevokeKeyRequest* request,
                         Empty* /*response*/) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(const service::Key key,
                       AuthorizeRequest(call, Action::kManageKeys, *request));
      return service::RevokeKey(call.service_context(), key, request->id());
    });
  }

  grpc::Status RetireKeys(ServerContext* context,
                          const v1::RetireKeysRequest* request,
                          v1::RetireKeysResponse* response) override {
    return ServeGrpcCall(backend_, context, [&](AuthenticatedCall& call) {
      ASSIGN_OR_RETURN(
          const service::Key key,
          AuthorizeRequest(call, Action::kManageKeys, *request,
                           planner::unlock_node::GetUnlockNodeKind()));
      ASSIGN_OR_RETURN(const int64_t min_version,
                       service::RetireVersions(call.service_context(), key,
                                               request->below()));
      response->set_below(min_version);
      return absl::OkStatus();
    });
  }

 private:
  template <typename Request>
  static absl::StatusOr<service::Key> AuthorizeRequest(
      AuthenticatedCall& call, Action action, const Request& request,
      const planner::Kind& kind = GetControllerStateKind()) {
    return call.MakeAuthorizedKey(action, kind, request.namespace_(),
                                  request.name());
  }

  const Backend& backend_;
  const StandardMethods<v1::ControllerState> standard_methods_{
      GetControllerStateKind(), "controller_state"};
};

}  // namespace

std::unique_ptr<grpc::Service> NewKeyService(const Backend& backend) {
  return WrapWithAdmissionController(backend,
                                     v1::KeyService::service_full_name(),
                                     std::make_unique<KeyService>(backend));
}

}  // namespace mutant::api
