#include "server/service/watch/label_selector.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/limits.h"
#include "manifest/names.h"
#include "re2/re2.h"

namespace mutant::service {

absl::StatusOr<LabelSelector> LabelSelector::Parse(std::string_view text) {
  constexpr std::string_view kField = "label_selector";
  static const LazyRE2 kRequirement = {
      R"(\s*(!?)\s*([^\s=!,()]+)(?:\s*(==|!=|=)\s*([^\s=!,()]*)|\s+(in|notin)\s*\(([^()]*)\))?\s*(,|$))"};
  constexpr size_t kMaxLength = 4096;
  RETURN_IF_ERROR(CheckMaxLength(kField, text, kMaxLength));

  LabelSelector selector;
  std::string_view remaining = absl::StripAsciiWhitespace(text);
  for (bool has_more = !remaining.empty(); has_more;) {
    Requirement requirement;
    std::string_view negation;
    std::string_view comparison;
    std::string_view value;
    std::string_view membership;
    std::string_view values;
    std::string_view comma;
    if (!RE2::Consume(&remaining, *kRequirement, &negation, &requirement.key,
                      &comparison, &value, &membership, &values, &comma) ||
        (!negation.empty() && !(comparison.empty() && membership.empty()))) {
      return FieldError(
          kField,
          absl::StrCat(QuoteString(text),
                       " is not a valid label selector; expected a form such "
                       "as \"a=b,c in (d,e),!f\""));
    }
    RETURN_IF_ERROR(CheckQualifiedName(kField, requirement.key));
    if (!comparison.empty() || !membership.empty()) {
      for (const std::string_view item :
           absl::StrSplit(membership.empty() ? value : values, ',')) {
        RETURN_IF_ERROR(CheckLabelValue(
            kField,
            *requirement.values.emplace(absl::StripAsciiWhitespace(item))
                 .first));
      }
      if (requirement.values.empty()) requirement.values.emplace();
    }
    requirement.negated =
        !negation.empty() || comparison == "!=" || membership == "notin";
    selector.requirements_.push_back(std::move(requirement));
    has_more = !comma.empty();
  }
  return selector;
}

bool LabelSelector::Matches(const StringMap& labels) const {
  return std::ranges::all_of(
      requirements_, [&](const Requirement& requirement) {
        const auto label = labels.find(requirement.key);
        const bool matches = label != labels.end() &&
                             (requirement.values.empty() ||
                              requirement.values.contains(label->second));
        return matches != requirement.negated;
      });
}

}  // namespace mutant::service
