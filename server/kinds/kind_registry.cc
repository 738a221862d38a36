#include "server/kinds/kind_registry.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/kinds/coder/kind.h"
#include "server/kinds/kcd/kind.h"
#include "server/kinds/key_ring/kind.h"
#include "server/kinds/mutation/kind.h"
#include "server/kinds/seaweedfs/kind.h"
#include "server/kinds/unlock_node/kind.h"
#include "server/planner/resource_body.h"

namespace mutant::planner {
namespace {

absl::StatusOr<const Kind*> ParseManifestKind(const Field& manifest) {
  ASSIGN_OR_RETURN(const std::string name, manifest["kind"].GetString());
  ASSIGN_OR_RETURN(const Kind* kind, FindKind(name));
  if (name != kind->type().kind)
    return manifest["kind"].MakeError(
        absl::StrCat("must be the exact kind name ", kind->type().kind));
  if (GetStringAt(manifest.json(), {"apiVersion"}) !=
      kind->type().api_version) {
    return manifest["apiVersion"].MakeError(absl::StrCat(
        "must be ", kind->type().api_version, " for kind ", name, ", got ",
        QuoteString(GetStringAt(manifest.json(), {"apiVersion"}))));
  }
  return kind;
}

}  // namespace

const std::vector<const Kind*>& GetAllKinds() {
  static const absl::NoDestructor<std::vector<const Kind*>> kKinds({
      &mutation::GetMutationKind(),
      &mutation::GetMutantDeploymentKind(),
      &key_ring::GetControllerStateKind(),
      &unlock_node::GetUnlockNodeKind(),
      &kcd::GetKcdKind(),
      &seaweedfs::GetMasterKind(),
      &coder::GetCoderControlPlaneKind(),
  });
  return *kKinds;
}

absl::StatusOr<const Kind*> FindKind(std::string_view kind_name) {
  std::vector<std::string_view> names;
  for (const Kind* kind : GetAllKinds()) {
    if (kind->MatchesName(kind_name)) return kind;
    names.push_back(kind->type().kind);
  }
  return FieldError("kind",
                    absl::StrCat(QuoteString(kind_name), " is not one of ",
                                 absl::StrJoin(names, ", ")));
}

absl::StatusOr<AdmittedManifest> AdmitManifest(const Json& manifest,
                                               std::string_view default_ns) {
  const Field root(manifest);
  const Field metadata = root["metadata"];
  ASSIGN_OR_RETURN(const Kind* kind, ParseManifestKind(root));
  RETURN_IF_ERROR(root.CheckKnownKeys(
      {"apiVersion", "kind", "metadata", "spec", "status"}));
  // Only the first four fields are used. The others are accepted and ignored,
  // so that an object exported from a cluster can be applied.
  RETURN_IF_ERROR(metadata.CheckKnownKeys(
      {"name", "namespace", "labels", "annotations", "creationTimestamp",
       "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers",
       "generateName", "generation", "managedFields", "ownerReferences",
       "resourceVersion", "selfLink", "uid"}));
  ASSIGN_OR_RETURN(std::string name, metadata["name"].GetString());
  RETURN_IF_ERROR(CheckDnsSubdomain("metadata.name", name));
  ASSIGN_OR_RETURN(std::string ns, metadata["namespace"].GetOptionalString());
  if (ns.empty()) ns = default_ns.empty() ? "default" : default_ns;
  RETURN_IF_ERROR(CheckDnsLabel("metadata.namespace", ns));
  return AdmitResource(*kind, std::move(ns), std::move(name),
                       ExtractBody(manifest));
}

absl::StatusOr<AdmittedManifest> AdmitResource(const Kind& kind, std::string ns,
                                               std::string name, Json body) {
  absl::Status creation_error =
      kind.ValidateForCreation(ns, Field(body)["spec"]);
  RETURN_IF_ERROR(AdmitBody(kind, name, body));
  return AdmittedManifest{&kind, std::move(ns), std::move(name),
                          std::move(body), std::move(creation_error)};
}

}  // namespace mutant::planner
