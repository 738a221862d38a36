
#include "server/service/write/write_log.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"

namespace mutant::service {
namespace {

// Keys in the stored annotation. Format 1 stored each record as an array.
constexpr char kRecordsKey[] = "requests";
constexpr char kFormat1RecordsKey[] = "receipts";

constexpr size_t kMaxIdempotencyRecords = 1024;
constexpr size_t kKeyLength = 14;
constexpr size_t kRequestDigestLength = 5;
constexpr size_t kEtagLength = 16;
constexpr size_t kRecordLength =
    1 + kKeyLength + kRequestDigestLength + 1 + kEtagLength;
constexpr char kPadding = '-';

std::string FitToLength(std::string_view text, size_t length) {
  std::string fitted(text);
  fitted.resize(length, kPadding);
  return fitted;
}

}  // namespace

WriteLog WriteLog::FromCustomResource(const Object& cr) {
  const Json json = ParseJsonOrNull(
      GetValueOrEmpty(cr.annotations, planner::kWriteLogAnnotation));
  // Anyone who can edit the custom resource can edit the annotation, so clamp
  // the counters to prevent overflow.
  constexpr int64_t kMaxCounterValue = int64_t{1} << 40;
  WriteLog log = {
      std::clamp<int64_t>(GetIntAt(json, {"revision"}), 0, kMaxCounterValue),
      std::clamp<int64_t>(GetIntAt(json, {"generation"}), 0, kMaxCounterValue),
      GetStringAt(json, {"body"}),
      GetStringAt(json, {"author"}),
      GetStringAt(json, {"action"}),
      GetStringAt(json, {kRecordsKey})};
  for (const Json& entry : GetListAt(json, {kFormat1RecordsKey})) {
    if (entry.is_array() && entry.size() == 5)
      log.AddRecord(IdempotencyRecord::Create(
          GetStringAt(entry[0], {}), GetStringAt(entry[1], {}),
          GetIntAt(entry[2], {}), GetStringAt(entry[4], {})));
  }
  return log;
}

WriteLog::IdempotencyRecord WriteLog::IdempotencyRecord::Create(
    std::string_view idempotency_key, std::string_view request_digest,
    int64_t outcome, std::string_view etag) {
  return {FitToLength(idempotency_key, kKeyLength),
          FitToLength(request_digest, kRequestDigestLength),
          std::clamp<int64_t>(outcome, 0, 9), std::string(etag)};
}

bool WriteLog::IdempotencyRecord::MatchesRequest(
    std::string_view request_digest) const {
  return request_digest_prefix ==
         FitToLength(request_digest, kRequestDigestLength);
}

std::string WriteLog::Serialize(size_t max_bytes) const {
  Json json = {{"revision", revision},
               {"generation", generation},
               {"body", body_digest},
               {"author", TruncateString(author, 400)},
               {"action", TruncateString(action, 400)}};
  const size_t overhead_bytes = PrintJson(json).size() + 20;
  const size_t record_count = std::min(
      {kMaxIdempotencyRecords, idempotency_records.size() / kRecordLength,
       (max_bytes - std::min(max_bytes, overhead_bytes)) / kRecordLength});
  json[kRecordsKey] = idempotency_records.substr(idempotency_records.size() -
                                                 record_count * kRecordLength);
  return PrintJson(json);
}

int64_t WriteLog::ComputeRevision(const Object& cr) const {
  return revision + std::max<int64_t>(cr.generation - generation, 0);
}

void WriteLog::AddRecord(const IdempotencyRecord& record) {
  absl::StrAppend(&idempotency_records, " ", record.key_prefix,
                  record.request_digest_prefix, record.outcome,
                  FitToLength(record.etag, kEtagLength));
}

std::optional<WriteLog::IdempotencyRecord> WriteLog::FindRecord(
    std::string_view idempotency_key) const {
  const size_t index =
      idempotency_records.find(" " + FitToLength(idempotency_key, kKeyLength));
  if (idempotency_key.empty() || index == std::string::npos ||
      index + kRecordLength > idempotency_records.size())
    return std::nullopt;
  const std::string_view fields =
      std::string_view(idempotency_records).substr(index + 1 + kKeyLength);
  const std::string_view etag =
      fields.substr(kRequestDigestLength + 1, kEtagLength);
  return IdempotencyRecord::Create(idempotency_key, fields,
                                   fields[kRequestDigestLength] - '0',
                                   etag.starts_with(kPadding) ? "" : etag);
}

}  // namespace mutant::service
