#include "server/planner/plan.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner {

Json MakeObject(const ApiType& type, const ParentResource& parent,
                std::string_view name, const StringMap& labels) {
  Json object = {{"apiVersion", type.api_version},
                 {"kind", type.kind},
                 {"metadata", {{"name", name}, {"namespace", parent.ns}}}};
  SetOrErase(object["metadata"], "labels", labels);
  return object;
}

Child MakeChild(const ApiType& type, const ParentResource& parent, Json object,
                Child::ManagementPolicy management_policy) {
  object["metadata"]["labels"][GetChildLabelKey(type)] =
      ConvertNameToLabelValue(parent.name);
  return {.id = {type, GetStringAt(object, {"metadata", "name"})},
          .management_policy = management_policy,
          .digest = ComputeShortDigest({PrintJson(object)}),
          .render = [object] { return object; }};
}

Child MakeRecord(const ParentResource& parent, std::string_view record_type,
                 std::string_view id, int64_t revision_number,
                 std::string data) {
  const std::string name =
      absl::StrCat(ShortenName(parent.name), "-", record_type, "-",
                   ComputeShortDigest({parent.uid, id}));
  Child record = MakeChild(
      kControllerRevisions, parent,
      MakeObject(kControllerRevisions, parent, name,
                 {{std::string(kRecordTypeLabel), std::string(record_type)}}),
      Child::kCreateOnly);
  record.render = [render_metadata = std::move(record.render), revision_number,
                   data = std::move(data)] {
    Json object = render_metadata();
    // Stored as one string, which the API server returns byte for byte.
    object["data"]["record"] = data;
    object["revision"] = revision_number;
    return object;
  };
  return record;
}

Child MakeTokenSecret(const ParentResource& parent, const std::string& name) {
  Child secret = MakeChild(kSecrets, parent, MakeObject(kSecrets, parent, name),
                           Child::kCreateOnly);
  secret.render = [render_metadata = std::move(secret.render)] {
    Json object = render_metadata();
    object["type"] = "Opaque";
    object["stringData"]["token"] = GenerateToken();
    return object;
  };
  return secret;
}

void Plan::AddTokenSecret(const ParentResource& parent, const std::string& name,
                          const ObservedState& observed) {
  AddChild(MakeTokenSecret(parent, name), observed);
  if (observed.FindChild({kSecrets, name}) != nullptr) status["secret"] = name;
}

std::string GenerateToken() { return GenerateRandomHex(32); }

}  // namespace mutant::planner
