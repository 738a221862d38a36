#include "server/service/variants/promotion.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/names.h"
#include "manifest/resource_status.h"
#include "server/kinds/mutation/render/customize.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/projection/config_reference.h"
#include "server/planner/projection/pod_template.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/write_backend.h"

namespace mutant::service {
namespace {

using planner::mutation::CustomizeBase;
using planner::mutation::GetMainContainer;
using planner::mutation::Variant;
using planner::mutation::VariantSet;

constexpr size_t kMaxSuccessors = 10;

// Returns the Secrets, volumes and ServiceAccount that the pods of `deployment`
// can access. The keys identify them, and the values name them.
StringMap ListPrivateData(const Json& deployment) {
  const Json& pod_spec = GetValueAt(deployment, {"spec", "template", "spec"});
  StringMap data;
  const auto add_object = [&](std::string_view kind, const std::string& name) {
    if (!name.empty())
      data[absl::StrCat(kind, " ", name)] = absl::StrCat(kind, " ", name);
  };
  for (const planner::ConfigReference& reference :
       planner::FindConfigReferences(pod_spec))
    add_object("Secret", reference.is_secret ? reference.name : "");
  for (const Json& secret : GetListAt(pod_spec, {"imagePullSecrets"}))
    add_object("Secret", GetStringAt(secret, {"name"}));
  add_object("ServiceAccount", GetStringAt(pod_spec, {"serviceAccountName"}));
  for (const Json& volume : GetListAt(pod_spec, {"volumes"})) {
    if (std::ranges::none_of(
            std::array{"downwardAPI", "emptyDir", "ephemeral", "secret"},
            [&](const char* source) { return volume.contains(source); }))
      data[PrintJson(volume)] = "volume " + GetStringAt(volume, {"name"});
  }
  return data;
}

absl::Status CheckSharesNoPrivateData(const std::string& label,
                                      const Json& base,
                                      const Json& promoted_base) {
  const StringMap base_data = ListPrivateData(base);
  std::vector<std::string> names;
  for (const auto& [id, name] : ListPrivateData(promoted_base)) {
    if (!base_data.contains(id)) names.push_back(name);
  }
  if (names.empty()) return absl::OkStatus();
  return FieldError(
      "force",
      absl::StrCat("promoting variant ", QuoteString(label),
                   " would give every variant its ",
                   TruncateString(absl::StrJoin(names, ", "), 1000),
                   "; set --force if that is intended"),
      absl::StatusCode::kFailedPrecondition);
}

// A patch can add a container in front of the main one.
void KeepMainContainer(const Json& base, Json& promoted_base) {
  const std::string& name = GetStringAt(GetMainContainer(base), {"name"});
  Json& pod_template = promoted_base["spec"]["template"];
  if (GetStringAt(GetMainContainer(promoted_base), {"name"}) != name &&
      !FindElementByField(pod_template["spec"]["containers"], "name", name)
           .is_null())
    pod_template["metadata"]["annotations"]
                [planner::kDefaultContainerAnnotation] = name;
}

// Whether `other` runs the settings of `winner` once they are in
// `promoted_base`. If the winner overrides nothing, those are the whole base.
bool RunsPromotedSettings(const Variant& other, const Variant& winner,
                          const Json& base, const Json& promoted_base) {
  const absl::StatusOr<Json> deployment = CustomizeBase(promoted_base, other);
  if (!deployment.ok()) return false;
  const Json& promoted_template =
      GetValueAt(promoted_base, {"spec", "template"});
  if (GetValueAt(base, {"spec", "template"}) == promoted_template)
    return GetValueAt(*deployment, {"spec", "template"}) == promoted_template;
  return GetStringAt(GetMainContainer(*deployment), {"image"}) ==
             GetStringAt(GetMainContainer(promoted_base), {"image"}) &&
         GetValueAt(CustomizeBase(*deployment, winner).value_or(Json()),
                    {"spec", "template"}) ==
             GetValueAt(*deployment, {"spec", "template"});
}

// Returns the other variants that run the promoted settings, on at least as
// many pods as `winner`.
std::vector<const Variant*> FindSuccessors(const VariantSet& variant_set,
                                           const Variant& winner,
                                           const Json& promoted_base) {
  std::vector<const Variant*> successors;
  for (const Variant& other : variant_set.variants) {
    if (successors.size() == kMaxSuccessors) break;
    if (other.label == winner.label ||
        other.instances.value_or(1) <
            std::max<int64_t>(winner.instances.value_or(1), 1) ||
        other.expires_at != absl::InfiniteFuture() ||
        !other.successors.empty() || !other.validation_error.ok())
      continue;
    if (RunsPromotedSettings(other, winner, variant_set.base, promoted_base))
      successors.push_back(&other);
  }
  return successors;
}

absl::Status CheckPromotionIsSafe(const storage::Resource& resource,
                                  const Promotion& promotion) {
  const auto make_error = [](const auto&... parts) {
    return FieldError("force", absl::StrCat(parts..., ", or set --force"),
                      absl::StatusCode::kFailedPrecondition);
  };
  const ResourceStatus status =
      ResourceStatus::Parse(ParseJsonOrNull(resource.sync_report.status));
  // Without its overrides, a variant that waits for its turn in a rollout would
  // return to the stable base.
  if (const std::string& state = status.rollout_state;
      state == "Progressing" || state == "Halted" || state == "RolledBack")
    return make_error("the rollout of the current base is ", state,
                      ", so the promoted variant could lose its settings; "
                      "complete the rollout or roll it back first");
  const auto is_serving_winner = [&](const VariantStatus& variant) {
    return variant.label == promotion.label && variant.state == "Ready" &&
           variant.ready_replicas > 0;
  };
  if (promotion.remove_others &&
      std::ranges::none_of(status.variants, is_serving_winner))
    return make_error("variant ", QuoteString(promotion.label),
                      " is not Ready with at least one pod, so removing the "
                      "others would leave none; wait until it is");
  return absl::OkStatus();
}

// Returns what happens to the promoted variant.
absl::StatusOr<std::string> ApplyPromotion(const Key& key,
                                           const Promotion& promotion,
                                           Json& spec) {
  ASSIGN_OR_RETURN(const VariantSet variant_set,
                   ParseVariantSet(Field(spec, "spec"),
                                   planner::mutation::Flavor::kMutation));
  const auto it =
      std::ranges::find(variant_set.variants, promotion.label, &Variant::label);
  if (it == variant_set.variants.end())
    return MakeVariantNotFoundError(key, promotion.label);
  RETURN_IF_ERROR(it->validation_error);
  Variant winner = *it;
  winner.instances.reset();
  ASSIGN_OR_RETURN(Json promoted_base, CustomizeBase(variant_set.base, winner));
  KeepMainContainer(variant_set.base, promoted_base);
  if (!promotion.force)
    RETURN_IF_ERROR(CheckSharesNoPrivateData(winner.label, variant_set.base,
                                             promoted_base));
  spec["deployment"] = promoted_base;

  Json& entries = spec["variants"];
  const size_t index = it - variant_set.variants.begin();
  const bool is_generated = index >= entries.size();
  if (is_generated && !promotion.remove_others)
    return "stays, because spec.matrix generates it";
  Json entry = is_generated ? Json{{"label", winner.label},
                                   {"instances", it->instances.value_or(1)}}
                            : entries[index];
  for (const char* field : {"env", "image", "patch", "successors"})
    entry.erase(field);
  if (promotion.remove_others) {
    entry.erase("expiresAt");
    entries = Json::array({entry});
    spec.erase("matrix");
    return "stays, without its overrides; every other variant is removed";
  }
  if (!variant_set.service.is_null()) {
    entries[index] = std::move(entry);
    return "stays, without its overrides, because clients may use its Service";
  }
  std::vector<std::string> successors;
  for (const Variant* successor :
       FindSuccessors(variant_set, *it, promoted_base)) {
    successors.push_back(successor->label);
    entry["successors"].push_back(
        planner::mutation::FormatSuccessor(promoted_base, *successor));
  }
  entries[index] = std::move(entry);

  if (successors.empty())
    return "stays, without its overrides, because no other variant with as "
           "many pods runs the promoted settings";
  return absl::StrCat(
      "stays, without its overrides, until another variant (",
      absl::StrJoin(successors, ", "),
      ") is Ready on the promoted settings, and is then removed");
}

}  // namespace

absl::StatusOr<ResourceChange> PromoteVariant(const ServiceContext& context,
                                              const WriteOptions& options,
                                              const Key& key,
                                              std::string_view etag,
                                              const Promotion& promotion) {
  RETURN_IF_ERROR(CheckDnsLabel("label", promotion.label));
  return CommitChange(
      context, options, key,
      [&](ResourceTransaction& transaction) -> absl::StatusOr<ResourceChange> {
        ASSIGN_OR_RETURN(LoadedResource loaded,
                         transaction.OpenExisting(key, etag));

        Json body = loaded.body;
        ASSIGN_OR_RETURN(const std::string note,
                         ApplyPromotion(key, promotion, body["spec"]));
        if (!promotion.force)
          RETURN_IF_ERROR(CheckPromotionIsSafe(loaded.resource, promotion));
        RETURN_IF_ERROR(planner::AdmitBody(GetKind(key), key.name, body));
        ASSIGN_OR_RETURN(
            ResourceChange change,
            transaction.SaveWithManifest(loaded, body,
                                         "promote variant " + promotion.label));
        change.notes = {absl::StrCat("variant ", promotion.label, " ", note)};
        return change;
      });
}

}  // namespace mutant::service
