#include "server/kinds/kcd/kind.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "deploy/crds.h"
#include "manifest/field.h"
#include "manifest/image.h"
#include "manifest/json/json.h"
#include "server/kinds/kcd/rollout_state_machine.h"
#include "server/kinds/kcd/traffic_router.h"

namespace mutant::planner::kcd {
namespace {

struct PullSecret {
  std::string docker_config;
};

ProjectedObject<PullSecret> ProjectPullSecret(const Json& json) {
  return {ProjectPatchTarget(json),
          {std::string(
              GetValueOrEmpty(DecodeSecretData(json), ".dockerconfigjson"))}};
}
constexpr auto kPullSecretInformer = MakeInformerSpec<ProjectPullSecret>(
    kSecrets, "", "type=kubernetes.io/dockerconfigjson");

// KCDs with the same repository, tag, version syntax and credentials get the
// same task ID, and so share one poll.
absl::StatusOr<AsyncTask> MakePollTask(const Spec& spec,
                                       const RolloutStatus& rollout_status,
                                       const ObservedState& observed) {
  TagQuery query = {
      ImageReference::Parse(spec.repository).value().GetRepository(),
      spec.tag,
      spec.version_syntax,
      {},
      {}};
  for (const std::string& name : spec.pull_secrets) {
    const auto secret = observed.GetObject(kPullSecretInformer, name);
    if (secret == nullptr)
      return absl::FailedPreconditionError(
          absl::StrCat("spec.imagePullSecrets: Secret ", name,
                       " does not exist or is not of type "
                       "kubernetes.io/dockerconfigjson"));
    query.docker_configs.push_back(secret->projection.docker_config);
  }
  const std::string task_id =
      ComputeDigest({query.repository, query.tag, query.version_syntax,
                     PrintJson(query.docker_configs)});
  if (!rollout_status.history.empty())
    query.previous_result = {
        {"digest", GetValueAt(rollout_status.history[0], {"digest"})},
        {"version", GetValueAt(rollout_status.history[0], {"version"})}};
  return AsyncTask{task_id, std::move(query), spec.poll_interval};
}

bool HasFailedDigest(const RolloutStatus& rollout_status,
                     std::string_view image_or_digest) {
  return std::ranges::any_of(rollout_status.failed_digests,
                             [&](const std::string& digest) {
                               return image_or_digest.ends_with(digest);
                             });
}

// Returns the rollout that `resolved_tag`, the poll result {digest, version},
// requires, or nullopt if it requires none.
// FAILED_PRECONDITION: the workloads or Services do not permit a rollout.
absl::StatusOr<std::optional<RolloutAttempt>> PlanNextAttempt(
    const Spec& spec, const RolloutStatus& rollout_status,
    const std::vector<Workload>& workloads, const Json& resolved_tag,
    const ObservedState& observed, absl::Time now) {
  if (workloads.empty())
    return absl::FailedPreconditionError(
        "spec.selector matches no workload in this namespace");
  for (const Workload& workload : workloads) {
    if (!workload.GetImage(spec.container).has_value())
      return absl::FailedPreconditionError(
          absl::StrCat(workload.reference(), " has no container named ",
                       QuoteString(spec.container)));
  }
  std::optional<size_t> live_index;
  if (spec.blue_green.has_value()) {
    ASSIGN_OR_RETURN(const TrafficRouter router,
                     TrafficRouter::Create(*spec.blue_green, observed));
    ASSIGN_OR_RETURN(live_index, router.FindLiveIndex(workloads));
  }
  const std::string& digest = GetStringAt(resolved_tag, {"digest"});
  const std::string& version = GetStringAt(resolved_tag, {"version"});
  if (digest.empty() || HasFailedDigest(rollout_status, digest))
    return std::nullopt;

  // A version is rolled out to each workload only once, so that a manual
  // rollback is not reverted.
  const Json& last_success = rollout_status.FindLastSuccess();
  const std::string& stable_image = GetStringAt(last_success, {"image"});
  const bool matches_last_success =
      GetStringAt(last_success, {"digest"}) == digest &&
      GetStringAt(last_success, {"container"}) == spec.container &&
      (stable_image.starts_with(spec.repository + ":") ||
       stable_image.starts_with(spec.repository + "@"));
  // If a later version failed and was not rolled back, moving the tag back to
  // the stable image requires another rollout.
  const bool is_latest_rollout =
      matches_last_success &&
      GetStringAt(rollout_status.history[0], {"image"}) == stable_image;
  RolloutAttempt attempt = {
      matches_last_success ? GetStringAt(last_success, {"version"}) : version,
      digest,
      matches_last_success
          ? stable_image
          : absl::StrCat(spec.repository,
                         version == digest ? "" : ":" + version, "@", digest),
      spec.container, now};
  bool changes_image = false;
  for (size_t i = 0; i < workloads.size(); ++i) {
    const std::string image = *workloads[i].GetImage(spec.container);
    if (live_index.has_value()
            ? i == *live_index
            : is_latest_rollout &&
                  std::ranges::contains(rollout_status.updated_workloads,
                                        workloads[i].reference()))
      continue;
    attempt.rollback_images[workloads[i].reference()] =
        HasFailedDigest(rollout_status, image) && !stable_image.empty()
            ? stable_image
            : image;
    changes_image |= image != attempt.image;
    attempt.initially_unready_variants.append_range(
        workloads[i].ListUnreadyVariants());
  }
  if (live_index.has_value()) {
    if (is_latest_rollout) return std::nullopt;
    changes_image =
        workloads[*live_index].GetImage(spec.container) != attempt.image;
    attempt.live_workload = workloads[*live_index].reference();
    attempt.idle_replicas = workloads[1 - *live_index].replicas();
  }
  if (attempt.rollback_images.empty()) return std::nullopt;
  if (!changes_image)
    attempt.step =
        live_index.has_value() ? RolloutStep::kRecord : RolloutStep::kAwait;
  return attempt;
}

// Returns the health of a KCD that has no rollout in progress.
HealthStatus AssessIdleHealth(const RolloutStatus& rollout_status,
                              const Json& resolved_tag) {
  if (resolved_tag.is_null() && rollout_status.history.empty())
    return {Health::kPending, "waiting for the first registry poll"};
  const std::string& digest = GetStringAt(
      resolved_tag.is_null() ? rollout_status.history[0] : resolved_tag,
      {"digest"});
  const bool latest_attempt_failed =
      !rollout_status.history.empty() &&
      GetStringAt(rollout_status.history[0], {"digest"}) == digest &&
      GetStringAt(rollout_status.history[0], {"status"}) == "Failed";
  if (!latest_attempt_failed && !HasFailedDigest(rollout_status, digest))
    return {};
  const Json history = rollout_status.history;
  const Json& history_entry = FindElementByField(history, "digest", digest);
  return {Health::kFailed,
          absl::StrCat(
              "version ",
              GetStringAt(resolved_tag.is_null() ? history_entry : resolved_tag,
                          {"version"}),
              " failed and will not be retried",
              history_entry.is_null() ? "" : ": ",
              GetStringAt(history_entry, {"message"}))};
}

// An unavailable or rate-limiting registry counts as a failure only after
// `spec.liveness_timeout`. Any other error requires user action and counts
// immediately.
HealthStatus AssessPollHealth(const Spec& spec, const TaskResult& poll_result,
                              absl::Time now, Plan& plan) {
  if (poll_result.last_status.ok()) return {};
  const bool is_transient = absl::IsUnavailable(poll_result.last_status) ||
                            absl::IsResourceExhausted(poll_result.last_status);
  if (!is_transient)
    return {Health::kFailed, std::string(poll_result.last_status.message())};
  if (now >= poll_result.last_success_time + spec.liveness_timeout)
    return {Health::kFailed,
            absl::StrCat("no poll has succeeded for ",
                         absl::FormatDuration(spec.liveness_timeout), ": ",
                         poll_result.last_status.message())};
  plan.RequeueAt(poll_result.last_success_time + spec.liveness_timeout);
  return {Health::kRetrying, std::string(poll_result.last_status.message())};
}

class Kcd : public Kind {
 public:
  Kcd()
      : Kind(crds::kcds,
             {.child_types = {kPods}, .stores_state_in_status = true}) {}

