#ifndef SERVER_TESTING_CONTROLLER_FIXTURE_H_
#define SERVER_TESTING_CONTROLLER_FIXTURE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/testing/fake_transport.h"
#include "manifest/resource_status.h"
#include "server/controller/controller.h"
#include "server/testing/service_fixture.h"

namespace mutant {

// Adds a Controller that has no worker threads: a test calls Reconcile.
class ControllerTest : public ServiceTest {
 protected:
  // Installs the CRDs and waits until the controller is the leader.
  ControllerTest();

  // Replaces the controller, which discards its in-memory state.
  void RestartController();
  void StopController() { controller_.reset(); }

  // Delivers pending watch events, then reconciles `key` until it is no longer
  // due. Returns the requeue time.
  absl::Time Reconcile(const service::Key& key);

  // Reconciles `key` repeatedly, advancing the clock by 50 ms each time, until
  // `condition` is true. Throws on timeout.
  void ReconcileUntil(const service::Key& key,
                      absl::FunctionRef<bool()> condition);

  Json GetLiveObject(const ApiType& type, const std::string& name) {
    return api_server.GetObject(type, kNamespace, name);
  }
  ResourceStatus GetStoredStatus(const service::Key& key) const;
  std::vector<std::string> ListEventReasons();

  // Sets the status that the Deployment controller reports after a rollout.
  void CompleteRollout(const std::string& deployment_name);

  // Handles the requests of async tasks. Set it before the first reconcile.
  http::FakeTransport::Handler task_handler;

 private:
  // The controller shuts down its client, so each one needs a new client.
  std::optional<kube::Client> controller_client_;
  std::optional<service::ServiceContext> controller_context_;
  std::optional<controller::Controller> controller_;
};

}  // namespace mutant

#endif  // SERVER_TESTING_CONTROLLER_FIXTURE_H_
