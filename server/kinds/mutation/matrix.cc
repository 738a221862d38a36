#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/names.h"
#include "server/kinds/mutation/spec.h"

namespace mutant::planner::mutation {
namespace {

// "EU West" and "v1.2" become "eu-west" and "v1-2".
std::string ToLabelSegment(std::string_view value) {
  std::string segment = absl::AsciiStrToLower(value);
  std::ranges::replace_if(
      segment, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  return absl::StrJoin(absl::StrSplit(segment, ' ', absl::SkipEmpty()), "-");
}

// Returns the Cartesian product of `partial_variants` and the values in `list`
// of the environment variable `name`.
absl::StatusOr<std::vector<Variant>> ExpandVariable(
    const std::vector<Variant>& partial_variants, const std::string& name,
    const Field& list) {
  RETURN_IF_ERROR(CheckEnvName(list.path(), name));
  ASSIGN_OR_RETURN(const std::vector<std::string> values, list.GetStringList());
  if (values.empty()) return list.MakeError("must have at least one value");
  if (const size_t variant_count = partial_variants.size() * values.size();
      variant_count > kMaxVariants)
    return MakeTooManyVariantsError(list.path(), variant_count);
  std::vector<Variant> product;
  for (const Variant& partial : partial_variants) {
    for (const std::string& value : values) {
      Variant& variant = product.emplace_back(partial);
      variant.env[name] = value;
      absl::StrAppend(&variant.label, partial.label.empty() ? "" : "-",
                      ToLabelSegment(value));
      if (const absl::Status label_status = CheckDnsLabel("", variant.label);
          !label_status.ok() || name.size() + value.size() > 512) {
        return list.MakeError(absl::StrCat(
            "the value ", QuoteString(value),
            " cannot be part of a variant's label: the label must contain "
            "letters or digits and have at most 63 characters, and the "
            "variable's name and value at most 512 bytes together"));
      }
    }
  }
  return product;
}

}  // namespace

absl::StatusOr<std::vector<Variant>> ExpandMatrix(const Field& matrix) {
  if (!matrix.present()) return std::vector<Variant>();
  RETURN_IF_ERROR(matrix.CheckKnownKeys({"env", "instances"}));
  const Field env = matrix["env"];
  RETURN_IF_ERROR(env.CheckObject());
  if (env.json().empty())
    return env.MakeError("must have at least one variable");
  std::vector<Variant> variants(1);
  variants[0].path = matrix.path();
  ASSIGN_OR_RETURN(variants[0].instances,
                   matrix["instances"].GetIntegerOrDefault(1, 0));
  for (const auto& item : env.json().items()) {
    ASSIGN_OR_RETURN(variants,
                     ExpandVariable(variants, item.key(), env[item.key()]));
  }
  return variants;
}

}  // namespace mutant::planner::mutation
