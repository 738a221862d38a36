#include "kubernetes/leader_election/leader_elector.h"

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "manifest/json/json.h"

namespace mutant::kube {
namespace {

constexpr std::chrono::seconds kLeaseDuration{15};
constexpr std::chrono::seconds kRenewDeadline{10};
constexpr absl::Duration kRenewPeriod = absl::Seconds(4);
constexpr absl::Duration kRetryPeriod = absl::Seconds(1);
constexpr absl::Duration kRequestTimeout = absl::Seconds(4);

const std::string& GetHolderIdentity(const Json& lease) {
  return GetStringAt(lease, {"spec", "holderIdentity"});
}

}  // namespace

LeaderElector::LeaderElector(Client& client, std::string ns, std::string name,
                             const std::string& identity,
                             std::function<void()> on_change)
    : client_(client),
      ns_(std::move(ns)),
      name_(std::move(name)),
      identity_prefix_(identity + "_"),
      holder_identity_(identity_prefix_ + GenerateRandomHex(4)),
      on_change_(std::move(on_change)) {}

void LeaderElector::Start() {
  thread_ = std::jthread(
      [this](const std::stop_token& stop_token) { Run(stop_token); });
}

void LeaderElector::Run(const std::stop_token& stop_token) {
  absl::Status result;
  do {
    const SteadyClock::time_point start_time = SteadyClock::now();
    result = TryAcquireOrRenew();
    bool changed = false;
    {
      const absl::MutexLock lock(mutex_);
      const bool within_deadline = SteadyClock::now() < renew_deadline_;
      if (!result.ok() && within_deadline &&
          !absl::IsFailedPrecondition(result))
        continue;
      changed = std::exchange(state_, result) != result ||
                (result.ok() && !within_deadline);
      renew_deadline_ =
          result.ok() ? start_time + kRenewDeadline : SteadyClock::time_point();
    }
    if (changed) {
      LogInfo(result.ok() ? "holding the lease" : "not holding the lease",
              {{"lease", ns_ + "/" + name_}, {"cause", result.message()}});
      on_change_();
    }
  } while (SleepUnlessStopped(result.ok() ? kRenewPeriod : kRetryPeriod,
                              stop_token));
}

absl::Status LeaderElector::TryAcquireOrRenew() {
  if (GetHolderIdentity(lease_) == holder_identity_) {
    absl::Status renew_status = WriteLease(holder_identity_);
    if (!absl::IsAborted(renew_status) && !absl::IsNotFound(renew_status))
      return renew_status;
  }
  RETURN_IF_ERROR(FetchLease());
  const std::string holder = GetHolderIdentity(lease_);
  const std::chrono::seconds lease_duration(GetIntAt(
      lease_, {"spec", "leaseDurationSeconds"}, kLeaseDuration.count()));
  if (holder.empty() || holder == holder_identity_ ||
      (can_reclaim_ && holder.starts_with(identity_prefix_)) ||
      SteadyClock::now() > observed_change_time_ + lease_duration) {
    return WriteLease(holder_identity_);
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "another mutantd (", holder, ") holds the Lease ", ns_, "/", name_));
}

absl::Status LeaderElector::FetchLease() {
  ApiRequest request = MakeGetRequest(kLeases, ns_, name_);
  request.timeout = kRequestTimeout;
  absl::StatusOr<ApiResponse> response = client_.Send(std::move(request));
  if (absl::IsNotFound(response.status())) response = ApiResponse();
  RETURN_IF_ERROR(response.status());
  if (GetResourceVersion(response->body) != GetResourceVersion(lease_))
    observed_change_time_ = SteadyClock::now();
  lease_ = std::move(response->body);
  return absl::OkStatus();
}

absl::Status LeaderElector::WriteLease(const std::string& holder) {
  const std::string now = absl::FormatTime(
      "%Y-%m-%dT%H:%M:%E6SZ", client_.clock().TimeNow(), absl::UTCTimeZone());
  Json lease = lease_;
  if (lease.is_null()) {
    lease = {{"apiVersion", kLeases.api_version},
             {"kind", kLeases.kind},
             {"metadata", {{"namespace", ns_}, {"name", name_}}}};
  }
  Json& spec = lease["spec"];
  lease["metadata"].erase("managedFields");
  if (GetHolderIdentity(lease_) != holder) spec["acquireTime"] = now;
  spec["holderIdentity"] = holder;
  spec["leaseDurationSeconds"] = kLeaseDuration.count();
  spec["renewTime"] = now;
  ApiRequest request = lease_.is_null() ? MakeCreateRequest(kLeases, lease)
                                        : MakeUpdateRequest(kLeases, lease);
  request.timeout = kRequestTimeout;
  ASSIGN_OR_RETURN(ApiResponse response, client_.Send(std::move(request)));
  lease_ = std::move(response.body);
  // Reclaim only before the first write. Otherwise two processes on copies of
  // one data directory would repeatedly take the Lease from each other.
  can_reclaim_ = false;
  return absl::OkStatus();
}

void LeaderElector::Release() {
  thread_ = {};
  const bool was_leader = state() == absl::OkStatus();
  {
    const absl::MutexLock lock(mutex_);
    state_ = absl::CancelledError("shutting down");
  }
  if (was_leader)
    WriteLease("").IgnoreError();  // If this fails, the Lease expires.
}

std::optional<absl::Status> LeaderElector::state() const {
  const absl::MutexLock lock(mutex_);
  if (state_ == absl::OkStatus() && SteadyClock::now() >= renew_deadline_) {
    return absl::UnavailableError(absl::StrCat(
        "the Lease ", ns_, "/", name_, " was not renewed before its deadline"));
  }
  return state_;
}

}  // namespace mutant::kube
