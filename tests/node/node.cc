#include "tests/node/node.h"

#include <filesystem>
#include <stdexcept>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/http/client.h"
#include "base/testing/commands.h"

namespace mutant {
namespace {

// On SIGTERM the server keeps running until the Ingress controller has removed
// the pod, as a production server would.
constexpr char kServerScript[] = R"sh(
trap 'sleep 2; exit 0' TERM
echo "$TAG $MODE" >/tmp/index.html
httpd -f -p 8080 -h /tmp &
)sh";

constexpr char kCrashScript[] = R"sh(
sleep "${CRASH_AFTER:-10}"
echo "cannot reach the database" >/dev/termination-log
exit 7
)sh";

constexpr char kNetworkConfig[] = R"({
  "cniVersion": "1.0.0", "name": "pods", "type": "bridge", "bridge": "cni0",
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": "10.88.0.1",
           "routes": [{"dst": "0.0.0.0/0", "gw": "10.88.0.1"}]}
})";

// The disabled features need privileges on the host.
constexpr char kContainerdConfig[] = R"(
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$REGISTRY/sandbox:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "$PLUGINS"
cni.conf_dir = "$NETWORKS"
)";

constexpr char kKubeletConfig[] = R"(
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true, KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
resolvConf: ""
volumePluginDir: /run/kubelet-volume-plugins
)";

}  // namespace

Node::Node(const ControlPlane& control_plane) {
  if (GetEnvironmentVariable("MUTANTD_NODE_STAGE") != "ready")
    throw std::runtime_error(
        "the node requires its own namespaces; use ./dev test --node or ./dev "
        "node");
  StartRegistry();
  StartContainerd();
  StartKubelet(control_plane);
  StartTraefik(control_plane);
  WaitUntil("the node to be Ready", [&] {
    for (Process* process :
         {containerd_.get(), kubelet_.get(), traefik_.get()}) {
      if (process->Wait(absl::ZeroDuration()).has_value())
        throw std::runtime_error("a node component exited: " +
                                 process->ReadStdout() + process->ReadStderr());
    }
    return RunCommand(control_plane.MakeKubectlCommand(
                          {"wait", "--for=condition=Ready", "node/node",
                           "--timeout=1s"}))
               .exit_code == 0;
  });
}

std::string Node::FetchThroughIngress(const std::string& host) {
  const absl::StatusOr<http::Response> response =
      http::Client().Send({.url = "http://127.0.0.1/",
                           .headers = {"Host: " + host},
                           .timeout = absl::Seconds(5)});
  if (!response.ok()) return response.status().ToString();
  return response->status == 200
             ? std::string(absl::StripAsciiWhitespace(response->body))
             : absl::StrCat("HTTP ", response->status);
}

void Node::StartRegistry() {
  registry_ = StartProcess(
      {{"crane", "registry", "serve", "--address", kNodeRegistry}});
  WaitUntil("the registry", [] {
    return http::Client()
        .Send({.url = absl::StrCat("http://", kNodeRegistry, "/v2/")})
        .ok();
  });
  PushImage("sandbox:1", "exec sleep inf");
  for (const std::string tag : {"1", "2", "crashes"}) {
    PushImage("app:" + tag,
              absl::StrCat("TAG=", tag, kServerScript,
                           tag == "crashes" ? kCrashScript : "wait"));
  }
}

void Node::PushImage(const std::string& name, const std::string& script) {
  const std::string image = absl::StrCat(kNodeRegistry, "/", name);
  const TempDirectory root;
  RunCommandOrThrow({{"sh", "-ec", R"sh(
    cd "$0" && mkdir -p root/bin && mkdir -m 1777 root/tmp
    cp "$(command -v busybox)" root/bin
    for applet in cat httpd sh sleep; do ln -s busybox root/bin/$applet; done
    cat >root/main.sh
    tar -C root -cf layer.tar .
    crane append --oci-empty-base --new_layer layer.tar --new_tag "$1"
    crane mutate "$1" --set-platform linux/amd64 --entrypoint /bin/sh,/main.sh --env PATH=/bin)sh",
                      root.path(), image},
                     {},
                     script});
}

void Node::StartContainerd() {
  const std::string plugin_directory =
      std::filesystem::path(
          RunCommandOrThrow({{"sh", "-c", "command -v cnitool"}}))
          .parent_path()
          .parent_path() /
      "lib/cni";
  directory_.WriteFile("cni/10-bridge.conf", kNetworkConfig);
  containerd_ = StartProcess(
      {{"containerd", "--config",
        directory_.WriteFile(
            "containerd.toml",
            absl::StrReplaceAll(kContainerdConfig,
                                {{"$REGISTRY", kNodeRegistry},
                                 {"$PLUGINS", plugin_directory},
                                 {"$NETWORKS", directory_ / "cni"}}))}});
  WaitUntil("containerd", [] {
    return std::filesystem::exists("/run/containerd/containerd.sock");
  });
}

void Node::StartKubelet(const ControlPlane& control_plane) {
  kubelet_ =
      StartProcess({{"kubelet", "--kubeconfig", control_plane.kubeconfig(),
                     "--node-ip=10.88.0.1", "--config",
                     directory_.WriteFile("kubelet.yaml", kKubeletConfig)}});
}

void Node::StartTraefik(const ControlPlane& control_plane) {
  traefik_ = StartProcess({{"traefik", "--entrypoints.web.address=127.0.0.1:80",
                            "--providers.kubernetesingress",
                            "--providers.providersThrottleDuration=100ms",
                            "--global.checkNewVersion=false"},
                           {{"KUBECONFIG", control_plane.kubeconfig()}}});
}

}  // namespace mutant
