#include "client/cli/progress_watcher.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "client/cli/flags.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "manifest/resource_status.h"
#include "re2/re2.h"

namespace mutant::cli {
namespace {

ResourceStatus ParseStatus(const v1::Resource& resource) {
  const auto& fields = resource.manifest().fields();
  const auto status = fields.find("status");
  if (status == fields.end()) return {};
  return ResourceStatus::ParseWithoutVariants(
      ConvertMessageToJson(status->second.struct_value()).value_or(Json()));
}

// Returns the narrowest watch request that matches all `targets`.
v1::WatchRequest MakeWatchRequest(const std::vector<WatchTarget>& targets) {
  const auto get_common_value = [&](std::string WatchTarget::* field) {
    const std::string& first_value = targets.front().*field;
    return std::ranges::all_of(targets,
                               [&](const WatchTarget& target) {
                                 return target.*field == first_value;
                               })
               ? first_value
               : "";
  };
  v1::WatchRequest request;
  request.set_kind(get_common_value(&WatchTarget::kind));
  request.set_namespace_(get_common_value(&WatchTarget::ns));
  request.set_name(get_common_value(&WatchTarget::name));
  request.set_omit_spec(true);
  if (targets.size() == 1) {
    request.set_variant(targets.front().variant);
    request.set_revision(targets.front().revision);
  }
  return request;
}

class ProgressWatcher {
 public:
  ProgressWatcher(const std::vector<WatchTarget>& targets,
                  WaitCondition condition)
      : condition_(condition) {
    for (const WatchTarget& target : targets)
      pending_[{target.kind, target.ns, target.name}] = {&target};
  }

  // Returns whether any target is still pending.
  bool HandleEvent(const v1::WatchResponse& event) {
    const v1::Resource& resource = event.resource();
    if (event.type() == v1::EVENT_TYPE_SYNCED) {
      std::erase_if(pending_, [&](const auto& entry) {
        return !entry.second.observed &&
               ReportFailure(*entry.second.target, "the resource was deleted");
      });
    } else if (const auto it = pending_.find(
                   {resource.kind(), resource.namespace_(), resource.name()});
               it != pending_.end()) {
      TargetState& state = it->second;
      state.observed = true;
      if (event.type() == v1::EVENT_TYPE_DELETE
              ? ReportFailure(*state.target, "the resource was deleted")
              : ReportProgress(resource, state))
        pending_.erase(it);
    }
    return !pending_.empty();
  }

  void ReportTimeout() {
    for (const auto& [key, state] : pending_) {
      if (condition_ == WaitCondition::kReady) {
        ReportFailure(*state.target, "timed out: " + state.last_progress_line);
      } else {
        PrintWarning(absl::StrCat(FormatTarget(*state.target),
                                  " is stored but not yet applied"));
      }
    }
  }

  bool failed() const { return failed_; }

 private:
  struct TargetState {
    const WatchTarget* target = nullptr;
    bool observed = false;
    std::string last_progress_line = {};
  };

  static std::string FormatTarget(const WatchTarget& target) {
    return absl::StrCat(FormatResourceName(target.kind, target.name),
                        target.variant.empty() ? "" : " variant ",
                        target.variant);
  }

  // Prints the target's progress. Returns true if the wait for it is over,
  // whether it succeeded or failed.
  bool ReportProgress(const v1::Resource& resource, TargetState& state) {
    const WatchTarget& target = *state.target;
    const v1::Progress& progress = resource.progress();
    if (resource.revision() < target.revision) return false;
    if (progress.reason() == "Removed")
      return ReportFailure(target, "the variant was removed");
    const ResourceStatus status = ParseStatus(resource);
    const bool condition_met = condition_ == WaitCondition::kReady
                                   ? progress.phase() == v1::PHASE_READY
                                   : progress.phase() != v1::PHASE_PENDING;
    if (!condition_met && !progress.final()) {
      const bool include_summary = target.variant.empty() &&
                                   !status.summary.empty() &&
                                   progress.phase() != v1::PHASE_PENDING;
      const std::string line = absl::StrCat(
          include_summary ? status.summary + "; " : "", progress.message());
      if (std::exchange(state.last_progress_line, line) != line &&
          condition_ == WaitCondition::kReady)
        PrintProgress(absl::StrCat(FormatTarget(target), ": ", line));
      return false;
    }

    for (const std::string& warning : status.warnings)
      PrintWarning(absl::StrCat(FormatTarget(target), ": ", warning));
    if (condition_ == WaitCondition::kReady) {
      if (!condition_met) return ReportFailure(target, progress.message());
      PrintLine(absl::StrCat(FormatTarget(target), " is ready",
                             progress.message().empty() ? "" : ": ",
                             progress.message()));
    } else if (progress.phase() == v1::PHASE_BLOCKED) {
      PrintWarning(
          absl::StrCat(FormatTarget(target),
                       " is stored but not applied: ", progress.message()));
    } else if (progress.phase() == v1::PHASE_STALLED) {
      if (!progress.applied()) return ReportFailure(target, progress.message());
      PrintWarning(
          absl::StrCat(FormatTarget(target), ": ", progress.message()));
    }
    return true;
  }

  // Prints `cause` as an error. Always returns true: the wait is over.
  bool ReportFailure(const WatchTarget& target, std::string_view cause) {
    absl::Status error =
        absl::UnknownError(absl::StrCat(FormatTarget(target), ": ", cause));
    // An API server error names a Deployment field. Map it to the same field of
    // the base, under spec.deployment, to find its line in the manifest.
    static const LazyRE2 kFieldPattern = {
        R"re((?:unknown field "|is invalid: \[?)((?:spec|metadata)\.[^\s":]+))re"};
    if (std::string field; RE2::PartialMatch(cause, *kFieldPattern, &field))
      SetField(error, "spec.deployment." + field);
    PrintError((target.add_source_location && !FieldOf(error).empty()
                    ? target.add_source_location(error)
                    : error)
                   .message());
    return failed_ = true;
  }

  const WaitCondition condition_;
  std::map<std::array<std::string, 3>, TargetState> pending_;
  bool failed_ = false;
};

}  // namespace

absl::Status WaitForTargets(const client::Client& client,
                            const std::vector<WatchTarget>& targets,
                            WaitCondition condition, absl::Duration timeout) {
  ProgressWatcher watcher(targets, condition);
  const absl::Status status = client.Watch(MakeWatchRequest(targets),
                                           [&](const v1::WatchResponse& event) {
                                             return watcher.HandleEvent(event);
                                           },
                                           {absl::Now() + timeout});
  if (absl::IsDeadlineExceeded(status)) {
    watcher.ReportTimeout();
  } else if (absl::IsPermissionDenied(status)) {
    // A write requires no permission to watch.
    const absl::Status error =
        WithContext("the resource is stored, but its state is unknown", status);
    if (condition == WaitCondition::kReady) return error;
    PrintWarning(error.message());
  } else {
    RETURN_IF_ERROR(status);
  }
  return watcher.failed() ? MakeAlreadyReportedError() : absl::OkStatus();
}

absl::Status WaitForWrites(const client::Client& client,
                           const std::vector<WatchTarget>& targets,
                           const WriteOptions& options) {
  constexpr absl::Duration kApplyTimeout = absl::Seconds(30);
  if (options.dry_run) return absl::OkStatus();
  return options.wait
             ? WaitForTargets(client, targets, WaitCondition::kReady,
                              options.timeout)
             : WaitForTargets(client, targets, WaitCondition::kApplyAttempted,
                              std::min(options.timeout, kApplyTimeout));
}

}  // namespace mutant::cli
