// The transport behind Client: channel, credentials, deadlines and retries.

#ifndef CLIENT_CONNECTION_H_
#define CLIENT_CONNECTION_H_

#include <algorithm>
#include <iterator>
#include <memory>
#include <stop_token>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "client/client.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/sync_stream.h"
#include "mutant/v1/key_service.grpc.pb.h"
#include "mutant/v1/mutation_service.grpc.pb.h"
#include "mutant/v1/resource_service.grpc.pb.h"

namespace mutant::client {

// Thread-safe.
class Client::Connection {
 public:
  explicit Connection(Options options);

  // Makes a unary call with retries. Sets `request.request_id` if it is empty.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> CallUnaryMethod(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      Request& request, const std::stop_token& stop_token = {}) {
    absl::Duration timeout = std::is_same_v<Request, v1::DiffRequest>
                                 ? options_.wait_timeout
                                 : options_.timeout;
    if constexpr (requires { request.request_id(); }) {
      if (request.request_id().empty())
        request.set_request_id(GenerateRandomHex(16));
    }
    if constexpr (requires { request.wait(); }) {
      if (request.wait() > v1::WAIT_STORED) timeout = options_.wait_timeout;
    }
    Response response;
    RETURN_IF_ERROR(RunWithRetries(
        {absl::Now() + timeout, stop_token},
        [&](grpc::ClientContext& context, RetryPolicy& /*retry_policy*/) {
          return (std::get<Stub>(stubs_).*method)(&context, request, &response);
        }));
    return response;
  }

  template <typename Stub, typename Request, typename Response, typename Item>
  absl::StatusOr<std::vector<Item>> FetchAllPages(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      google::protobuf::RepeatedPtrField<Item>* (Response::*get_items)(),
      Request& request) {
    std::vector<Item> all_items;
    do {
      ASSIGN_OR_RETURN(Response page, CallUnaryMethod(method, request));
      std::ranges::move(*(page.*get_items)(), std::back_inserter(all_items));
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return all_items;
  }

  // Makes a server-streaming call. After the first event, a watch is retried
  // until `limits.deadline`, and a backup is not retried.
  template <typename Stub, typename Request, typename Event>
  absl::Status CallStreamingMethod(
      std::unique_ptr<grpc::ClientReader<Event>> (Stub::*method)(
          grpc::ClientContext*, const Request&),
      Request& request, absl::FunctionRef<bool(const Event&)> on_event,
      const WatchLimits& limits) {
    return RunWithRetries(limits, [&](grpc::ClientContext& context,
                                      RetryPolicy& retry_policy) {
      const auto reader = (std::get<Stub>(stubs_).*method)(&context, request);
      bool keep_reading = true;
      for (Event event; keep_reading && reader->Read(&event);) {
        retry_policy = std::is_same_v<Request, v1::BackupRequest>
                           ? kNever
                           : kUntilDeadline;
        if constexpr (requires { event.resume_token(); })
          request.set_resume_token(event.resume_token());
        keep_reading = on_event(event);
      }
      if (!keep_reading) context.TryCancel();
      const grpc::Status status = reader->Finish();
      return keep_reading ? status : grpc::Status::OK;
    });
  }

 private:
  enum RetryPolicy { kUntilRetryTimeout, kUntilDeadline, kNever };

  absl::StatusOr<std::string> LoadToken() const;
  absl::Status PrepareContext(grpc::ClientContext& context,
                              absl::Time deadline) const;
  // Adds the server address to the message and, if the channel is not
  // connected, a hint about the cause.
  absl::Status AddConnectionContext(absl::Status status) const;
  // Repeats `attempt` with backoff while it returns UNAVAILABLE or CANCELLED.
  // `attempt` may change the policy, which starts as kUntilRetryTimeout.
  // Returns OK if `limits.stop` is triggered.
  absl::Status RunWithRetries(
      const WatchLimits& limits,
      absl::FunctionRef<grpc::Status(grpc::ClientContext&, RetryPolicy&)>
          attempt) const;

  const Options options_;
  // The result of validating `options_`. If not OK, every call returns it.
  const absl::Status validation_error_;
  const std::shared_ptr<grpc::Channel> channel_;
  std::tuple<v1::KeyService::Stub, v1::MutationService::Stub,
             v1::ResourceService::Stub>
      stubs_;
};

}  // namespace mutant::client

#endif  // CLIENT_CONNECTION_H_
