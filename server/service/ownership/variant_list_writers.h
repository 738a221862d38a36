#ifndef SERVER_SERVICE_OWNERSHIP_VARIANT_LIST_WRITERS_H_
#define SERVER_SERVICE_OWNERSHIP_VARIANT_LIST_WRITERS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "manifest/json/json.h"
#include "server/planner/kind.h"

namespace mutant::service {

// A field manager of a custom resource.
struct FieldManager {
  std::string name;
  bool is_server_side_apply = false;

  // Whether it overwrites the variant list with that of a manifest, instead of
  // editing the live list.
  bool IsApplier() const;
  // The same for every kubectl command that sends a manifest.
  std::string GetApplierName() const;

  friend bool operator==(const FieldManager&, const FieldManager&) = default;
};

// What metadata.managedFields says about a custom resource's variant list. The
// list is atomic, so a write that changes it makes its manager the only owner.
struct VariantListWriters {
  std::vector<FieldManager> owners = {};
  // The most recent manager that uses server-side apply, if any.
  std::string server_side_applier = {};
  // The applier that wrote the last-applied-configuration annotation, and a
  // hash of that.
  std::string client_side_applier = {};
  size_t last_applied_hash = 0;
  // Whether any manager other than mutantd has written the resource.
  bool has_other_managers = false;

  // Returns an empty result if `kind` has no variants.
  static VariantListWriters FromCustomResource(const planner::Kind& kind,
                                               const Json& cr);

  // Returns the manager that gave the list its value. The name is empty if it
  // is unknown.
  FieldManager FindLastWriter(bool is_list_empty) const;

  // Whether mutantd owns the list, so that a server-side apply of another list
  // would conflict.
  bool BlocksServerSideApply() const;

  friend bool operator==(const VariantListWriters&,
                         const VariantListWriters&) = default;
};

// Removes the variant list from mutantd's entries in the managedFields of `cr`.
void ReleaseVariantList(const planner::Kind& kind, Json& cr);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_OWNERSHIP_VARIANT_LIST_WRITERS_H_
