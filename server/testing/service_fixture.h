#ifndef SERVER_TESTING_SERVICE_FIXTURE_H_
#define SERVER_TESTING_SERVICE_FIXTURE_H_

#include <memory>
#include <optional>

#include "base/testing/commands.h"
#include "base/testing/fake_clock.h"
#include "base/testing/temp_directory.h"
#include "gtest/gtest.h"
#include "kubernetes/client/client.h"
#include "kubernetes/testing/fake_api_server.h"
#include "server/kinds/kind_registry.h"
#include "server/service/keys/resource_token_manager.h"
#include "server/service/service_context.h"
#include "server/service/write/local_write_backend.h"
#include "storage/store.h"

namespace mutant {

// A ServiceContext with a real store, a fake clock and a fake API server.
class ServiceTest : public ::testing::Test {
 protected:
  static constexpr char kNamespace[] = "test";

  // Stores `manifest` as `mutantctl apply --prune` does.
  void ApplyManifest(const Json& manifest) const;

  // Returns nullopt if the resource does not exist.
  std::optional<storage::Resource> GetStoredResource(
      const service::Key& key) const {
    return ValueOrThrow(store->Get(key));
  }

  const TempDirectory data_directory;
  const std::unique_ptr<storage::Store> store =
      ValueOrThrow(storage::Store::Open(data_directory.path()));
  FakeClock clock;
  kube::FakeApiServer api_server;
  kube::Client client{
      {.server = kube::FakeApiServer::kUrl}, api_server.Connect(), clock};
  service::LocalWriteBackend write_backend;
  const service::ServiceContext context = {
      .store = *store,
      .write_backend = write_backend,
      .scope = {planner::GetAllKinds(), {kNamespace}},
      .cluster = &client,
      .clock = clock};
  service::ResourceTokenManager tokens{context};
  const service::Key shop_key = {"Mutation", kNamespace, "shop"};
};

}  // namespace mutant

#endif  // SERVER_TESTING_SERVICE_FIXTURE_H_
