#include "server/testing/service_fixture.h"

#include "server/service/resources/apply.h"

namespace mutant {

void ServiceTest::ApplyManifest(const Json& manifest) const {
  const service::ApplyItem item(
      ValueOrThrow(planner::AdmitManifest(manifest, kNamespace)));
  ValueOrThrow(service::ApplyManifests(context, {.author = {"test"}}, {item},
                                       /*prune=*/true));
}

}  // namespace mutant
