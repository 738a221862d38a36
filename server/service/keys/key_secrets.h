// Operations on the Secrets that contain key material. Each write is one
// compare-and-swap, which the reconciler observes like any other change.
//
// FAILED_PRECONDITION: offline mode, or the Secret does not exist yet.
// UNAVAILABLE: the API server did not respond. Operations are safe to retry.

#ifndef SERVER_SERVICE_KEYS_KEY_SECRETS_H_
#define SERVER_SERVICE_KEYS_KEY_SECRETS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/service/change_notifier.h"
#include "server/service/resource_transaction.h"

namespace mutant::service {

struct RingKeys {
  std::string current_id;
  StringMap keys;

  friend bool operator==(const RingKeys&, const RingKeys&) = default;
};

// Returns the keys and registers `peer` in the same version of the Secret, so
// that a concurrent rotation cannot miss the peer.
absl::StatusOr<RingKeys> FetchKeys(const ServiceContext& context,
                                   const Key& key, const std::string& peer,
                                   const CallContext& call_context);

// Calls `send` with the resource and the result of FetchKeys, and again after
// each key change, until `send` fails, the call is cancelled or mutantd stops.
absl::Status WatchKeys(
    const ServiceContext& context, const Key& key, const std::string& peer,
    const CallContext& call_context,
    absl::FunctionRef<absl::Status(const storage::Resource&, const RingKeys&)>
        send);

// Records the signing key and the loaded keys of `peer`. The report of a
// cancelled call is discarded, because it could re-register a removed peer.
absl::Status ReportKeys(const ServiceContext& context, const Key& key,
                        const std::string& peer,
                        const std::string& signing_key_id,
                        const std::vector<std::string>& loaded_key_ids,
                        const CallContext& call_context);

// NOT_FOUND: `peer` is not registered and `allow_missing` is false.
absl::Status RemovePeer(const ServiceContext& context, const Key& key,
                        const std::string& peer, bool allow_missing);

// `key` must identify a key ring (ControllerState) or an UnlockNode.
absl::Status RequestRotation(const ServiceContext& context, const Key& key);

// Creates a key ring from `keys`, which are (ID, key material) pairs. The first
// is the signing key. ALREADY_EXISTS: the Secret exists with different keys.
absl::Status ImportKeys(
    const ServiceContext& context, const Author& author, const Key& key,
    const std::vector<std::pair<std::string, std::string>>& keys);

absl::Status RevokeKey(const ServiceContext& context, const Key& key,
                       const std::string& id);

// Requests and returns the minimum decryption version of an UnlockNode's key:
// `below_version`, or the current version if `below_version` is 0.
absl::StatusOr<int64_t> RetireVersions(const ServiceContext& context,
                                       const Key& key, int64_t below_version);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_KEYS_KEY_SECRETS_H_
