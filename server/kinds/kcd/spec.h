#ifndef SERVER_KINDS_KCD_SPEC_H_
#define SERVER_KINDS_KCD_SPEC_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant::planner::kcd {

inline constexpr std::string_view kSelectorKey = "kcdapp";

struct BlueGreenSpec {
  std::string service_name;
  // Empty if there is no verification Service.
  std::string verification_service_name;
  std::vector<std::string> label_names;
  bool scale_down = false;
};

struct Verifier {
  std::string image;
  // Of its Pod.
  StringMap annotations;
};

struct Spec {
  std::string repository;
  std::string tag;
  std::string version_syntax;
  absl::Duration poll_interval;
  // How long polls may fail transiently before the KCD is reported as failed.
  absl::Duration liveness_timeout;
  // Maximum duration of one rollout attempt.
  absl::Duration timeout;
  StringMap selector;
  std::string container;
  // The Pods that verify a version before the rollout, and before the
  // traffic switch.
  std::vector<Verifier> pre_rollout_verifiers;
  std::vector<Verifier> pre_traffic_verifiers;
  std::optional<BlueGreenSpec> blue_green;
  // Where the deployed version is recorded. Both are set, or both are empty.
  std::string config_map_name;
  std::string config_map_key;
  bool rollback_enabled = false;
  std::vector<std::string> pull_secrets;
  // Paths of unrecognized fields. The published schema allows them, so they
  // produce warnings instead of errors.
  std::vector<std::string> unknown_fields;
};

// Rejects only what the published CRD schema rejects. Unlike that schema, it
// accepts a registry port in `imageRepo`.
absl::Status CheckPublishedSchema(const Field& spec);

absl::StatusOr<Spec> ParseSpec(const Field& spec);

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_SPEC_H_
