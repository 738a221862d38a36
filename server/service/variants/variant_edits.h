// Writes to one variant of a Mutation. Each is a read-modify-write inside the
// transaction, so concurrent writes to different variants are all preserved.
// For PutVariant and DeleteVariant, ResourceChange::outcome refers to the
// variant. PutVariant sets ResourceChange::detail to the resulting variant.

#ifndef SERVER_SERVICE_VARIANTS_VARIANT_EDITS_H_
#define SERVER_SERVICE_VARIANTS_VARIANT_EDITS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"

namespace mutant::service {

struct VariantEdit {
  // The label, and the fields to set. `env` is merged by name.
  Json variant;
  // Fields to clear and environment variables to remove before setting fields.
  std::vector<std::string> cleared_fields = {};
  std::vector<std::string> unset_env = {};
  // kMustNotExist fails with ALREADY_EXISTS, and kMustExist with NOT_FOUND.
  enum {
    kCreateOrUpdate,
    kMustNotExist,
    kMustExist
  } precondition = kCreateOrUpdate;
  // Sets restartedAt to the current time.
  bool restart = false;
};

// Creates or updates a variant. `instances` defaults to 1.
absl::StatusOr<ResourceChange> PutVariant(const ServiceContext& context,
                                          const WriteOptions& options,
                                          const Key& key, std::string_view etag,
                                          const VariantEdit& edit);

absl::StatusOr<ResourceChange> DeleteVariant(
    const ServiceContext& context, const WriteOptions& options, const Key& key,
    std::string_view etag, std::string_view label, bool allow_missing);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_VARIANTS_VARIANT_EDITS_H_
