#include "base/http/transport.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mutant::http {

absl::StatusOr<Response> Transport::Send(Request request) {
  std::optional<Request> pending_request = std::move(request);
  absl::StatusOr<Response> result;
  SendMany(
      1, [&] { return std::exchange(pending_request, std::nullopt); },
      [&](const Request&, absl::StatusOr<Response> response) {
        result = std::move(response);
      });
  return result;
}

std::string Response::GetHeader(std::string_view name) const {
  std::string joined;
  for (auto [header, end] = headers.equal_range(name); header != end; ++header)
    absl::StrAppend(&joined, joined.empty() ? "" : ", ", header->second);
  return joined;
}

absl::Duration Response::GetRetryAfter() const {
  int seconds = 0;
  return absl::Seconds(absl::SimpleAtoi(GetHeader("retry-after"), &seconds)
                           ? std::max(seconds, 0)
                           : 0);
}

}  // namespace mutant::http
