#ifndef CLIENT_KEY_RING_H_
#define CLIENT_KEY_RING_H_

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/client.h"

namespace mutant::client {

// A peer of a key ring. Watches the ring's keys on a background thread and
// reports which ones this process holds, so that a rotation waits for this
// process and never invalidates a key that it uses. Thread-safe.
//
// While mutantd is unreachable, the cached keys remain in use. This is safe
// because a rotation cannot advance without this peer's report.
class KeyRing {
 public:
  struct Key {
    std::string id;
    std::string value;
  };

  // Blocks until the keys are fetched. `client` must use the ring's resource
  // token. `peer.peer()` must be unique among running processes.
  static absl::StatusOr<std::unique_ptr<KeyRing>> Join(Client client,
                                                       v1::PeerRequest peer);
  // Deregisters the peer, waiting at most 3 seconds. A process that exits
  // without deregistering blocks the next rotation until it rejoins or an admin
  // removes the peer.
  ~KeyRing();

  // Returns the current signing key. Send its `id` with each signature.
  Key Signing() const;
  // Returns the key with `id`, or nullopt if it is not an accepted key.
  std::optional<std::string> Find(const std::string& id) const;
  // Returns the error of the last failed watch or report, or OK if keys have
  // been received since. Intended for logging and health checks.
  absl::Status trouble() const;

 private:
  KeyRing(Client client, v1::PeerRequest peer, v1::Keys keys);

  void RunWatchLoop(const std::stop_token& stop_token);
  // Installs `keys` before reporting them, so that the server never counts a
  // key that this process cannot use yet.
  absl::Status InstallAndReportKeys(const v1::Keys& keys,
                                    const std::stop_token& stop_token);
  v1::ReportKeysRequest MakeEmptyReport() const;

  const Client client_;
  const v1::PeerRequest peer_;
  mutable absl::Mutex mutex_;
  v1::Keys keys_ ABSL_GUARDED_BY(mutex_);
  absl::Status last_error_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace mutant::client

#endif  // CLIENT_KEY_RING_H_