  absl::Status Validate(std::string_view /*name*/,
                        const Field& spec) const override {
    return CheckPublishedSchema(spec);
  }
  void Normalize(Json& spec) const override { RemoveNullFields(spec); }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time now) const override {
    ASSIGN_OR_RETURN(const Spec spec, ParseSpec(Field(parent.spec, "spec")));
    Plan plan;
    if (observed.preview) {
      plan.RetainAllChildren(observed);
      return plan;
    }
    RolloutStatus rollout_status = RolloutStatus::FromJson(parent.status);
    const std::vector<Workload> workloads =
        Workload::ListSelected(spec, observed);
    const absl::StatusOr<AsyncTask> poll_task =
        MakePollTask(spec, rollout_status, observed);
    const TaskResult poll_result =
        poll_task.ok() && observed.task_results.contains(poll_task->id)
            ? observed.task_results.at(poll_task->id)
            : TaskResult{.last_status = poll_task.status()};

    if (rollout_status.attempt.has_value()) {
      AdvanceRollout(parent, spec, workloads, observed, now, rollout_status,
                     plan);
      if (!rollout_status.attempt.has_value())
        plan.health_status = AssessIdleHealth(rollout_status, Json());
    } else {
      // If the latest poll failed, the value of an earlier poll may be stale.
      absl::StatusOr<std::optional<RolloutAttempt>> next_attempt =
          PlanNextAttempt(
              spec, rollout_status, workloads,
              poll_result.last_status.ok() ? poll_result.value : Json(),
              observed, now);
      rollout_status.attempt = next_attempt.value_or(std::nullopt);
      plan.health_status =
          rollout_status.attempt.has_value()
              ? HealthStatus{Health::kRollingOut,
                             "starting the rollout of version " +
                                 rollout_status.attempt->version}
              : AssessIdleHealth(rollout_status, poll_result.value);
      plan.health_status.MergeWorst(
          AssessPollHealth(spec, poll_result, now, plan));
      if (!next_attempt.ok())
        plan.health_status = {Health::kFailed,
                              std::string(next_attempt.status().message())};
    }
    if (poll_task.ok()) plan.async_tasks = {*poll_task};
    plan.status = rollout_status.ToJson();
    for (const std::string& field_path : spec.unknown_fields)
      plan.warnings.push_back(
          absl::StrCat(field_path, " is not a field of KCD and is ignored"));
    return plan;
  }
};

}  // namespace

const Kind& GetKcdKind() {
  static const absl::NoDestructor<Kcd> kKind;
  return *kKind;
}

}  // namespace mutant::planner::kcd
