#ifndef SERVER_CONTROLLER_STATUS_REMOVAL_EVENTS_H_
#define SERVER_CONTROLLER_STATUS_REMOVAL_EVENTS_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "manifest/json/json.h"
#include "server/controller/reconcile_context.h"

namespace mutant::controller {

// Detects the variants that disappear from a resource's status. Not
// thread-safe.
class RemovalDetector {
 public:
  // Takes the variants of an earlier status, as JSON text, unless it already
  // has some.
  void Initialize(std::string_view status_text);

  // Adds Events that name who removed each variant that `status` no longer has.
  // `take_authors` returns, by label, the authors that the custom resource
  // shows; the history supplies others.
  void AddEvents(ReconcileContext& context, const CustomResource& cr,
                 const Json& status,
                 absl::FunctionRef<StringMap()> take_authors);

 private:
  std::optional<std::set<std::string>> labels_;
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_STATUS_REMOVAL_EVENTS_H_
