#ifndef SERVER_SERVICE_VARIANTS_PROMOTION_H_
#define SERVER_SERVICE_VARIANTS_PROMOTION_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"

namespace mutant::service {

struct Promotion {
  std::string label;
  // Promote even if that gives every variant a Secret, volume or ServiceAccount
  // that only this one had.
  bool force = false;
  // Remove every other variant, and spec.matrix.
  bool remove_others = false;
};

// Merges the variant's env, image and patch into the base, and removes them
// from the variant, which leaves its pods unchanged. If other variants will run
// those settings, they become its `successors`. ResourceChange::notes says what
// happens to the variant.
//
// FAILED_PRECONDITION: the promotion requires `force`.
absl::StatusOr<ResourceChange> PromoteVariant(const ServiceContext& context,
                                              const WriteOptions& options,
                                              const Key& key,
                                              std::string_view etag,
                                              const Promotion& promotion);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_VARIANTS_PROMOTION_H_
