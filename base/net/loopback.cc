#include "base/net/loopback.h"

#include <arpa/inet.h>

#include <string>

namespace mutant {

bool IsLoopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") &&
          inet_pton(AF_INET, host.c_str(), &address) == 1);
}

}  // namespace mutant
