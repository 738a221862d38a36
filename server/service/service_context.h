#ifndef SERVER_SERVICE_SERVICE_CONTEXT_H_
#define SERVER_SERVICE_SERVICE_CONTEXT_H_

#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"
#include "kubernetes/client/client.h"
#include "server/planner/kind.h"
#include "storage/records.h"
#include "storage/store.h"

namespace mutant::service {

using storage::Key;

class WriteBackend;

// The resources that this mutantd serves: --kinds, --namespaces and --only.
struct Scope {
  std::vector<const planner::Kind*> kinds;
  // Empty means all namespaces.
  std::set<std::string> namespaces = {};
  std::string only_name = {};

  // If `kind` has variants, returns the other kind in scope that has, or null.
  const planner::Kind* FindOtherVariantKind(const planner::Kind& kind) const;

  // FAILED_PRECONDITION: `key` is out of scope. The message names the flag.
  absl::Status CheckContains(const Key& key) const;
};

// Process-wide dependencies of the service layer.
struct ServiceContext {
  storage::Store& store;
  WriteBackend& write_backend;
  Scope scope;
  // Null in offline mode.
  kube::Client* cluster = nullptr;
  // Signals shutdown, which terminates watches and waits.
  std::stop_token stop_token = {};

  // The source of timestamps, expiry times and backoff delays. Call deadlines
  // use real time.
  absl::Clock& clock = absl::Clock::GetRealClock();

  // An additional label key that marks a resource as managed by git, or "".
  std::string git_tracking_label = {};

  absl::Time Now() const { return clock.TimeNow(); }
};

// Validates `ns` and `name` from a request and builds a key. An empty `ns`
// means "default". Errors about `name` are reported on `name_field`.
absl::StatusOr<Key> MakeKey(const planner::Kind& kind, std::string_view ns,
                            std::string_view name,
                            std::string_view name_field = "name");

// Requires a registered `key.kind`, as in keys from MakeKey or the controller.
const planner::Kind& GetKind(const Key& key);

// Reads from the store, after WriteBackend::WaitForReplication.
// NOT_FOUND: the resource does not exist.
absl::StatusOr<storage::Resource> GetResource(const ServiceContext& context,
                                              const Key& key);

std::string ComputeEtag(const ServiceContext& context,
                        const storage::Resource& resource);
// `identity` distinguishes a resource from an earlier one of the same name.
std::string ComputeEtag(std::string_view identity, std::string_view body);
// ABORTED: `etag` is non-empty and differs from the etag of `resource`.
absl::Status CheckEtag(const ServiceContext& context,
                       const storage::Resource& resource,
                       std::string_view etag);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_SERVICE_CONTEXT_H_
