#include "server/api/grpc/grpc_handler.h"

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "base/crypto.h"
#include "base/text.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "manifest/field_error.h"

namespace mutant::api {
namespace {

// Clients reject trailers larger than 8 KiB. The trailers contain the message
// twice, in escaped form.
constexpr size_t kMaxMessageBytes = 1500;

grpc::Status ToGrpcStatus(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  v1::ErrorStatus error;
  error.set_code(status.raw_code());
  error.set_message(TruncateString(status.message(), kMaxMessageBytes));
  v1::ErrorDetail detail;
  detail.set_field(TruncateString(FieldOf(status), 500));
  if (const std::optional<int> document_index = DocumentOf(status))
    detail.set_document(*document_index);
  detail.set_stored(WasStored(status));
  const bool has_details =
      detail.ByteSizeLong() > 0 && error.add_details()->PackFrom(detail);
  return {static_cast<grpc::StatusCode>(status.code()), error.message(),
          has_details ? error.SerializeAsString() : ""};
}

}  // namespace

grpc::Status ServeGrpcCall(const Backend& backend, grpc::ServerContext* context,
                           AuthenticatedCall::Handler handler,
                           std::string_view method) {
  const RequestInfo request_info = {
      .method = method,
      .authorization = GetAuthorizationHeader(*context),
      .get_peer_address = [context] { return context->peer(); },
      .call_context = {absl::FromChrono(context->deadline()),
                       [context] { return context->IsCancelled(); }}};
  return ToGrpcStatus(AuthenticatedCall::Serve(backend, request_info, handler));
}

std::string_view GetAuthorizationHeader(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

std::string ComputeRequestDigest(const google::protobuf::Message& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded_stream(&stream);
    coded_stream.SetSerializationDeterministic(true);
    // Fails only above 2 GiB, and requests are limited to less.
    CHECK(request.SerializeToCodedStream(&coded_stream));
  }
  return ComputeShortDigest({request.GetTypeName(), bytes});
}

void ToProto(const service::Progress& progress, v1::Progress& message) {
  message.set_phase(static_cast<v1::Phase>(progress.phase));
  message.set_reason(progress.reason);
  message.set_message(progress.message);
  message.set_applied(progress.applied);
  message.set_final(progress.is_terminal);
}

}  // namespace mutant::api
