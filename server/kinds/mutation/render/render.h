#ifndef SERVER_KINDS_MUTATION_RENDER_RENDER_H_
#define SERVER_KINDS_MUTATION_RENDER_RENDER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/render/config_annotations.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/plan.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/config_reference.h"

namespace mutant::planner::mutation {

// The components of a variant's Child::digest. The digest is stored in the
// Deployment's AppliedState, so the progress of a staged rollout can be derived
// from the cluster alone.
struct Fingerprint {
  enum RolloutRole : char {
    kUnstaged = '-',
    // Updated by a staged rollout.
    kStaged = 's',
    // Like kStaged, and it had at least one available pod before the
    // update, so a failure is attributed to the update.
    kHealthGate = 'j',
  };

  std::string base_digest;
  // "<digest of the variant's pod template inputs>*<instances>".
  std::string variant_digest;
  std::string config_digest;
  // PodConfig::data_digest.
  std::string config_data_digest = {};
  RolloutRole role = kUnstaged;

  // Returns an empty Fingerprint if `deployment` is null or mutantd has never
  // written it.
  static Fingerprint FromDeployment(const LiveChild* deployment);
  std::string Serialize() const;
};

// The value of kOwnerLabel on pods and in selectors. A Mutation and a
// MutantDeployment can have the same name, and must not select each other's
// pods.
struct PodOwner {
  std::string name;
  // Includes the kind. A new Deployment uses it if `has_namesake`, and then
  // keeps it.
  std::string qualified_name;
  bool has_namesake;
};

// Renders the Deployments of one resource from one base. Immutable and cheap to
// copy.
class Renderer {
 public:
  Renderer(const ParentResource& parent, const PodOwner& pod_owner, Json base,
           bool isolate);

  const Json& base() const;
  bool isolate() const;
  const std::string& base_digest() const;
  std::string ComputeVariantDigest(const Variant& variant,
                                   const LiveChild* live) const;
  std::string GetDeploymentName(const Variant& variant) const;
  std::vector<ConfigReference> FindConfigReferences(
      const Variant& variant) const;

  // Returns the variant's Deployment. `live` is the existing one, or null.
  // Without `role`, the live role is
  // kept while the base and config are unchanged.
  // FAILED_PRECONDITION: `live` has a different selector, which is immutable.
  // Also returns variant.validation_error and the errors of CustomizeBase.
  absl::StatusOr<Child> MakeDeployment(
      const Variant& variant, const LiveChild* live, PodConfig config,
      std::optional<Fingerprint::RolloutRole> role = std::nullopt) const;

  // Returns the labels that select exactly that Deployment's pods.
  StringMap GetPodSelector(const Variant& variant, const LiveChild* live) const;

 private:
  struct Inputs;

  std::shared_ptr<const Inputs> inputs_;
};

// Returns the pod labels of `base` that every variant keeps. With `isolate`,
// the keys in the base's selector are removed.
StringMap GetBasePodLabels(const Json& base, bool isolate);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_RENDER_H_
