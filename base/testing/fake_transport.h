#ifndef BASE_TESTING_FAKE_TRANSPORT_H_
#define BASE_TESTING_FAKE_TRANSPORT_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/http/transport.h"

namespace mutant::http {

// Passes each request to a function, on the calling thread and one at a time.
class FakeTransport final : public Transport {
 public:
  // A stop is requested on the token by Shutdown.
  using Handler = std::function<absl::StatusOr<Response>(
      const Request&, const std::stop_token&)>;

  explicit FakeTransport(Handler handler) : handler_(std::move(handler)) {}

  void SendMany(size_t /*max_in_flight*/,
                absl::FunctionRef<std::optional<Request>()> next_request,
                absl::FunctionRef<void(Request, absl::StatusOr<Response>)>
                    on_response) override {
    while (std::optional<Request> request = next_request()) {
      absl::StatusOr<Response> response =
          stop_source_.stop_requested()
              ? absl::CancelledError("shutting down")
              : handler_(*request, stop_source_.get_token());
      on_response(*std::move(request), std::move(response));
    }
  }

  void Shutdown() override { stop_source_.request_stop(); }

 private:
  const Handler handler_;
  std::stop_source stop_source_;
};

}  // namespace mutant::http

#endif  // BASE_TESTING_FAKE_TRANSPORT_H_
