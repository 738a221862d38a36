#ifndef TESTS_HARNESS_CONTROL_PLANE_H_
#define TESTS_HARNESS_CONTROL_PLANE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.h"
#include "base/testing/temp_directory.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "tests/harness/fake_kubelet.h"

namespace mutant {

// The address of the Service "kubernetes", at which pods reach the API server.
inline constexpr char kInClusterAddress[] = "10.96.0.1";

// A private Kubernetes control plane on loopback: real etcd, kube-apiserver and
// kube-controller-manager. The constructor returns once the API server is
// ready, or throws. The processes are killed when this object is destroyed or
// the constructing thread exits.
class ControlPlane {
 public:
  struct Options {
    // Whether to run kube-controller-manager and FakeKubelet. If false, there
    // are no rollouts and no garbage collection.
    bool run_controllers = true;
    // The CRDs to install, as YAML. The default is those of `mutantd crds`.
    std::optional<std::string> crds = {};
    // Whether etcd calls fsync, as it does in production.
    bool etcd_fsync = false;
    std::vector<std::string> api_server_flags = {};
    // Configures the control plane for a Node: it adds kube-scheduler and every
    // default controller, and serves on kInClusterAddress. No FakeKubelet runs.
    bool for_real_node = false;
  };

  explicit ControlPlane(Options options);
  ~ControlPlane();

  const std::string& server() const { return server_; }
  std::string etcd_address() const {
    return etcd_url_.substr(etcd_url_.rfind('/') + 1);
  }
  std::string ca_path() const {
    return temp_directory_ / "certs/apiserver.crt";
  }
  const std::string& admin_token() const { return admin_token_; }
  // The kubeconfig path and the client of a cluster administrator.
  const std::string& kubeconfig() const { return kubeconfig_; }
  kube::Client& client() { return *client_; }
  kube::Config LoadAdminConfig() const;
  const TempDirectory& temp_directory() const { return temp_directory_; }
  pid_t api_server_pid() const { return api_server_->pid(); }

  // Writes a kubeconfig for `user` and returns its path. The fields of
  // `cluster` override those of the default cluster entry.
  std::string WriteKubeconfig(std::string_view name, const Json& user,
                              const Json& cluster = Json::object()) const;

  Command MakeKubectlCommand(std::vector<std::string> arguments,
                             std::string input = "") const;
  // Creates the ServiceAccount "mutantd" with the Helm chart's RBAC rules for
  // `kinds`, restricted to `ns`. Returns a token for it.
  std::string CreateChartServiceAccountToken(const std::string& ns,
                                             const std::string& kinds) const;
  // Applies CRDs, and waits until they are served.
  void InstallCrds(const std::string& yaml) const;

  void StopApiServer() { api_server_.reset(); }
  void StartApiServer();

 private:
  void StartControllers();

  const Options options_;
  TempDirectory temp_directory_;
  const std::string admin_token_;
  const std::string etcd_url_;
  const int port_;
  const std::string server_;
  std::string kubeconfig_;
  std::unique_ptr<Process> etcd_;
  std::unique_ptr<Process> api_server_;
  std::unique_ptr<Process> controller_manager_;
  std::unique_ptr<Process> scheduler_;
  std::unique_ptr<kube::Client> client_;
  std::unique_ptr<FakeKubelet> kubelet_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_CONTROL_PLANE_H_
