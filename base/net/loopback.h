#ifndef BASE_NET_LOOPBACK_H_
#define BASE_NET_LOOPBACK_H_

#include <string>

namespace mutant {

// Returns whether `host` is "localhost", "[::1]" (with brackets) or an IPv4
// address in 127.0.0.0/8. Performs no DNS lookup.
bool IsLoopback(const std::string& host);

}  // namespace mutant

#endif  // BASE_NET_LOOPBACK_H_
