// The state that a staged rollout persists in ControllerRevisions.

#ifndef SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_RECORDS_H_
#define SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_RECORDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/plan.h"

namespace mutant::planner::mutation {

// The last base that was rolled out successfully.
struct StableRecord {
  Json base;
  bool isolate = false;
  int64_t number = 0;
  // The digests of the bases that were stable before it, oldest first, except
  // those that a rollback replaced.
  std::vector<std::string> earlier_digests = {};
};

// Why the rollout of a base failed.
struct FailureRecord {
  HealthStatus cause;
  // If set, the base reached no variant, and is attempted again at this time.
  std::optional<absl::Time> retry_time = {};
};

// A period in which the updated variants must stay healthy.
struct BakeRecord {
  // In chronological order. The values are stored.
  enum Stage { kFirstBatch = 1, kFirstBatchPassed = 2, kLastBatch = 3 };
  Stage stage;
  absl::Time start_time;
  // The latest RevisionPods::ReadyPod::ready_time of a health gate at
  // `start_time`.
  absl::Time last_ready_time = absl::UnixEpoch();
};

// A record, and the child that retains or creates its ControllerRevision.
template <typename Record>
struct Persisted : Record {
  Child child;
};

struct RolloutRecords {
  std::optional<Persisted<StableRecord>> stable;
  // These two describe the rollout of the latest base.
  std::optional<Persisted<FailureRecord>> failure;
  std::optional<Persisted<BakeRecord>> bake;
};

RolloutRecords ReadRolloutRecords(const ObservedState& observed,
                                  std::string_view latest_base_digest);

// Each returns the child that creates `record` for the base with `base_digest`.
Child MakeStableRecord(const ParentResource& parent,
                       std::string_view base_digest,
                       const StableRecord& record);
Child MakeFailureRecord(const ParentResource& parent,
                        std::string_view base_digest,
                        const FailureRecord& record);
Child MakeBakeRecord(const ParentResource& parent, std::string_view base_digest,
                     const BakeRecord& record);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_RECORDS_H_
