#include "server/service/write_backend.h"

#include <utility>

#include "absl/status/status.h"
#include "base/status_macros.h"
#include "manifest/limits.h"
#include "server/service/service_context.h"

namespace mutant::service {
namespace {

absl::Status CheckRequestId(std::string_view request_id) {
  return CheckMaxLength("request_id", request_id, 128);
}

}  // namespace

absl::StatusOr<std::vector<ResourceChange>> CommitChanges(
    const ServiceContext& context, const WriteOptions& options,
    WriteFunction write) {
  RETURN_IF_ERROR(CheckRequestId(options.request_id));
  return context.write_backend.Commit(context, options, /*only_key=*/nullptr,
                                      write);
}

absl::StatusOr<ResourceChange> CommitChange(
    const ServiceContext& context, const WriteOptions& options, const Key& key,
    absl::FunctionRef<absl::StatusOr<ResourceChange>(ResourceTransaction&)>
        write) {
  RETURN_IF_ERROR(CheckRequestId(options.request_id));
  const auto write_one = [&](ResourceTransaction& transaction)
      -> absl::StatusOr<std::vector<ResourceChange>> {
    absl::StatusOr<ResourceChange> change = write(transaction);
    // Ignore the error if the request is already committed: a retry can fail on
    // the state that its first attempt wrote.
    if (!change.ok() && !transaction.IsAlreadyCommitted(key))
      return change.status();
    std::vector<ResourceChange> changes;
    changes.push_back(std::move(change).value_or(ResourceChange{key}));
    return changes;
  };
  ASSIGN_OR_RETURN(
      std::vector<ResourceChange> changes,
      context.write_backend.Commit(context, options, &key, write_one));
  return std::move(changes.at(0));
}

}  // namespace mutant::service
