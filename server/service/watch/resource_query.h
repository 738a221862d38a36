// List and watch operations.

#ifndef SERVER_SERVICE_WATCH_RESOURCE_QUERY_H_
#define SERVER_SERVICE_WATCH_RESOURCE_QUERY_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/service/change_notifier.h"
#include "server/service/progress.h"
#include "server/service/service_context.h"

namespace mutant::service {

struct ResourceQuery {
  // Empty fields match any value. ListResources requires the kind and ignores
  // the name.
  Key filter;
  std::string label_selector = {};
};

struct ResourcePage {
  std::vector<ResourceView> items;
  std::string next_page_token;
};

absl::StatusOr<ResourcePage> ListResources(const ServiceContext& context,
                                           const ResourceQuery& query,
                                           int page_size,
                                           std::string_view page_token);

struct WatchEvent {
  // Values match the proto enum EventType.
  enum Type { kPut = 1, kDelete, kSynced, kReset };

  Type type;
  std::optional<ResourceView> view;
  std::string resume_token;
};

// Sends events until `send` fails, the call ends or mutantd stops.
//
// A watcher is only a cursor into the store's change sequence. A slow watcher
// blocks no writer, buffers no events, and skips to the latest state of each
// resource.
absl::Status WatchResources(const ServiceContext& context,
                            const ResourceQuery& query,
                            std::string_view resume_token,
                            const CallContext& call_context,
                            absl::FunctionRef<absl::Status(WatchEvent)> send);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WATCH_RESOURCE_QUERY_H_
