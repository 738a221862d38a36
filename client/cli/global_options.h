// The flags that apply to every command, and the client and requests that they
// configure.

#ifndef CLIENT_CLI_GLOBAL_OPTIONS_H_
#define CLIENT_CLI_GLOBAL_OPTIONS_H_

#include <string>
#include <utility>

#include "absl/time/time.h"
#include "client/cli/values.h"
#include "client/client.h"

namespace mutant::cli {

inline constexpr absl::Duration kDefaultWaitTimeout = absl::Minutes(5);

struct GlobalOptions {
  client::Options connection;
  // Empty if -n was not specified.
  std::string ns;

  std::string GetNamespaceOrDefault() const {
    return ns.empty() ? "default" : ns;
  }
};

// `wait_timeout` limits Diff and the requests that wait on the server.
inline client::Client MakeClient(
    const GlobalOptions& global,
    absl::Duration wait_timeout = kDefaultWaitTimeout) {
  client::Options options = global.connection;
  options.wait_timeout = wait_timeout;
  options.retry_for = absl::Seconds(2);
  return client::Client(std::move(options));
}

// Returns a request for `resource`. Sets the namespace, and whichever of the
// fields kind, name and mutation Request has.
template <typename Request>
Request MakeRequest(const GlobalOptions& global, const ResourceRef& resource) {
  Request request;
  request.set_namespace_(global.ns);
  if constexpr (requires { request.kind(); }) request.set_kind(resource.kind);
  if constexpr (requires { request.name(); }) request.set_name(resource.name);
  if constexpr (requires { request.mutation(); })
    request.set_mutation(resource.name);
  return request;
}

}  // namespace mutant::cli

#endif  // CLIENT_CLI_GLOBAL_OPTIONS_H_
