#ifndef MANIFEST_JSON_DIFFERENCE_H_
#define MANIFEST_JSON_DIFFERENCE_H_

#include <string>
#include <vector>

#include "manifest/json/json.h"

namespace mutant {

struct FieldChange {
  // The field path, such as spec.containers[web].image. A list entry is
  // identified by its label or name if it has one, and otherwise by its index.
  std::string field;
  // JSON text, truncated to 400 bytes. Empty if the field is absent.
  std::string before;
  std::string after;

  friend auto operator<=>(const FieldChange&, const FieldChange&) = default;
};

// Returns the field-level differences between `before` and `after`.
std::vector<FieldChange> ComputeFieldChanges(const Json& before,
                                             const Json& after);

}  // namespace mutant

#endif  // MANIFEST_JSON_DIFFERENCE_H_
