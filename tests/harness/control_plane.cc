#include "tests/harness/control_plane.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/testing/commands.h"
#include "kubernetes/client/config.h"
#include "manifest/json/json.h"

namespace mutant {
namespace {

std::string MakeLoopbackUrl(std::string_view scheme, int port) {
  return absl::StrCat(scheme, "://127.0.0.1:", port);
}

void ThrowIfExited(Process& process, std::string_view name) {
  if (process.Wait(absl::ZeroDuration()).has_value())
    throw std::runtime_error(
        absl::StrCat(name, " exited: ", process.ReadStderr()));
}

}  // namespace

ControlPlane::ControlPlane(Options options)
    : options_(std::move(options)),
      admin_token_(GenerateRandomHex(16)),
      etcd_url_(MakeLoopbackUrl("http", FindFreePort())),
      port_(options_.for_real_node ? 443 : FindFreePort()),
      server_(MakeLoopbackUrl("https", port_)) {
  const std::string peer_url = MakeLoopbackUrl("http", FindFreePort());
  etcd_ = StartProcess(
      {{"etcd", "--data-dir=" + temp_directory_ / "etcd",
        "--listen-client-urls=" + etcd_url_,
        "--advertise-client-urls=" + etcd_url_,
        "--listen-peer-urls=" + peer_url,
        "--initial-advertise-peer-urls=" + peer_url,
        "--initial-cluster=default=" + peer_url, "--heartbeat-interval=20",
        "--election-timeout=100", "--logger=zap", "--log-level=error",
        options_.etcd_fsync ? "--unsafe-no-fsync=false"
                            : "--unsafe-no-fsync"}});
  temp_directory_.WriteFile("tokens.csv",
                            admin_token_ + ",admin,admin,system:masters\n");
  RunCommandOrThrow({{"openssl", "ecparam", "-name", "prime256v1", "-genkey",
                      "-noout", "-out", temp_directory_ / "accounts.key"}});
  kubeconfig_ = WriteKubeconfig("kubeconfig", {{"token", admin_token_}});
  StartApiServer();
  client_ = std::make_unique<kube::Client>(LoadAdminConfig());

  // Install CRDs before starting the controller manager, whose garbage
  // collector discovers new CRDs only every 30 s.
  InstallCrds(options_.crds.has_value()
                  ? *options_.crds
                  : RunCommandOrThrow(
                        {{GetBuildOutputPath("server/mutantd"), "crds"}}));
  if (options_.run_controllers) StartControllers();
}

void ControlPlane::StartControllers() {
  const auto start_component = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.end(),
                     {"--kubeconfig=" + kubeconfig_, "--secure-port=0",
                      "--leader-elect=false", "--kube-api-qps=500",
                      "--kube-api-burst=1000"});
    return StartProcess({std::move(arguments)});
  };
  if (options_.for_real_node) {
    controller_manager_ = start_component(
        {"kube-controller-manager", "--root-ca-file=" + ca_path()});
    scheduler_ = start_component({"kube-scheduler"});
    return;
  }
  controller_manager_ =
      start_component({"kube-controller-manager",
                       "--controllers=deployment,replicaset,statefulset,"
                       "daemonset,garbagecollector,namespace,resourcequota"});
  kubelet_ = std::make_unique<FakeKubelet>(LoadAdminConfig());
}

ControlPlane::~ControlPlane() = default;

void ControlPlane::StartApiServer() {
  Command command = {
      {"kube-apiserver", "--etcd-servers=" + etcd_url_,
       // The node's network namespace is private, so no other host can connect.
       options_.for_real_node ? "--bind-address=0.0.0.0"
                              : "--bind-address=127.0.0.1",
       "--advertise-address=127.0.0.1", absl::StrCat("--secure-port=", port_),
       "--endpoint-reconciler-type=none",
       "--cert-dir=" + temp_directory_ / "certs",
       "--token-auth-file=" + temp_directory_ / "tokens.csv",
       "--authorization-mode=RBAC", "--service-account-issuer=" + server_,
       "--service-account-key-file=" + temp_directory_ / "accounts.key",
       "--service-account-signing-key-file=" + temp_directory_ / "accounts.key",
       "--service-cluster-ip-range=10.96.0.0/16",
       options_.for_real_node ? "--kubelet-preferred-address-types=InternalIP"
                              : "--disable-admission-plugins=ServiceAccount",
       "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}};
  std::ranges::copy(options_.api_server_flags,
                    std::back_inserter(command.arguments));
  api_server_ = StartProcess(command);
  WaitUntil("kube-apiserver", [&] {
    ThrowIfExited(*etcd_, "etcd");
    ThrowIfExited(*api_server_, "kube-apiserver");
    if (!std::filesystem::exists(ca_path())) return false;
    const http::Request readiness_request = {
        .url = server_ + "/readyz",
        .headers = {"Authorization: Bearer " + admin_token_},
        .transport = std::make_shared<http::TransportConfig>(
            LoadAdminConfig().transport)};
    return http::Client()
               .Send(readiness_request)
               .value_or(http::Response())
               .status == 200;
  });
}

kube::Config ControlPlane::LoadAdminConfig() const {
  return *ValueOrThrow(kube::LoadConfig({.kubeconfig_flag = kubeconfig_}));
}

std::string ControlPlane::WriteKubeconfig(std::string_view name,
                                          const Json& user,
                                          const Json& cluster) const {
  Json merged_cluster = {{"server", server_},
                         {"certificate-authority", ca_path()}};
  merged_cluster.update(cluster);
  const auto make_named_list = [](const char* section, const Json& fields) {
    return Json::array({{{"name", "local"}, {section, fields}}});
  };
  return temp_directory_.WriteFile(
      name,
      PrintIndentedJson(
          {{"apiVersion", "v1"},
           {"kind", "Config"},
           {"current-context", "local"},
           {"clusters", make_named_list("cluster", merged_cluster)},
           {"users", make_named_list("user", user)},
           {"contexts", make_named_list("context", {{"cluster", "local"},
                                                    {"user", "local"}})}}));
}

Command ControlPlane::MakeKubectlCommand(std::vector<std::string> arguments,
                                         std::string input) const {
  arguments.insert(arguments.begin(), "kubectl");
  return {std::move(arguments),
          {{"KUBECONFIG", kubeconfig_}, {"HOME", temp_directory_.path()}},
          std::move(input)};
}

std::string ControlPlane::CreateChartServiceAccountToken(
    const std::string& ns, const std::string& kinds) const {
  const std::string values = absl::StrCat(
      "--set=image.repository=m,image.tag=t,serviceAccountTokens=false,"
      "namespaces={",
      ns, "},kinds={", kinds, "}");
  Command helm =
      MakeKubectlCommand({"template", "mutantd", "deploy/helm/mutantd", "-n",
                          ns, "-s", "templates/rbac.yaml", values});
  helm.arguments[0] = "helm";
  RunCommandOrThrow(
      MakeKubectlCommand({"apply", "-f", "-"}, RunCommandOrThrow(helm)));
  return std::string(absl::StripAsciiWhitespace(RunCommandOrThrow(
      MakeKubectlCommand({"create", "token", "mutantd", "-n", ns}))));
}

void ControlPlane::InstallCrds(const std::string& yaml) const {
  if (yaml.empty()) return;
  RunCommandOrThrow(MakeKubectlCommand({"apply", "-f", "-"}, yaml));
  WaitUntil("the CRDs", [&] {
    return RunCommand(
               MakeKubectlCommand(
                   {"wait", "--for=condition=Established", "-f", "-"}, yaml))
               .exit_code == 0;
  });
}

}  // namespace mutant
