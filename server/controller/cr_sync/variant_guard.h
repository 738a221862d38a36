#ifndef SERVER_CONTROLLER_CR_SYNC_VARIANT_GUARD_H_
#define SERVER_CONTROLLER_CR_SYNC_VARIANT_GUARD_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/controller/reconcile_context.h"
#include "server/planner/plan.h"
#include "server/service/ownership/variant_ownership.h"

namespace mutant::controller {

// Keeps appliers from removing variants that they never listed, for one custom
// resource. Safe to lose on restart. Not thread-safe.
class VariantGuard {
 public:
  // Takes `cr` into account. Until this has returned OK, `cr` must be neither
  // imported nor reconciled, and after that only if no variant is missing.
  absl::Status Observe(const ReconcileContext& context,
                       const CustomResource& cr);

  bool has_missing_variants() const { return ownership_.missing_count > 0; }

  // Returns the request that writes the missing variants back to `cr`, and the
  // Event to record if it succeeds.
  std::pair<kube::ApiRequest, Event> MakeRestoreRequest(
      const ReconcileContext& context, const CustomResource& cr) const;

  // Adds the ControllerRevision that stores the ownership to `plan`. A change
  // is written after 100 ms and at most once a second, because Observe can read
  // recent versions from the API server.
  void AddRecordToPlan(const ReconcileContext& context,
                       const planner::ParentResource& parent,
                       const planner::ObservedState& observed,
                       planner::Plan& plan);

  // Returns who removed variants since the previous call, by label, as far as
  // the custom resource shows it.
  StringMap TakeRemovalAuthors() {
    return std::exchange(ownership_.removal_authors, {});
  }

 private:
  std::string cr_uid_;
  service::VariantOwnership ownership_;
  // Of the latest observed version.
  service::VariantListWriters writers_;
  std::string digest_;
  absl::Time record_time_ = absl::InfinitePast();
};

// Gives up mutantd's field ownership of the variant list, so that a server-side
// apply does not conflict. The API server assigns ownership with each write, so
// this takes another. Returns the updated custom resource, or null if there was
// nothing to do or it failed.
CustomResourcePointer ReleaseVariantListOwnership(
    const ReconcileContext& context, const CustomResource& cr);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CR_SYNC_VARIANT_GUARD_H_
