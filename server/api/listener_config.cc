#include "server/api/listener_config.h"

#include <sys/un.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/net/loopback.h"
#include "base/text.h"
#include "manifest/field_error.h"

namespace mutant::api {

absl::StatusOr<ListenAddress> ListenAddress::Parse(std::string_view flag,
                                                   const std::string& text) {
  ListenAddress address;
  if (std::string_view path = text; absl::ConsumePrefix(&path, "unix://") ||
                                    absl::ConsumePrefix(&path, "unix:")) {
    if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path))
      return FieldError(
          flag,
          absl::StrCat("Unix socket path must be 1 to 107 bytes long, got ",
                       path.size()));
    address.socket_path = path;
    return address;
  }
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > 65535) {
    return FieldError(flag, absl::StrCat(QuoteString(text),
                                         " is not HOST:PORT or unix:PATH"));
  }
  address.host = colon == 0 ? "[::]" : text.substr(0, colon);
  return address;
}

std::string ListenAddress::ToString() const {
  return socket_path.empty() ? absl::StrCat(host, ":", port)
                             : "unix:" + socket_path;
}

bool ListenAddress::IsLocal() const {
  return !socket_path.empty() || IsLoopback(host);
}

}  // namespace mutant::api
