#include "tests/harness/fake_kubelet.h"

#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"

namespace mutant {
namespace {

// `never_restarts` is true if the Pod's restartPolicy is Never.
Json MakeContainerStatus(const Json& container, bool never_restarts) {
  const std::string& image = GetStringAt(container, {"image"});
  Json status = {{"name", GetValueAt(container, {"name"})},
                 {"image", image},
                 {"imageID", ""},
                 {"ready", false},
                 {"restartCount", 0}};
  if (absl::StrContains(image, "never-starts")) {
    status["state"]["waiting"] = {
        {"reason", "ImagePullBackOff"},
        {"message", absl::StrCat("Back-off pulling image \"", image, "\"")}};
  } else if (absl::StrContains(image, "not-found")) {
    status["state"]["waiting"] = {{"reason", "ErrImagePull"},
                                  {"message", image + ": manifest unknown"}};
  } else if (const bool crashes = absl::StrContains(image, "crashes");
             never_restarts) {
    status["state"]["terminated"] = {
        {"reason", crashes ? "Error" : "Completed"},
        {"exitCode", crashes ? 3 : 0}};
  } else if (crashes) {
    status["restartCount"] = 2;
    status["state"]["waiting"] = {{"reason", "CrashLoopBackOff"}};
    status["lastState"]["terminated"] = {{"reason", "Error"}, {"exitCode", 3}};
  } else {
    status["ready"] = true;
    status["state"]["running"] = Json::object();
  }
  return status;
}

KubeletPod ParsePod(const Json& json) {
  KubeletPod pod = {ParseObjectMetadata(json)};
  if (pod.terminating ||
      GetValueAt(json, {"status"}).contains("containerStatuses"))
    return pod;
  Json status = {{"phase", "Running"}};
  bool ready = true;
  for (const Json& container : GetListAt(json, {"spec", "containers"})) {
    const Json& container_status =
        status["containerStatuses"].emplace_back(MakeContainerStatus(
            container,
            GetStringAt(json, {"spec", "restartPolicy"}) == "Never"));
    ready &= GetBoolAt(container_status, {"ready"});
    if (const Json& terminated =
            GetValueAt(container_status, {"state", "terminated"});
        !terminated.is_null())
      status["phase"] =
          GetIntAt(terminated, {"exitCode"}) == 0 ? "Succeeded" : "Failed";
  }
  status["conditions"].push_back(
      {{"type", "Ready"},
       {"status", ready ? "True" : "False"},
       {"lastTransitionTime", FormatTimestamp(absl::Now())}});
  pod.projection = kube::ApiRequest{"PATCH",
                                    absl::StrCat("/api/v1/namespaces/", pod.ns,
                                                 "/pods/", pod.name, "/status"),
                                    PrintJson({{"status", status}})};
  return pod;
}

}  // namespace

FakeKubelet::FakeKubelet(kube::Config config)
    : client_(std::move(config)),
      pod_informer_(
          client_, {kPods}, ParsePod,
          [this](const KubeletPod* /*old_pod*/, const KubeletPod* pod) {
            const absl::MutexLock lock(mutex_);
            if (pod != nullptr && pod->projection.has_value())
              pending_requests_.push_back(*pod->projection);
          },
          [] {}),
      thread_([this] { RunWorker(); }) {
  pod_informer_.Start();
}

FakeKubelet::~FakeKubelet() {
  client_.Shutdown();
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void FakeKubelet::RunWorker() {
  const auto has_work = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_ || !pending_requests_.empty();
  };
  while (true) {
    kube::ApiRequest request;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (stopping_) return;
      request = std::move(pending_requests_.front());
      pending_requests_.pop_front();
    }
    // Retry only while the API server is unavailable. Other errors are ignored,
    // because the Pod may have been deleted.
    while (absl::IsUnavailable(client_.Send(request).status()))
      absl::SleepFor(absl::Milliseconds(100));
  }
}

}  // namespace mutant
