#ifndef SERVER_KINDS_KIND_REGISTRY_H_
#define SERVER_KINDS_KIND_REGISTRY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/planner/kind.h"

namespace mutant::planner {

// Returns every supported kind. The objects have static lifetime.
const std::vector<const Kind*>& GetAllKinds();

// Looks up a kind with Kind::MatchesName. The error lists the supported kinds.
absl::StatusOr<const Kind*> FindKind(std::string_view kind_name);

// A user-supplied manifest after validation and normalization.
struct AdmittedManifest {
  const Kind* kind;
  std::string ns;
  std::string name;
  Json body;
  // The result of Kind::ValidateForCreation. An existing resource ignores it.
  absl::Status creation_error = {};
};

// Validates and normalizes `body`. `ns` and `name` must be valid.
absl::StatusOr<AdmittedManifest> AdmitResource(const Kind& kind, std::string ns,
                                               std::string name, Json body);

// Validates and normalizes `manifest`. If it has no metadata.namespace, uses
// `default_ns`, or "default" if that is empty too.
absl::StatusOr<AdmittedManifest> AdmitManifest(const Json& manifest,
                                               std::string_view default_ns);

}  // namespace mutant::planner

#endif  // SERVER_KINDS_KIND_REGISTRY_H_
