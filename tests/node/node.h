#ifndef TESTS_NODE_NODE_H_
#define TESTS_NODE_NODE_H_

#include <memory>
#include <string>

#include "base/process.h"
#include "base/testing/temp_directory.h"
#include "tests/harness/control_plane.h"

namespace mutant {

// The registry on loopback from which the node pulls images.
inline constexpr char kNodeRegistry[] = "127.0.0.1:5000";

// A Kubernetes node that runs real pods: containerd, a kubelet, an image
// registry, and Traefik on 127.0.0.1:80 as the Ingress controller. There is no
// cluster DNS, no kube-proxy and no volume provisioner.
//
// The registry has the images app:1 and app:2, in which BusyBox serves
// "<tag> <value of $MODE>" on port 8080, and app:crashes, which does the same
// and exits with code 7 after $CRASH_AFTER seconds (default 10).
//
// Requires the namespaces of tests/node/enter_namespaces.sh, and a control
// plane with `for_real_node`. The constructor returns once the node is Ready,
// or throws.
class Node {
 public:
  explicit Node(const ControlPlane& control_plane);

  // Sends GET / with the Host header `host` to Traefik. Returns the body, or
  // the HTTP status or error if the status is not 200.
  static std::string FetchThroughIngress(const std::string& host);

 private:
  void StartRegistry();
  static void PushImage(const std::string& name, const std::string& script);
  void StartContainerd();
  void StartKubelet(const ControlPlane& control_plane);
  void StartTraefik(const ControlPlane& control_plane);

  TempDirectory directory_;
  std::unique_ptr<Process> registry_;
  std::unique_ptr<Process> containerd_;
  std::unique_ptr<Process> kubelet_;
  std::unique_ptr<Process> traefik_;
};

}  // namespace mutant

#endif  // TESTS_NODE_NODE_H_
