#include "server/api/admission/admission_controller.h"

#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "grpc/byte_buffer.h"
#include "grpcpp/impl/rpc_service_method.h"
#include "grpcpp/server_context.h"
#include "server/api/admission/memory_limiter.h"
#include "server/api/grpc/grpc_handler.h"

namespace mutant::api {
namespace {

// gRPC interceptors run only after a request is parsed, so admission wraps the
// internal types that generated services are built from.
using grpc::internal::MethodHandler;
using grpc::internal::RpcMethod;
using grpc::internal::RpcServiceMethod;

class AdmissionHandler final : public MethodHandler {
 public:
  AdmissionHandler(const Backend& backend,
                   const google::protobuf::MethodDescriptor& method,
                   MethodHandler& inner)
      : backend_(backend), method_(method), inner_(inner) {}

  // Defers parsing to RunHandler, which has the ServerContext that is needed
  // for authentication.
  void* Deserialize(grpc_call* /*call*/, grpc_byte_buffer* bytes,
                    grpc::Status* /*status*/, void** /*data*/) override {
    return bytes;
  }

  void RunHandler(const HandlerParameter& parameters) override {
    auto* const bytes = static_cast<grpc_byte_buffer*>(parameters.request);
    const size_t size = bytes == nullptr ? 0 : grpc_byte_buffer_length(bytes);
    const bool is_large = size >= MemoryLimiter::kLargeRequestBytes;
    grpc::Status status =
        is_large
            ? AdmitRequest(
                  static_cast<grpc::ServerContext*>(parameters.server_context),
                  size)
            : grpc::Status::OK;
    void* request = nullptr;
    if (status.ok()) {
      request =
          inner_.Deserialize(parameters.call->call(), bytes, &status, nullptr);
    } else {
      grpc_byte_buffer_destroy(bytes);
    }
    inner_.RunHandler({parameters.call, parameters.server_context, request,
                       status, nullptr, nullptr});
    if (is_large) backend_.memory_limiter.Release();
  }

 private:
  grpc::Status AdmitRequest(grpc::ServerContext* context, size_t size) const {
    absl::Status status =
        backend_.authenticator.Authenticate(GetAuthorizationHeader(*context))
            .status();
    if (status.ok() && method_.server_streaming())
      status = absl::InvalidArgumentError(absl::StrCat(
          "a streaming method's request must be smaller than 16 KiB, got ",
          size, " bytes"));
    if (status.ok()) status = backend_.memory_limiter.Acquire(size);
    if (status.ok()) return grpc::Status::OK;
    // Record metrics and the audit log entry for the rejected call.
    return ServeGrpcCall(
        backend_, context, [&](AuthenticatedCall&) { return status; },
        method_.name());
  }

  const Backend& backend_;
  const google::protobuf::MethodDescriptor& method_;
  MethodHandler& inner_;
};

class AdmissionController final : public grpc::Service {
 public:
  AdmissionController(const Backend& backend,
                      const google::protobuf::ServiceDescriptor& service,
                      std::unique_ptr<grpc::Service> inner)
      : inner_(std::move(inner)) {
    const auto get_handler = &AdmissionController::GetHandler;
    for (int i = 0; i < service.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *service.method(i);
      const std::string& path = method_paths_.emplace_back(
          absl::StrCat("/", service.full_name(), "/", method.name()));
      AddMethod(new RpcServiceMethod(
          path.c_str(),
          method.server_streaming() ? RpcMethod::SERVER_STREAMING
                                    : RpcMethod::NORMAL_RPC,
          new AdmissionHandler(backend, method, *(*inner_.*get_handler)(i))));
    }
  }

 private:
  const std::unique_ptr<grpc::Service> inner_;
  std::deque<std::string> method_paths_;
};

}  // namespace

std::unique_ptr<grpc::Service> WrapWithAdmissionController(
    const Backend& backend, std::string_view service_name,
    std::unique_ptr<grpc::Service> service) {
  return std::make_unique<AdmissionController>(
      backend,
      *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
          service_name),
      std::move(service));
}

}  // namespace mutant::api
