#include "server/controller/status/removal_events.h"

#include <cstddef>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "server/service/ownership/variant_ownership.h"
#include "server/service/resources/history.h"

namespace mutant::controller {
namespace {

// Keeps a message within its limit of 1,000 bytes.
constexpr size_t kLabelsPerEvent = 12;

}  // namespace

void RemovalDetector::Initialize(std::string_view status_text) {
  if (!labels_.has_value())
    labels_ = service::CollectLabels(
        GetListAt(ParseJsonOrNull(status_text), {"variants"}));
}

void RemovalDetector::AddEvents(ReconcileContext& context,
                                const CustomResource& cr, const Json& status,
                                absl::FunctionRef<StringMap()> take_authors) {
  // The status of an invalid spec has no variants, but nothing is removed.
  if (!status.contains("variants")) return;
  std::set<std::string> removed =
      std::exchange(labels_,
                    service::CollectLabels(GetListAt(status, {"variants"})))
          .value_or(std::set<std::string>());
  std::erase_if(removed, [&](const std::string& label) {
    return label.empty() || labels_->contains(label);
  });
  if (removed.empty()) return;

  StringMap authors = take_authors();
  authors.merge(service::FindRemovalAuthors(context.service_context,
                                            context.key, removed));
  const std::set<std::string> spec_labels = context.kind.ListVariantLabels(
      GetValueAt(ParseJsonOrNull(cr.projection.body), {"spec"}));
  std::map<std::string, std::vector<std::string>> labels_by_prefix;
  for (const std::string& label : removed) {
    authors.emplace(label, cr.projection.field_manager);
    labels_by_prefix[spec_labels.contains(label) ? "mutantd removed expired"
                                                 : authors[label] + " removed"]
        .push_back(label);
  }
  for (const auto& [prefix, labels] : labels_by_prefix) {
    for (const auto batch : std::views::chunk(labels, kLabelsPerEvent))
      context.events.push_back(
          {false, event_reason::kVariantRemoved,
           absl::StrCat(TruncateString(prefix, 200),
                        batch.size() == 1 ? " variant " : " variants ",
                        absl::StrJoin(batch, ", "))});
  }
}

}  // namespace mutant::controller
