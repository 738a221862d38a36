#ifndef SERVER_CONTROLLER_STATUS_EVENT_RECORDER_H_
#define SERVER_CONTROLLER_STATUS_EVENT_RECORDER_H_

#include <string>
#include <vector>

#include "kubernetes/api/object.h"
#include "kubernetes/client/client.h"

namespace mutant::controller {

// The published Event reasons. A resource that stalls also gets an Event with
// the reason of its Ready condition.
namespace event_reason {
inline constexpr char kAdopted[] = "TakenOver";
inline constexpr char kDriftCorrected[] = "Repaired";
inline constexpr char kRepeatedDrift[] = "Fighting";
inline constexpr char kMergeConflict[] = "MergeConflict";
inline constexpr char kRejected[] = "Refused";
inline constexpr char kPauseRestored[] = "PauseRestored";
inline constexpr char kVariantRemoved[] = "VariantRemoved";
inline constexpr char kVariantsKept[] = "VariantsKept";
inline constexpr char kRecovered[] = "Recovered";
}  // namespace event_reason

// The content of a Kubernetes Event about a resource.
struct Event {
  bool is_warning;
  std::string reason;
  std::string message;
};

// Logs every event, and creates Kubernetes Events on `cr` for the first five
// and for every kVariantRemoved. Best effort: a failed create is not retried.
void RecordEvents(kube::Client& client, const ApiType& type, const Object& cr,
                  const std::vector<Event>& events);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_STATUS_EVENT_RECORDER_H_
