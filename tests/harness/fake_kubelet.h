#ifndef TESTS_HARNESS_FAKE_KUBELET_H_
#define TESTS_HARNESS_FAKE_KUBELET_H_

#include <deque>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kubernetes/api/object.h"
#include "kubernetes/client/client.h"
#include "kubernetes/informer/typed_informer.h"

namespace mutant {

// The projection is the request that sets the status, if the Pod has none.
using KubeletPod = ProjectedObject<std::optional<kube::ApiRequest>>;

// A fake of the kubelet, for tests that need no running container.
// It sets each Pod's status according to its container images:
//   ...never-starts...   ImagePullBackOff
//   ...not-found...      ErrImagePull, which no retry can fix
//   ...crashes...        CrashLoopBackOff, with exit code 3
//   any other image      running and ready; Succeeded if restartPolicy is Never
class FakeKubelet {
 public:
  explicit FakeKubelet(kube::Config config);
  ~FakeKubelet();

 private:
  void RunWorker();

  kube::Client client_;
  absl::Mutex mutex_;
  std::deque<kube::ApiRequest> pending_requests_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  kube::TypedInformer<KubeletPod> pod_informer_;
  std::jthread thread_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_FAKE_KUBELET_H_
