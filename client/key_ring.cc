#include "client/key_ring.h"

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"

namespace mutant::client {

absl::StatusOr<std::unique_ptr<KeyRing>> KeyRing::Join(Client client,
                                                       v1::PeerRequest peer) {
  ASSIGN_OR_RETURN(v1::Keys keys, client.FetchKeys(peer));
  return std::unique_ptr<KeyRing>(
      new KeyRing(std::move(client), std::move(peer), std::move(keys)));
}

KeyRing::KeyRing(Client client, v1::PeerRequest peer, v1::Keys keys)
    : client_(std::move(client)),
      peer_(std::move(peer)),
      keys_(std::move(keys)),
      thread_([this](const std::stop_token& stop_token) {
        RunWatchLoop(stop_token);
      }) {}

KeyRing::~KeyRing() {
  thread_ = {};
  v1::ReportKeysRequest report = MakeEmptyReport();
  report.set_leaving(true);
  // Limit the final report to 3 seconds so that it cannot block process exit.
  std::stop_source timeout_source;
  const std::jthread timer([&](const std::stop_token& timer_stop_token) {
    if (SleepUnlessStopped(absl::Seconds(3), timer_stop_token))
      timeout_source.request_stop();
  });
  client_.ReportKeys(std::move(report), timeout_source.get_token())
      .IgnoreError();
}

KeyRing::Key KeyRing::Signing() const {
  const absl::MutexLock lock(mutex_);
  return {keys_.current_id(), keys_.keys().at(keys_.current_id())};
}

std::optional<std::string> KeyRing::Find(const std::string& id) const {
  const absl::MutexLock lock(mutex_);
  const auto it = keys_.keys().find(id);
  if (it == keys_.keys().end()) return std::nullopt;
  return it->second;
}

absl::Status KeyRing::trouble() const {
  const absl::MutexLock lock(mutex_);
  return last_error_;
}

v1::ReportKeysRequest KeyRing::MakeEmptyReport() const {
  v1::ReportKeysRequest report;
  report.set_namespace_(peer_.namespace_());
  report.set_name(peer_.name());
  report.set_peer(peer_.peer());
  return report;
}

absl::Status KeyRing::InstallAndReportKeys(const v1::Keys& keys,
                                           const std::stop_token& stop_token) {
  {
    const absl::MutexLock lock(mutex_);
    keys_ = keys;
    last_error_ = absl::OkStatus();
  }
  v1::ReportKeysRequest report = MakeEmptyReport();
  report.set_signing(keys.current_id());
  for (const auto& [id, key] : keys.keys()) report.add_held(id);
  return client_.ReportKeys(std::move(report), stop_token);
}

void KeyRing::RunWatchLoop(const std::stop_token& stop_token) {
  Backoff backoff(absl::Milliseconds(100), absl::Seconds(10));
  do {
    // A watch first delivers the current keys, so restarting it retries a
    // failed report.
    absl::Status report_status;
    absl::Status status = client_.WatchKeys(
        peer_,
        [&](const v1::Keys& keys) {
          report_status = InstallAndReportKeys(keys, stop_token);
          if (report_status.ok()) backoff.Reset();
          return report_status.ok();
        },
        {.stop = stop_token});
    status.Update(report_status);
    const absl::MutexLock lock(mutex_);
    last_error_ = std::move(status);
  } while (SleepUnlessStopped(backoff.GetNextDelay(), stop_token));
}

}  // namespace mutant::client
