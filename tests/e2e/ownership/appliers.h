#ifndef TESTS_E2E_OWNERSHIP_APPLIERS_H_
#define TESTS_E2E_OWNERSHIP_APPLIERS_H_

#include <string>
#include <utility>

#include "base/http/client.h"
#include "manifest/json/json.h"

namespace mutant {

// A program that writes a whole manifest to the API server.
struct Applier {
  enum Method {
    kClientSideApply,
    kServerSideApply,
    // A server-side apply, after taking over the fields of kubectl's managers.
    kFluxApply,
    kReplace,
    // A merge patch between the previous manifest and the new one.
    kHelm3Upgrade,
  };

  std::string field_manager;
  Method method;
};

// Sends the requests that appliers and editors send for a Mutation. Each one is
// conditional on the resourceVersion of `live`. The result is the updated
// Mutation, or null after a conflict. Other errors throw.
class MutationWriter {
 public:
  // `server_url` must not require credentials.
  explicit MutationWriter(std::string server_url)
      : server_url_(std::move(server_url)) {}

  // `previous_manifest` is the last one that `applier` applied.
  Json Apply(const Applier& applier, const Json& live, const Json& manifest,
             const Json& previous_manifest);

  // Replaces spec.variants as `kubectl patch` does.
  Json PatchVariants(const Json& live, const Json& variants);

 private:
  Json TakeOverKubectlFields(const std::string& field_manager,
                             const Json& live);
  // `content_type` is "application/json" for a PUT.
  Json Send(const std::string& content_type, const std::string& field_manager,
            const Json& live, Json body);

  const std::string server_url_;
  http::Client client_;
};

}  // namespace mutant

#endif  // TESTS_E2E_OWNERSHIP_APPLIERS_H_
