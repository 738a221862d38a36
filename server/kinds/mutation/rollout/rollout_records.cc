#include "server/kinds/mutation/rollout/rollout_records.h"

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/kinds/mutation/render/base_deployment.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner::mutation {

RolloutRecords ReadRolloutRecords(const ObservedState& observed,
                                  std::string_view latest_base_digest) {
  RolloutRecords records;
  for (const auto& [id, object] : observed.children) {
    if (id.type != kControllerRevisions || object->terminating ||
        GetValueOrEmpty(object->labels, kRecordTypeLabel) ==
            kVariantOwnershipRecordType)
      continue;
    Json data = ParseJsonOrNull(object->projection.revision_record);
    const Child child = {id, Child::kRetain};
    if (GetStringAt(data, {"failed"}) == latest_base_digest) {
      records.failure = {{{ParseHealthReason(GetStringAt(data, {"reason"}))
                               .value_or(Health::kRolloutHalted),
                           GetStringAt(data, {"message"})},
                          ParseTimestamp(GetStringAt(data, {"retryTime"}))},
                         child};
    } else if (GetStringAt(data, {"baking"}) == latest_base_digest) {
      const auto stage = static_cast<BakeRecord::Stage>(
          std::clamp<int64_t>(GetIntAt(data, {"stage"}),
                              BakeRecord::kFirstBatch, BakeRecord::kLastBatch));
      if (!records.bake.has_value() || stage > records.bake->stage)
        records.bake = {
            {stage, absl::FromUnixMillis(GetIntAt(data, {"startMillis"})),
             absl::FromUnixSeconds(GetIntAt(data, {"lastReadySeconds"}))},
            child};
    } else if (GetIntAt(data, {"number"}) >
                   (records.stable.has_value() ? records.stable->number : 0) &&
               CheckBase(Field(data)["base"]).ok()) {
      Json base = std::move(data["base"]);
      records.stable = {
          {std::move(base), GetBoolAt(data, {"isolate"}),
           GetIntAt(data, {"number"}), GetStringListAt(data, {"earlier"})},
          child};
    }
  }
  return records;
}

Child MakeStableRecord(const ParentResource& parent,
                       std::string_view base_digest,
                       const StableRecord& record) {
  return MakeRecord(parent, "stable",
                    absl::StrCat(base_digest, "/", record.number),
                    record.number,
                    PrintJson({{"base", record.base},
                               {"isolate", record.isolate},
                               {"number", record.number},
                               {"earlier", record.earlier_digests}}));
}

Child MakeFailureRecord(const ParentResource& parent,
                        std::string_view base_digest,
                        const FailureRecord& record) {
  Json data = {{"failed", base_digest},
               {"reason", GetHealthReason(record.cause.health)},
               {"message", record.cause.message}};
  if (record.retry_time.has_value())
    data["retryTime"] = FormatTimestamp(*record.retry_time);
  return MakeRecord(parent, "failed", base_digest, 0, PrintJson(data));
}

Child MakeBakeRecord(const ParentResource& parent, std::string_view base_digest,
                     const BakeRecord& record) {
  return MakeRecord(
      parent, "bake", absl::StrCat(base_digest, "/", record.stage), 0,
      PrintJson(
          {{"baking", base_digest},
           {"stage", record.stage},
           {"startMillis", absl::ToUnixMillis(record.start_time)},
           {"lastReadySeconds", absl::ToUnixSeconds(record.last_ready_time)}}));
}

}  // namespace mutant::planner::mutation
