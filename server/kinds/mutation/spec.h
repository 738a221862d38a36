#ifndef SERVER_KINDS_MUTATION_SPEC_H_
#define SERVER_KINDS_MUTATION_SPEC_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant::planner::mutation {

inline constexpr size_t kMaxVariants = 1000;

enum class Flavor { kMutation, kMutantDeployment };

// Returns the name of the spec's variant list: "variants" or "mutations".
std::string_view GetVariantsField(Flavor flavor);

// Returns "mut" or "md".
std::string_view GetShortKindName(Flavor flavor);

struct VariantField {
  std::string_view name;
  // If false, a resource token cannot create, change or remove a variant that
  // has the field. TokenPolicy further restricts the allowed fields.
  bool token_may_set;
};

// The fields of an entry in the variant list.
inline constexpr VariantField kVariantFields[] = {
    {"label", true},       {"env", true},       {"instances", true},
    {"image", true},       {"patch", false},    {"expiresAt", true},
    {"restartedAt", true}, {"successors", true}};

const std::vector<std::string_view>& GetVariantFieldNames();

struct Variant {
  // The entry's field path in the manifest, for error messages.
  std::string path;
  std::string label;
  StringMap env;
  // If unset, the base's `replicas` applies.
  std::optional<int64_t> instances;
  std::string image;
  Json patch;
  absl::Time expires_at = absl::InfiniteFuture();
  // A change restarts the pods.
  std::optional<absl::Time> restarted_at;
  // FormatSuccessor of each variant that makes this one redundant. It is
  // removed
  // once one of them has Ready pods on the latest base.
  std::vector<std::string> successors;
  // Not OK if the entry is well-formed but cannot be deployed. ALREADY_EXISTS:
  // `label` duplicates that of an earlier variant.
  absl::Status validation_error;
};

struct RolloutPolicy {
  int64_t max_concurrent = 1;
  bool auto_rollback = false;
  absl::Duration bake_time = absl::Seconds(60);
};

// The permissions of a Mutation's resource token.
struct TokenPolicy {
  // The environment variables that the token may set. If unset, any that
  // neither
  // loads code nor redirects traffic.
  std::optional<std::set<std::string>> env;
  // The limit on the sum of `instances` over all listed variants.
  int64_t max_instances = 100;
  // The allowed image repositories, in the format of
  // ImageReference::GetRepository.
  std::set<std::string> repositories;
};

// The parsed spec of a Mutation or a MutantDeployment.
struct VariantSet {
  // The base Deployment, after SanitizeBase.
  Json base;
  std::string base_name;
  // The listed variants, followed by those generated from the matrix.
  std::vector<Variant> variants;
  // A Service's spec, or null.
  Json service;
  bool isolate = false;
  bool restart_on_config_change = false;
  std::optional<RolloutPolicy> rollout;
};

// Fails on a wrong type, an unknown field, an invalid base or an invalid
// matrix. An invalid label, env, image or instances value in a listed variant
// is reported in its `validation_error` instead.
absl::StatusOr<VariantSet> ParseVariantSet(const Field& spec, Flavor flavor);
// `spec` is the spec that contains `entry`, or is about to.
absl::StatusOr<Variant> ParseVariant(const Field& entry, Flavor flavor,
                                     const Json& spec);
absl::StatusOr<TokenPolicy> ParseTokenPolicy(const Field& policy);

// Returns one variant per combination of values in matrix.env, ordered by
// variable name and then by the listed order of the values.
absl::StatusOr<std::vector<Variant>> ExpandMatrix(const Field& matrix);

absl::Status MakeTooManyVariantsError(std::string_view field,
                                      size_t variant_count);

std::string FormatDeploymentName(std::string_view base_name,
                                 std::string_view label);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_SPEC_H_
