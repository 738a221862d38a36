#include "server/kinds/mutation/kind.h"

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "deploy/crds.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/plan.h"
#include "server/kinds/mutation/render/base_deployment.h"
#include "server/kinds/mutation/render/customize.h"
#include "server/kinds/mutation/render/render.h"
#include "server/kinds/mutation/spec.h"

namespace mutant::planner::mutation {
namespace {

class VariantKind : public Kind {
 public:
  VariantKind(std::string_view crd, Flavor flavor)
      : Kind(crd, {.child_types = {kDeployments, kSecrets, kServices,
                                   kControllerRevisions},
                   .variants_field = GetVariantsField(flavor),
                   .base_field = "deployment",
                   .token_secret_suffix =
                       flavor == Flavor::kMutation ? "-secret" : ""}),
        flavor_(flavor) {}

  absl::Status Validate(std::string_view name,
                        const Field& spec) const override {
    ASSIGN_OR_RETURN(const VariantSet variant_set,
                     ParseVariantSet(spec, flavor_));
    for (const Variant& variant : variant_set.variants) {
      if (!variant.patch.is_null())
        RETURN_IF_ERROR(CustomizeBase(variant_set.base, variant).status());
      // Specs that the published CRD schemas accept are stored, and their
      // validation errors are reported in status: a MutantDeployment entry
      // without `image` or a Service, and a duplicate label in a Mutation.
      const bool defer_error =
          flavor_ == Flavor::kMutantDeployment
              ? variant.image.empty() && !spec["service"].present()
              : absl::IsAlreadyExists(variant.validation_error);
      if (!defer_error) RETURN_IF_ERROR(variant.validation_error);
    }
    return CheckNameLength(name, 253 - traits().token_secret_suffix.size());
  }

  absl::Status ValidateForCreation(std::string_view ns,
                                   const Field& spec) const override {
    return CheckBaseNamespace(spec["deployment"], ns);
  }

  void Normalize(Json& spec) const override {
    SanitizeBase(spec["deployment"]);
    Json& variants = spec[GetVariantsField(flavor_)];
    if (variants.is_null()) variants = Json::array();
    for (Json& variant : variants) {
      RemoveNullFields(variant);
      if (flavor_ == Flavor::kMutation) variant.emplace("env", Json::object());
      for (const char* field : {"expiresAt", "restartedAt"}) {
        if (const std::optional<absl::Time> time =
                ParseTimestamp(GetStringAt(variant, {field})))
          variant[field] = FormatTimestamp(*time);
      }
    }
    RemoveNullFields(spec);
    for (const char* field : {"matrix", "rollout", "tokenPolicy"}) {
      if (spec.contains(field)) RemoveNullFields(spec[field]);
    }
  }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time now) const override {
    return PlanVariants(*this, parent, flavor_, observed, now);
  }

  std::set<std::string> ListVariantLabels(const Json& spec) const override {
    std::set<std::string> labels;
    for (const Json& variant : GetListAt(spec, {GetVariantsField(flavor_)}))
      labels.insert(GetStringAt(variant, {"label"}));
    for (const Variant& variant :
         ExpandMatrix(Field(spec)["matrix"]).value_or(std::vector<Variant>()))
      labels.insert(variant.label);
    return labels;
  }

  StringMap GetSharedPodLabels(const Json& spec) const override {
    return GetBasePodLabels(GetValueAt(spec, {"deployment"}),
                            GetBoolAt(spec, {"isolate"}));
  }

 private:
  Flavor flavor_;
};

}  // namespace

const Kind& GetMutationKind() {
  static const absl::NoDestructor<VariantKind> kKind(crds::mutations,
                                                     Flavor::kMutation);
  return *kKind;
}

const Kind& GetMutantDeploymentKind() {
  static const absl::NoDestructor<VariantKind> kKind(crds::mutantdeployments,
                                                     Flavor::kMutantDeployment);
  return *kKind;
}

}  // namespace mutant::planner::mutation
