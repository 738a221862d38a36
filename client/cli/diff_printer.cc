#include "client/cli/diff_printer.h"

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "client/cli/manifests.h"
#include "client/cli/terminal.h"

namespace mutant::cli {
namespace {

void PrintChanges(
    const google::protobuf::RepeatedPtrField<v1::FieldChange>& changes,
    std::string_view indent) {
  for (const v1::FieldChange& change : changes) {
    const std::string& before = change.before();
    const std::string& after = change.after();
    if (before.empty() && after.empty()) {
      PrintLine(absl::StrCat(indent, change.field()));
    } else if (before.empty() || after.empty()) {
      PrintLine(absl::StrCat(indent, before.empty() ? "+ " : "- ",
                             change.field(), ": ", before, after));
    } else {
      PrintLine(absl::StrCat(indent, "~ ", change.field(), ": ", before, " -> ",
                             after));
    }
  }
}

std::string_view FormatPredictedOutcome(v1::Outcome outcome) {
  switch (outcome) {
    case v1::OUTCOME_CREATED:
      return "would be created";
    case v1::OUTCOME_CONFIGURED:
      return "would change";
    case v1::OUTCOME_DELETED:
      return "would be deleted";
    default:
      return "would not change";
  }
}

}  // namespace

bool PrintDiff(const v1::ResourceDiff& diff) {
  const std::string title = FormatResourceName(diff.kind(), diff.name());
  PrintLine(absl::StrCat(title, " ", FormatPredictedOutcome(diff.outcome()),
                         FormatRetainedSuffix(diff.kept())));
  PrintChanges(diff.changes(), "    ");
  return PrintChildDiffs(diff);
}

bool PrintChildDiffs(const v1::ResourceDiff& diff) {
  const std::string title = FormatResourceName(diff.kind(), diff.name());
  if (!diff.kind().empty() && !diff.checked())
    PrintWarning(title +
                 " was compared only with the stored revision: mutantd has no "
                 "cluster connection, or the token is a resource token");
  bool rejected = !diff.refusal().empty();
  if (rejected) PrintError(absl::StrCat(title, ": ", diff.refusal()));
  for (const v1::ChildDiff& child : diff.children()) {
    const std::string children_description =
        FormatCount(child.names_size(), child.kind());
    if (child.refusal().empty()) {
      PrintLine(absl::StrCat("  ", children_description, " ",
                             child.restarts()
                                 ? "would restart"
                                 : FormatPredictedOutcome(child.outcome()),
                             ": ", absl::StrJoin(child.names(), ", ")));
      PrintChanges(child.changes(), "    ");
    } else {
      rejected = true;
      PrintError(absl::StrCat(
          title, ": the cluster would reject ", children_description, " (",
          FormatNameList(child.names()), "): ", child.refusal()));
    }
  }
  return rejected;
}

}  // namespace mutant::cli
