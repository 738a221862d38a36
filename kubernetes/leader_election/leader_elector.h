#ifndef KUBERNETES_LEADER_ELECTION_LEADER_ELECTOR_H_
#define KUBERNETES_LEADER_ELECTION_LEADER_ELECTOR_H_

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"

namespace mutant::kube {

// Runs leader election on a coordination.k8s.io Lease, on a dedicated thread.
// Thread-safe.
//
// The leader renews every 4 s and stops acting as leader 10 s after its last
// renewal. Another candidate acquires the Lease after observing no renewal for
// 15 s on its own clock.
class LeaderElector {
 public:
  // A Lease held by a previous process with the same `identity` is acquired
  // immediately. `on_change` is called when state() changes.
  LeaderElector(Client& client, std::string ns, std::string name,
                const std::string& identity, std::function<void()> on_change);

  void Start();
  // Stops the election and releases the Lease, so that the next leader does not
  // wait for it to expire.
  void Release();

  // OK: this process is the leader. FAILED_PRECONDITION: another process is.
  // Any other error: the leader is unknown. nullopt until the first attempt has
  // finished.
  std::optional<absl::Status> state() const;

 private:
  // Lease deadlines must not move when the system time is adjusted.
  using SteadyClock = std::chrono::steady_clock;

  void Run(const std::stop_token& stop_token);
  absl::Status TryAcquireOrRenew();
  absl::Status FetchLease();
  absl::Status WriteLease(const std::string& holder);

  Client& client_;
  const std::string ns_;
  const std::string name_;
  const std::string identity_prefix_;
  const std::string holder_identity_;
  const std::function<void()> on_change_;

  // Accessed only by `thread_`, and by Release after joining it.
  Json lease_;
  SteadyClock::time_point observed_change_time_;
  bool can_reclaim_ = true;

  mutable absl::Mutex mutex_;
  std::optional<absl::Status> state_ ABSL_GUARDED_BY(mutex_);
  SteadyClock::time_point renew_deadline_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace mutant::kube

#endif  // KUBERNETES_LEADER_ELECTION_LEADER_ELECTOR_H_
