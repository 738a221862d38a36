#include "server/kinds/key_ring/kind.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "deploy/crds.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "server/kinds/key_ring/key_ring.h"
#include "server/kinds/key_ring/workload_peers.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::key_ring {
namespace {

constexpr std::string_view kTokenSuffix = "-token";
constexpr size_t kMaxPeersInMessage = 5;

absl::StatusOr<RotationSchedule> ParseSchedule(const Field& spec) {
  RETURN_IF_ERROR(spec.CheckKnownKeys({"periodSeconds", "overlapSeconds"}));
  ASSIGN_OR_RETURN(
      const int64_t period_seconds,
      spec["periodSeconds"].GetIntegerOrDefault(int64_t{30} * 24 * 3600, 1));
  ASSIGN_OR_RETURN(const int64_t overlap_seconds,
                   spec["overlapSeconds"].GetIntegerOrDefault(-1, 0));
  return RotationSchedule{absl::Seconds(period_seconds),
                          overlap_seconds < 0
                              ? absl::Seconds(period_seconds) / 2
                              : absl::Seconds(overlap_seconds)};
}

Json BuildStatus(const KeyRing& ring, const Peers& peers,
                 const RotationSchedule& schedule) {
  Json status = ring.MakeKeyIdsJson();
  status["retiring"] = ring.GetRetiringKeyIds();
  status["due"] = FormatTimestamp(ring.GetRotationDueTime(schedule));
  status["phase"] = GetPhaseName(ring.phase());
  status["peers"] = Json::object();
  for (const auto& [name, peer] : peers) {
    Json& peer_status =
        status["peers"][name] = {{"current", peer.signing_key_id}};
    if (!peer.next_key_id.empty() && peer.next_key_id == ring.next_key_id)
      peer_status["target"] = peer.next_key_id;
  }
  SetOrErase(status, "heldUpBy", ring.FindBlockingPeers(peers));
  return status;
}

HealthStatus AssessRotationHealth(
    const KeyRing& ring, const std::vector<std::string>& blocking_peers) {
  if (blocking_peers.empty()) return {};
  const auto listed_peers =
      std::span(blocking_peers)
          .first(std::min(blocking_peers.size(), kMaxPeersInMessage));
  return {Health::kRollingOut,
          absl::StrCat(
              "waiting for ", absl::StrJoin(listed_peers, ", "),
              blocking_peers.size() > listed_peers.size()
                  ? absl::StrCat(" and ",
                                 blocking_peers.size() - listed_peers.size(),
                                 " more")
                  : "",
              ring.phase() == KeyRing::kDistributing
                  ? " to receive key " + ring.next_key_id
                  : " to sign with key " + ring.current_key_id,
              std::ranges::any_of(blocking_peers,
                                  [](const std::string& name) {
                                    return name.starts_with("pod/");
                                  })
                  ? "; a pod loads the keys when it is recreated"
                  : "")};
}

// Returns the key IDs in `status` that `ring` has never contained. `ring` may
// be null.
std::set<std::string> FindUnknownKeyIds(const Json& status,
                                        const KeyRing* ring) {
  std::set<std::string> ids = {GetStringAt(status, {"current"})};
  for (std::string& id : GetStringListAt(status, {"known"}))
    ids.insert(std::move(id));
  std::erase_if(ids, [&](const std::string& id) {
    return id.empty() || (ring != nullptr && ring->HasEverContained(id));
  });
  return ids;
}

void PlanKeyRing(const ParentResource& parent, const RotationSchedule& schedule,
                 const ObservedState& observed, absl::Time now, Plan& plan) {
  const std::string secret_name = absl::StrCat(parent.name, kSecretSuffix);
  const auto secret = observed.GetObject(kKeyRingSecretInformer, secret_name);
  // The published schema rejects a status without a current key.
  plan.skip_status_update = true;
  const KeyRing* ring = nullptr;
  if (secret != nullptr) {
    const auto& parsed_ring = secret->projection;
    if (!parsed_ring.ok()) {
      plan.health_status = {Health::kConflict,
                            std::string(parsed_ring.status().message())};
      return;
    }
    ring = &*parsed_ring;
  }
  if (const std::set<std::string> unknown_key_ids =
          FindUnknownKeyIds(parent.status, ring);
      !unknown_key_ids.empty()) {
    plan.health_status = {
        Health::kConflict,
        absl::StrCat(
            "the status lists key IDs that Secret ", secret_name,
            " does not contain: ",
            TruncateString(absl::StrJoin(unknown_key_ids, ", "), 300),
            ". Peers may still use them, so nothing was modified; restore the "
            "Secret, import the keys with `mutantctl keys import`, or delete "
            "and recreate this resource")};
    return;
  }
  if (ring == nullptr) {
    plan.health_status = {Health::kPending, "creating the first key"};
    plan.patches.push_back({"create Secret " + secret_name,
                            &kKeyRingSecretInformer, nullptr,
                            [name = parent.name, now] {
                              return KeyRing::Create(now).ToSecret(name);
                            }});
    return;
  }

  const Peers peers = CollectPeers(*ring, secret_name, observed);
  plan.skip_status_update = false;
  plan.status = BuildStatus(*ring, peers, schedule);
  plan.health_status =
      AssessRotationHealth(*ring, ring->FindBlockingPeers(peers));
  if (const absl::Time next_step_time = ring->GetNextStepTime(peers, schedule);
      now < next_step_time) {
    plan.RequeueAt(next_step_time);
    return;
  }
  const std::string description = absl::StrCat(
      "advance the rotation from phase ", GetPhaseName(ring->phase()),
      " of key ", ring->current_key_id,
      ring->overlap_started_at.has_value() ? " after the overlap period" : "");
  plan.patches.push_back(
      {description, &kKeyRingSecretInformer, secret,
       [next_ring = *ring, name = parent.name, now]() mutable {
         next_ring.AdvanceRotation(now);
         return next_ring.ToSecret(name);
       }});
}

class ControllerState : public Kind {
 public:
  ControllerState()
      : Kind(crds::controllerstates, {.child_types = {kSecrets},
                                      .token_secret_suffix = kTokenSuffix,
                                      .keys_secret_suffix = kSecretSuffix,
                                      .stores_state_in_status = true,
                                      .crd_may_prune_spec = true}) {}

  absl::Status Validate(std::string_view name,
                        const Field& spec) const override {
    RETURN_IF_ERROR(CheckNameLength(name, 253 - kTokenSuffix.size()));
    return ParseSchedule(spec).status();
  }

  void Normalize(Json& spec) const override { RemoveNullFields(spec); }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time now) const override {
    ASSIGN_OR_RETURN(const RotationSchedule schedule,
                     ParseSchedule(Field(parent.spec, "spec")));
    Plan plan;
    PlanKeyRing(parent, schedule, observed, now, plan);
    plan.AddTokenSecret(parent, GetTokenSecretName(parent.name), observed);
    return plan;
  }
};

}  // namespace

const Kind& GetControllerStateKind() {
  static const absl::NoDestructor<ControllerState> kKind;
  return *kKind;
}

}  // namespace mutant::planner::key_ring
