#include "server/planner/projection/pod_diagnosis.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "re2/re2.h"

namespace mutant::planner {
namespace {

constexpr int64_t kFatalRestartCount = 3;
constexpr std::array kContainerStatusLists = {"initContainerStatuses",
                                              "containerStatuses"};

absl::Time GetTimeAt(const Json& value, JsonPath path) {
  return ParseTimestamp(GetStringAt(value, path)).value_or(absl::UnixEpoch());
}

const Json& FindPodCondition(const Json& pod, std::string_view type) {
  return FindElementByField(GetValueAt(pod, {"status", "conditions"}), "type",
                            type);
}

bool IsTerminating(const Json& pod) {
  return !GetStringAt(pod, {"metadata", "deletionTimestamp"}).empty();
}

bool IsPodReady(const Json& pod) {
  return GetStringAt(FindPodCondition(pod, "Ready"), {"status"}) == "True";
}

absl::Time GetReadinessChangeTime(const Json& pod) {
  return GetTimeAt(FindPodCondition(pod, "Ready"), {"lastTransitionTime"});
}

// Whether `container` is running, and `pod` became unready after it started. A
// Pod that was never ready has had that condition since before its containers
// started.
bool HasLostReadiness(const Json& pod, const Json& container) {
  const Json& running = GetValueAt(container, {"state", "running"});
  return running.contains("startedAt") && !GetBoolAt(container, {"ready"}) &&
         !IsPodReady(pod) &&
         GetReadinessChangeTime(pod) >
             GetTimeAt(running, {"startedAt"}) + absl::Seconds(1);
}

std::string FormatReasonAndMessage(const Json& state) {
  const std::string& message = GetStringAt(state, {"message"});
  return absl::StrCat(GetStringAt(state, {"reason"}),
                      message.empty() ? "" : ": ", message);
}

// Returns the container's current or most recent termination, or null.
const Json& FindTermination(const Json& container) {
  const Json& terminated = GetValueAt(container, {"state", "terminated"});
  return terminated.is_null()
             ? GetValueAt(container, {"lastState", "terminated"})
             : terminated;
}

std::string FormatTermination(const Json& terminated) {
  const std::string_view message =
      absl::StripAsciiWhitespace(GetStringAt(terminated, {"message"}));
  return absl::StrCat(GetStringAt(terminated, {"reason"}), ", exit code ",
                      GetIntAt(terminated, {"exitCode"}),
                      message.empty() ? "" : ": ",
                      TruncateString(message, 300));
}

// Whether the image name is invalid, or the registry denied or lacks the image.
// The kubelet reports the registry's response only as text.
bool IsFinalPullError(const Json& waiting) {
  static const LazyRE2 kPattern = {
      "(?i)not found|manifest unknown|name unknown|access "
      "denied|unauthorized|forbidden|authorization failed"};
  const std::string& reason = GetStringAt(waiting, {"reason"});
  return reason == "InvalidImageName" || reason == "ErrImageNeverPull" ||
         ((reason == "ErrImagePull" || reason == "ImagePullBackOff") &&
          RE2::PartialMatch(GetStringAt(waiting, {"message"}), *kPattern));
}

PodDiagnosis DiagnoseContainer(const Json& pod, const Json& container) {
  if (GetBoolAt(container, {"ready"})) return {};
  const Json& waiting = GetValueAt(container, {"state", "waiting"});
  const std::string& reason = GetStringAt(waiting, {"reason"});
  const bool is_starting = reason.empty() || reason == "ContainerCreating" ||
                           reason == "PodInitializing";
  if (!is_starting && reason != "CrashLoopBackOff")
    return {IsFinalPullError(waiting) ? PodDiagnosis::kFatal
                                      : PodDiagnosis::kCannotStart,
            FormatReasonAndMessage(waiting)};
  if (HasLostReadiness(pod, container))
    return {PodDiagnosis::kUnready, "running, but no longer ready"};
  const int64_t restart_count = GetIntAt(container, {"restartCount"});
  if (const Json& terminated = FindTermination(container);
      !terminated.is_null() &&
      (!is_starting || GetIntAt(terminated, {"exitCode"}) != 0)) {
    // The kubelet also resets its backoff after a container has run for 10
    // minutes.
    const bool is_crash_loop =
        restart_count >= kFatalRestartCount &&
        GetTimeAt(terminated, {"finishedAt"}) -
                ParseTimestamp(GetStringAt(terminated, {"startedAt"}))
                    .value_or(absl::InfiniteFuture()) <
            absl::Minutes(10);
    return {
        is_crash_loop || (restart_count >= kFatalRestartCount && !is_starting)
            ? PodDiagnosis::kFatal
            : PodDiagnosis::kCrashing,
        absl::StrCat(restart_count > 0 ? "CrashLoopBackOff: " : "",
                     FormatTermination(terminated))};
  }
  if (!is_starting) return {PodDiagnosis::kCrashing, reason};
  if (!GetValueAt(container, {"state", "running"}).is_null())
    return {PodDiagnosis::kUnready, "running, but not ready"};
  return {PodDiagnosis::kStarting, reason.empty() ? "starting" : reason};
}

// Records the restart or lost readiness of a container of `pod` in `pods`. Init
// containers other than sidecars do not count, because they are often retried
// until a dependency is up.
void RecordRegression(const Json& pod, RevisionPods& pods) {
  // A Pod that an eviction or a node shutdown ended says nothing about the
  // release.
  if (const std::string& phase = GetStringAt(pod, {"status", "phase"});
      phase == "Failed" || phase == "Succeeded")
    return;
  for (const std::string_view list_field : kContainerStatusLists) {
    for (const Json& container : GetListAt(pod, {"status", list_field})) {
      const std::string& name = GetStringAt(container, {"name"});
      if (list_field != "containerStatuses" &&
          GetStringAt(
              FindElementByField(GetValueAt(pod, {"spec", "initContainers"}),
                                 "name", name),
              {"restartPolicy"}) != "Always")
        continue;
      const Json& terminated = FindTermination(container);
      if (terminated.is_null() && !HasLostReadiness(pod, container)) continue;
      const absl::Time time = GetBoolAt(container, {"ready"})
                                  ? GetTimeAt(terminated, {"finishedAt"})
                                  : absl::InfiniteFuture();
      if (time <= pods.regression_time) continue;
      pods.regression_time = time;
      pods.regression = absl::StrCat(
          "pod ", GetStringAt(pod, {"metadata", "name"}), ", container ", name,
          terminated.is_null()
              ? ": running, but no longer ready"
              : " terminated: " + FormatTermination(terminated));
    }
  }
}

}  // namespace

std::optional<PodDiagnosis> DiagnosePod(const Json& pod) {
  if (IsTerminating(pod) || IsPodReady(pod)) return std::nullopt;
  const Json& status = GetValueAt(pod, {"status"});
  PodDiagnosis worst = {PodDiagnosis::kNone, ": not started yet"};
  if (const Json& scheduled = FindPodCondition(pod, "PodScheduled");
      GetStringAt(scheduled, {"status"}) == "False") {
    worst = {PodDiagnosis::kUnschedulable,
             ": " + FormatReasonAndMessage(scheduled)};
  } else if (!GetStringAt(status, {"reason"}).empty()) {
    // For example, Evicted.
    worst = {PodDiagnosis::kUnready, ": " + FormatReasonAndMessage(status)};
  }
  for (const char* list_field : kContainerStatusLists) {
    for (const Json& container : GetListAt(status, {list_field})) {
      const auto [severity, description] = DiagnoseContainer(pod, container);
      if (severity > worst.severity)
        worst = {severity,
                 absl::StrCat(", container ", GetStringAt(container, {"name"}),
                              ": ", description)};
    }
  }
  worst.message = absl::StrCat("pod ", GetStringAt(pod, {"metadata", "name"}),
                               worst.message);
  return worst;
}

void RevisionPods::AddPod(const Json& pod) {
  if (IsTerminating(pod)) return;
  if (IsPodReady(pod))
    ready_pods.push_back({GetStringAt(pod, {"metadata", "name"}),
                          GetTimeAt(pod, {"metadata", "creationTimestamp"}),
                          GetReadinessChangeTime(pod)});
  if (std::optional<PodDiagnosis> pod_diagnosis = DiagnosePod(pod);
      pod_diagnosis.has_value() &&
      (!diagnosis.has_value() || pod_diagnosis->severity > diagnosis->severity))
    diagnosis = std::move(pod_diagnosis);
  RecordRegression(pod, *this);
}

}  // namespace mutant::planner
