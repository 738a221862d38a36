
#include "server/kinds/kcd/rollout_status.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"

namespace mutant::planner::kcd {
namespace {

struct StepName {
  RolloutStep step;
  std::string_view name;
};

constexpr StepName kStepNames[] = {{RolloutStep::kVerify, "Verify"},
                                   {RolloutStep::kUpdate, "Update"},
                                   {RolloutStep::kAwait, "Await"},
                                   {RolloutStep::kVerifyIdle, "VerifyIdle"},
                                   {RolloutStep::kScaleUp, "ScaleUp"},
                                   {RolloutStep::kSwitch, "Switch"},
                                   {RolloutStep::kScaleDown, "ScaleDown"},
                                   {RolloutStep::kRecord, "Record"},
                                   {RolloutStep::kRollBack, "RollBack"}};
constexpr size_t kMaxHistoryEntries = 10;
constexpr size_t kMaxFailedDigests = 100;

RolloutStep ParseStepName(std::string_view name) {
  const StepName* entry = std::ranges::find(kStepNames, name, &StepName::name);
  return entry == std::end(kStepNames) ? RolloutStep::kVerify : entry->step;
}

Json GetStepNames(const std::vector<RolloutStep>& steps) {
  Json names = Json::array();
  for (const RolloutStep step : steps) names.push_back(GetStepName(step));
  return names;
}

Json MakeVersionJson(const RolloutAttempt& attempt) {
  return {{"version", attempt.version},
          {"digest", attempt.digest},
          {"image", attempt.image},
          {"container", attempt.container}};
}

}  // namespace

std::string_view GetStepName(RolloutStep step) {
  const StepName* entry = std::ranges::find(kStepNames, step, &StepName::step);
  CHECK(entry != std::end(kStepNames));
  return entry->name;
}

RolloutStatus RolloutStatus::FromJson(const Json& status) {
  RolloutStatus rollout_status = {std::nullopt, GetListAt(status, {"history"}),
                                  GetStringListAt(status, {"failed"}),
                                  GetStringAt(status, {"successVersion"}),
                                  GetStringListAt(status, {"workloads"})};
  const Json& attempt_json = GetValueAt(status, {"rollout"});
  if (GetStringAt(attempt_json, {"image"}).empty()) return rollout_status;
  rollout_status.attempt = {
      GetStringAt(attempt_json, {"version"}),
      GetStringAt(attempt_json, {"digest"}),
      GetStringAt(attempt_json, {"image"}),
      GetStringAt(attempt_json, {"container"}),
      ParseTimestamp(GetStringAt(attempt_json, {"started"}))
          .value_or(absl::UnixEpoch()),
      {},
      ParseStepName(GetStringAt(attempt_json, {"step"})),
      GetStringMapAt(attempt_json, {"targets"}),
      GetStringAt(attempt_json, {"live"}),
      GetIntAt(attempt_json, {"idleReplicas"}),
      GetStringAt(attempt_json, {"failure"}),
      GetStringListAt(attempt_json, {"unready"})};
  for (const std::string& name : GetStringListAt(attempt_json, {"done"}))
    rollout_status.attempt->completed_steps.push_back(ParseStepName(name));
  return rollout_status;
}

Json RolloutStatus::ToJson() const {
  Json status = Json::object();
  SetOrErase(status, "history", history);
  SetOrErase(status, "failed", failed_digests);
  SetOrErase(status, "workloads", updated_workloads);
  if (!success_version.empty()) status["successVersion"] = success_version;
  if (attempt.has_value()) {
    Json& attempt_json = status["rollout"] = MakeVersionJson(*attempt);
    attempt_json.update({{"started", FormatTimestamp(attempt->start_time)},
                         {"done", GetStepNames(attempt->completed_steps)},
                         {"step", GetStepName(attempt->step)},
                         {"targets", attempt->rollback_images}});
    if (!attempt->live_workload.empty())
      attempt_json.update({{"live", attempt->live_workload},
                           {"idleReplicas", attempt->idle_replicas}});
    if (!attempt->failure_message.empty())
      attempt_json["failure"] = attempt->failure_message;
    SetOrErase(attempt_json, "unready", attempt->initially_unready_variants);
    status.update({{"currVersion", attempt->version},
                   {"currStatus", "Progressing"},
                   {"currStatusTime", FormatTimestamp(attempt->start_time)}});
  } else if (!history.empty()) {
    status.update({{"currVersion", GetStringAt(history[0], {"version"})},
                   {"currStatus", GetStringAt(history[0], {"status"})},
                   {"currStatusTime", GetStringAt(history[0], {"time"})}});
  }
  return status;
}

const Json& RolloutStatus::FindLastSuccess() const {
  static const absl::NoDestructor<Json> kNullJson;
  const auto it = std::ranges::find_if(history, [](const Json& history_entry) {
    return GetStringAt(history_entry, {"status"}) == "Success";
  });
  return it == history.end() ? *kNullJson : *it;
}

void RolloutStatus::FinishAttempt(absl::Time now) {
  const bool failed = !attempt->failure_message.empty();
  attempt->completed_steps.push_back(attempt->step);
  Json history_entry = MakeVersionJson(*attempt);
  history_entry.update({{"status", failed ? "Failed" : "Success"},
                        {"time", FormatTimestamp(now)},
                        {"steps", GetStepNames(attempt->completed_steps)}});
  const bool matches_last_success =
      GetStringAt(FindLastSuccess(), {"image"}) == attempt->image;
  if (failed) history_entry["message"] = attempt->failure_message;
  // If the image already rolled out successfully, a failure on a workload that
  // was added later does not mark its digest as failed.
  if (failed && !matches_last_success) {
    failed_digests.push_back(attempt->digest);
    if (failed_digests.size() > kMaxFailedDigests)
      failed_digests.erase(failed_digests.begin());
  } else {
    if (!matches_last_success ||
        GetStringAt(history.front(), {"image"}) != attempt->image)
      updated_workloads.clear();
    for (const auto& [reference, image] : attempt->rollback_images)
      updated_workloads.push_back(reference);
    success_version = attempt->version;
  }
  history.insert(history.begin(), std::move(history_entry));
  // Evict the oldest entry, but never the last success.
  if (history.size() > kMaxHistoryEntries)
    history.erase(history.end() -
                  (&FindLastSuccess() == &history.back() ? 2 : 1));
  attempt.reset();
}

}  // namespace mutant::planner::kcd
