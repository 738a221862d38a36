#include "server/controller/status/event_recorder.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "manifest/names.h"

namespace mutant::controller {
namespace {

constexpr size_t kMaxEventsPerReconcile = 5;

Json MakeEventObject(const ApiType& type, const Object& cr, const Event& event,
                     absl::Time time) {
  const std::string now = FormatTimestamp(time);
  return {
      {"apiVersion", kEvents.api_version},
      {"kind", kEvents.kind},
      {"metadata",
       {{"namespace", cr.ns}, {"generateName", ShortenName(cr.name) + "-"}}},
      {"involvedObject",
       {{"apiVersion", type.api_version},
        {"kind", type.kind},
        {"namespace", cr.ns},
        {"name", cr.name},
        {"uid", cr.uid}}},
      {"type", event.is_warning ? "Warning" : "Normal"},
      {"reason", event.reason},
      {"message", TruncateString(event.message, 1000)},
      {"source", {{"component", kube::kFieldManager}}},
      {"firstTimestamp", now},
      {"lastTimestamp", now},
      {"count", 1}};
}

}  // namespace

void RecordEvents(kube::Client& client, const ApiType& type, const Object& cr,
                  const std::vector<Event>& events) {
  if (events.empty()) return;
  for (const Event& event : events) {
    (event.is_warning ? LogWarning : LogInfo)("event",
                                              {{"kind", type.kind},
                                               {"namespace", cr.ns},
                                               {"name", cr.name},
                                               {"reason", event.reason},
                                               {"detail", event.message}});
  }
  std::vector<const Event*> selected;
  for (const auto [index, event] : std::views::enumerate(events)) {
    if (std::cmp_less(index, kMaxEventsPerReconcile) ||
        event.reason == event_reason::kVariantRemoved)
      selected.push_back(&event);
  }
  size_t posted_count = 0;
  client.SendMany(
      [&]() -> std::optional<kube::ApiRequest> {
        if (posted_count == selected.size()) return std::nullopt;
        return kube::MakeCreateRequest(
            kEvents, MakeEventObject(type, cr, *selected[posted_count++],
                                     client.clock().TimeNow()));
      },
      [](size_t, const absl::StatusOr<kube::ApiResponse>& response) {
        if (kube::IsDefiniteFailure(response.status()))
          LogWarning("cannot create Event",
                     {{"error", response.status().message()}});
      });
}

}  // namespace mutant::controller
