#include "server/testing/controller_fixture.h"

#include <memory>
#include <set>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mutant {

ControllerTest::ControllerTest() {
  for (const planner::Kind* kind : context.scope.kinds) {
    api_server.PutObject(
        kCrds, {{"kind", kCrds.kind},
                {"metadata",
                 {{"name", absl::StrCat(kind->type().plural, ".",
                                        kind->type().group())}}},
                {"spec", {{"names", {{"plural", kind->type().plural}}}}}});
  }
  RestartController();
}

void ControllerTest::RestartController() {
  StopController();
  controller_client_.emplace(kube::Config{.server = kube::FakeApiServer::kUrl},
                             api_server.Connect(), clock);
  controller_context_.emplace(context).cluster = &*controller_client_;
  const auto handle_task_request = [this](const http::Request& request,
                                          const std::stop_token& stop_token) {
    return task_handler(request, stop_token);
  };
  controller_.emplace(
      *controller_context_, tokens,
      controller::ControllerOptions{
          .task_transport =
              std::make_unique<http::FakeTransport>(handle_task_request)});
  controller_->StartCaches();
  std::set<ApiType> watched_types = {kAutoscalers};
  for (const planner::Kind* kind : context.scope.kinds) {
    watched_types.insert(kind->type());
    watched_types.insert_range(kind->traits().child_types);
  }
  WaitUntil("leader election and all watches", [&] {
    return controller_->GetStats().leases_held == 1 &&
           api_server.CountOpenWatches() == watched_types.size();
  });
}

absl::Time ControllerTest::Reconcile(const service::Key& key) {
  constexpr int kMaxAttempts = 100;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    api_server.WaitForWatches();
    if (const absl::Time requeue_time = controller_->ReconcileKey(key);
        requeue_time > clock.TimeNow())
      return requeue_time;
  }
  throw std::runtime_error(
      absl::StrCat(key, " is still due after ", kMaxAttempts, " reconciles"));
}

void ControllerTest::ReconcileUntil(const service::Key& key,
                                    absl::FunctionRef<bool()> condition) {
  WaitUntil(
      "the reconcile condition",
      [&] {
        clock.Advance(absl::Milliseconds(50));
        Reconcile(key);
        return condition();
      },
      absl::Seconds(20));
}

ResourceStatus ControllerTest::GetStoredStatus(const service::Key& key) const {
  return ResourceStatus::Parse(
      ParseJsonOrNull(GetStoredResource(key).value().sync_report.status));
}

std::vector<std::string> ControllerTest::ListEventReasons() {
  std::vector<std::string> reasons;
  ValueOrThrow(client.List({kEvents, kNamespace}, [&](const Json& event) {
    reasons.push_back(GetStringAt(event, {"reason"}));
  }));
  return reasons;
}

void ControllerTest::CompleteRollout(const std::string& deployment_name) {
  Json deployment = GetLiveObject(kDeployments, deployment_name);
  deployment["status"] = {
      {"observedGeneration", deployment["metadata"]["generation"]}};
  for (const char* field :
       {"replicas", "updatedReplicas", "readyReplicas", "availableReplicas"})
    deployment["status"][field] = deployment["spec"]["replicas"];
  api_server.PutObject(kDeployments, deployment);
}

}  // namespace mutant
