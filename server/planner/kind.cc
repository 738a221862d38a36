#include "server/planner/kind.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"

namespace mutant::planner {

Kind::Kind(std::string_view crd, Traits traits)
    : crd_(crd), traits_(std::move(traits)) {
  const Json spec = GetValueAt(
      ParseDocuments(std::string(crd), "CRD").value().at(0).value, {"spec"});
  const Json& version = GetListAt(spec, {"versions"}).at(0);
  const std::string& group = GetStringAt(spec, {"group"});
  const std::string& plural = GetStringAt(spec, {"names", "plural"});
  api_version_ = absl::StrCat(group, "/", GetStringAt(version, {"name"}));
  names_ = {GetStringAt(spec, {"names", "kind"}), plural,
            absl::StrCat(plural, ".", group)};
  for (const Json& name : GetListAt(spec, {"names", "shortNames"}))
    names_.push_back(GetStringAt(name, {}));
  type_ = {api_version_, names_[0], names_[1]};
  for (const Json& column : GetListAt(version, {"additionalPrinterColumns"})) {
    if (GetStringAt(column, {"name"}) == "Age") continue;
    columns_.push_back({GetStringAt(column, {"name"}),
                        absl::StrSplit(GetStringAt(column, {"jsonPath"}), '.',
                                       absl::SkipEmpty())});
  }
}

bool Kind::MatchesName(std::string_view kind_name) const {
  return std::ranges::any_of(names_, [&](std::string_view name) {
    return absl::EqualsIgnoreCase(name, kind_name);
  });
}

std::string Kind::GetTokenSecretName(std::string_view resource_name) const {
  return absl::StrCat(resource_name, traits_.token_secret_suffix);
}

absl::Status CheckNameLength(std::string_view name, size_t max_length) {
  if (name.size() <= max_length) return absl::OkStatus();
  return FieldError(
      "metadata.name",
      absl::StrCat(
          "must have at most ", max_length,
          " characters, because child object names derive from it; got ",
          name.size()));
}

}  // namespace mutant::planner
