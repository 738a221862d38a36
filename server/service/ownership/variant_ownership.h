#ifndef SERVER_SERVICE_OWNERSHIP_VARIANT_OWNERSHIP_H_
#define SERVER_SERVICE_OWNERSHIP_VARIANT_OWNERSHIP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/service/ownership/variant_list_writers.h"

namespace mutant::service {

// One version of a custom resource's variant list.
struct VariantListVersion {
  int64_t resource_version = 0;
  int64_t generation = 0;
  Json::array_t variants = {};
  VariantListWriters writers = {};
  // The labels in the last-applied-configuration annotation.
  std::set<std::string> last_applied_labels = {};
  // Whether the runtime-variants annotation gives every variant to the API.
  bool has_runtime_variants = false;
  // The caller that mutantd wrote this version for, if the custom resource
  // records it.
  std::string api_author = {};
  // The labels of `variants` and of the variants that spec.matrix generates.
  std::set<std::string> effective_labels = {};
  // Whether earlier versions are unreadable, and an applier may have written
  // one.
  bool may_follow_unknown_apply = false;
  // PushedRevision::time of the custom resource.
  absl::Time pushed_time = absl::UnixEpoch();
};

std::set<std::string> CollectLabels(const Json::array_t& variants);

// Returns FieldManager::GetApplierName of each owner other than mutantd.
std::vector<std::string> ListOwnerNames(const VariantListWriters& writers);

// The variants that a resource has, and the appliers that may remove each.
//
// An applier overwrites the whole list with that of its manifest, which omits
// the variants that others added. Such a variant still exists, and is missing
// until mutantd writes it back. A removal takes effect only if its writer is
// not an applier, or listed the variant.
struct VariantOwnership {
  // Of the latest version that was added. Both are 0 before the first.
  int64_t resource_version = 0;
  int64_t generation = 0;
  absl::Time pushed_time = absl::UnixEpoch();

  // The list of that version followed by the missing variants, as JSON text.
  std::string variants = "[]";
  size_t missing_count = 0;
  std::map<std::string, std::set<std::string>> labels_by_applier;
  std::vector<std::string> owner_names;
  std::set<std::string> last_applied_labels;

  // The remaining fields are not stored. Who removed each variant, by label, if
  // known.
  StringMap removal_authors;
  // The applier whose write made variants missing.
  std::string last_applier;

  // Requires `version` to be the next one. If some are skipped, their changes
  // are attributed to the writer of `version`.
  void AddVersion(const VariantListVersion& version);

  // Returns the list of the latest version, and the missing variants.
  std::pair<Json::array_t, Json::array_t> SplitVariants() const;

  // Require that no variant is missing. The digest ignores versions that change
  // no field but the first three.
  std::string Serialize() const;
  std::string ComputeDigest() const;
  static VariantOwnership Parse(std::string_view text);
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_OWNERSHIP_VARIANT_OWNERSHIP_H_
