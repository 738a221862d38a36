// Tests the Kubernetes client against a real API server, with injected faults.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubernetes/client/config.h"
#include "kubernetes/client/credential_provider.h"
#include "kubernetes/informer/typed_informer.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

constexpr ApiType kConfigMaps = {"v1", "ConfigMap", "configmaps"};

kube::Config LoadConfigFromPath(const std::string& path) {
  return *ValueOrThrow(kube::LoadConfig({.kubeconfig_flag = path}));
}

// A running, synced informer for the ConfigMaps in one namespace.
class ConfigMapInformer {
 public:
  ConfigMapInformer(const std::string& kubeconfig, const std::string& ns)
      : client_(LoadConfigFromPath(kubeconfig)),
        informer_(
            client_, {kConfigMaps, ns}, ParseObjectMetadata,
            [this](const Object*, const Object*) { ++change_count_; }, [] {}) {
    informer_.Start();
    WaitUntil("the informer to sync",
              [&] { return informer_.state() == absl::OkStatus(); });
  }
  ~ConfigMapInformer() { client_.Shutdown(); }

  size_t size() const { return informer_.List().size(); }
  int change_count() const { return change_count_; }

 private:
  std::atomic<int> change_count_ = 0;
  kube::Client client_;
  kube::TypedInformer<Object> informer_;
};

// A SOCKS5 proxy (RFC 1928) for one connection. It accepts only a request for
// `host_name`, which it resolves to `target_port` on loopback.
class Socks5Proxy {
 public:
  Socks5Proxy(std::string host_name, int target_port)
      : host_name_(std::move(host_name)), target_port_(target_port) {
    const sockaddr_in address = MakeLoopbackAddress(port_);
    PCHECK(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address),
                sizeof(address)) == 0);
    PCHECK(listen(listener_.get(), 1) == 0);
    thread_ = std::jthread([this] { ServeConnection(); });
  }
  ~Socks5Proxy() { shutdown(listener_.get(), SHUT_RDWR); }

  std::string GetUrl() const {
    return absl::StrCat("socks5://127.0.0.1:", port_);
  }

 private:
  static sockaddr_in MakeLoopbackAddress(int port) {
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  }
  static std::string ReceiveData(int socket) {
    std::array<char, 16384> buffer;
    const ssize_t size = recv(socket, buffer.data(), buffer.size(), 0);
    return size > 0 ? std::string(buffer.data(), size) : "";
  }
  static bool SendData(int socket, std::string_view data) {
    return send(socket, data.data(), data.size(), MSG_NOSIGNAL) > 0;
  }

  void ServeConnection() const {
    using std::string_view_literals::operator""sv;
    const FileDescriptor client(
        accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (ReceiveData(client.get()).empty()) return;
    SendData(client.get(), "\5\0"sv);
    if (!ReceiveData(client.get()).contains(host_name_)) return;
    const FileDescriptor server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = MakeLoopbackAddress(target_port_);
    PCHECK(connect(server.get(), reinterpret_cast<const sockaddr*>(&address),
                   sizeof(address)) == 0);
    SendData(client.get(), "\5\0\0\1\0\0\0\0\0\0"sv);
    std::array<pollfd, 2> sockets = {
        {{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
    while (poll(sockets.data(), sockets.size(), -1) > 0) {
      const size_t source_index = sockets[0].revents != 0 ? 0 : 1;
      if (!SendData(sockets.at(1 - source_index).fd,
                    ReceiveData(sockets.at(source_index).fd)))
        return;
    }
  }

  const std::string host_name_;
  const int target_port_;
  const int port_ = FindFreePort();
  FileDescriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

class KubeClientTest : public ClusterTest {
 protected:
  using ClusterTest::ClusterTest;

  void CreateConfigMaps(int first_index, int count) {
    for (int i = first_index; i < first_index + count; ++i) {
      ValueOrThrow(control_plane.client().Send(kube::MakeCreateRequest(
          kConfigMaps,
          {{"metadata",
            {{"namespace", ns}, {"name", absl::StrCat("c", i)}}}})));
    }
  }
  size_t CountListRequests() {
    return proxy.GetRequests("configmaps.*limit=").size();
  }
  absl::Status ProbeApiServer(kube::Client& client) {
    return client.Send(kube::MakeGetRequest(kNamespaces, "", ns)).status();
  }
  absl::Status ProbeApiServer(const Json& user,
                              const Json& cluster = Json::object()) {
    kube::Client client(
        LoadConfigFromPath(control_plane.WriteKubeconfig(ns, user, cluster)));
    return ProbeApiServer(client);
  }

  Json admin_user = {{"token", control_plane.admin_token()}};
  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 0}]");
};

TEST_F(KubeClientTest, RelistsInPagesAfter410AndDetectsDeletion) {
  CreateConfigMaps(0, 150);
  const ConfigMapInformer informer(proxy.kubeconfig(), ns);
  EXPECT_EQ(CountListRequests(), 2);
  const std::string expired_status =
      R"({"kind": "Status", "code": 410, "reason": "Expired"})";
  size_t remaining_count = 150;
  for (FaultProxy::Fault fault :
       {FaultProxy::Fault{.request_pattern = "watch=true",
                          .status = 410,
                          .body = expired_status},
        {.request_pattern = "watch=true",
         .status = 200,
         .body = R"({"type": "ERROR", "object": )" + expired_status + "}\n"}}) {
    ASSERT_WAIT_UNTIL(proxy.GetRequests("").back().request,
                      HasSubstr("watch=true"));
    const size_t list_count = CountListRequests();
    proxy.PauseWatches();
    RunKubectl({"delete", "configmap", absl::StrCat("c", --remaining_count)});
    proxy.InjectFault(std::move(fault));
    proxy.CloseConnections();
    ASSERT_WAIT_UNTIL(informer.size(), Eq(remaining_count));
    EXPECT_GE(CountListRequests(), list_count + 2);
    proxy.ClearFaults();
    CreateConfigMaps(1000 + static_cast<int>(remaining_count), 1);
    RunKubectl(
        {"delete", "configmap", absl::StrCat("c", 1000 + remaining_count)});
    ASSERT_WAIT_UNTIL(informer.size(), Eq(remaining_count));
  }
}

TEST_F(KubeClientTest, ResumesInterruptedWatchWithoutRelist) {
  const ConfigMapInformer informer(proxy.kubeconfig(), ns);
  for (int burst = 0; burst < 5; ++burst) {
    const int previous_change_count = informer.change_count();
    CreateConfigMaps(burst * 20, 10);
    ASSERT_WAIT_UNTIL(informer.change_count(),
                      ::testing::Gt(previous_change_count));
    proxy.CloseConnections();
    CreateConfigMaps(burst * 20 + 10, 10);
    ASSERT_WAIT_UNTIL(informer.size(), Eq((burst + 1) * 20));
  }
  EXPECT_EQ(informer.change_count(), 100);
  EXPECT_EQ(CountListRequests(), 1);
}

TEST_F(KubeClientTest, AvoidsDuplicateWriteWhenInformerIsStale) {
  StartDaemonViaProxy();
  ASSERT_THAT(ApplyManifest(MakeMutationManifest("shop")), ExitsWith(0, ""));
  proxy.PauseWatches();
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, "configured"));
  ASSERT_THAT(
      ApplyManifest(MakeMutationManifest("shop", "[{label: us, instances: 0}]"),
                    {"--prune"}),
      ExitsWith(0, "configured"));
  const int write_count = WaitForWritesToStop("/deployments");
  EXPECT_THAT(proxy.GetRequests("^(POST|PUT) .*/deployments"), SizeIs(2));
  proxy.ClearFaults();
  ASSERT_THAT(RunMutantctl({"wait", "mut", "shop"}), ExitsWith(0, ""));
  EXPECT_EQ(WaitForWritesToStop("/deployments"), write_count);
}

TEST_F(KubeClientTest, ReconnectsUnresponsiveWatch) {
  const ConfigMapInformer informer(
      control_plane.WriteKubeconfig(ns, admin_user,
                                    {{"proxy-url", proxy.url()}}),
      ns);
  CreateConfigMaps(0, 1);
  ASSERT_WAIT_UNTIL(informer.size(), Eq(1));
  proxy.BlackholeTunnels();
  CreateConfigMaps(1, 1);
  ASSERT_WAIT_UNTIL(informer.size(), Eq(2));
  EXPECT_THAT(proxy.GetRequests("^CONNECT"), SizeIs(2));
}

TEST_F(KubeClientTest, ReloadsTokenFileOn401AndEveryMinute) {
  const kube::Config config = LoadConfigFromPath(
      control_plane.WriteKubeconfig(ns, {{"tokenFile", ns + ".token"}}));
  control_plane.temp_directory().WriteFile(ns + ".token", "expired\n");
  kube::Client client(config);
  kube::CredentialProvider credentials(config);
  const absl::Time now = absl::Now();
  EXPECT_THAT(ProbeApiServer(client),
              FailsWith(kUnauthenticated, "Unauthorized"));
  EXPECT_THAT(ValueOrThrow(credentials.Get(now))->headers,
              ElementsAre("Authorization: Bearer expired"));

  control_plane.temp_directory().WriteFile(ns + ".token",
                                           control_plane.admin_token() + "\n");
  ABSL_EXPECT_OK(ProbeApiServer(client));
  EXPECT_THAT(ValueOrThrow(credentials.Get(now + absl::Seconds(59)))->headers,
              ElementsAre(HasSubstr("expired")));
  EXPECT_THAT(ValueOrThrow(credentials.Get(now + absl::Seconds(60)))->headers,
              ElementsAre(HasSubstr(control_plane.admin_token())));
}

TEST_F(KubeClientTest, HonorsRetryAfterOn429) {
  kube::Client client(LoadConfigFromPath(proxy.kubeconfig()));
  proxy.InjectFault({.request_pattern = "namespaces",
                     .status = 429,
                     .headers = "Retry-After: 2\r\n"});
  ABSL_EXPECT_OK(ProbeApiServer(client));
  const std::vector<FaultProxy::RecordedRequest> requests =
      proxy.GetRequests("namespaces");
  ASSERT_THAT(requests, SizeIs(2));
  EXPECT_GE(requests[1].time - requests[0].time, absl::Seconds(2));
}

TEST_F(KubeClientTest, RecoversFromConnectionResetAfterWrite) {
  StartDaemonViaProxy();
  ASSERT_THAT(ApplyManifest(MakeMutationManifest("first")), ExitsWith(0, ""));
  proxy.PauseWatches();
  for (const char* path : {"/mutations", "/deployments", "/secrets"})
    proxy.InjectFault({.request_pattern = absl::StrCat("^POST .*", path),
                       .drop_response = true});
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    testing::ContainsRegex("^(RollingOut|Ready)"));
  proxy.ClearFaults();
  EXPECT_THAT(
      RunMutantctl({"wait", "mut", "shop"}, "", GetMutationToken("shop")),
      ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/generation"), 1);
  EXPECT_EQ(GetStoredManifest("shop")["metadata"]["generation"], 1);
}

TEST_F(KubeClientTest, RerunsExecPluginWhenTokenIsRejected) {
  const std::string plugin =
      control_plane.temp_directory().WriteFile(ns + ".sh", R"(#!/bin/sh
case "$KUBERNETES_EXEC_INFO" in *'"server"'*) ;; *) echo "no cluster info" >&2; exit 1 ;; esac
token=$TOKEN
[ -e "$1" ] || { touch "$1"; token=stale; }
echo "{\"kind\": \"ExecCredential\", \"status\": {\"token\": \"$token\"}}"
)");
  std::filesystem::permissions(plugin, std::filesystem::perms::owner_all);
  Json exec = {
      {"apiVersion", "client.authentication.k8s.io/v1"},
      {"command", "./" + ns + ".sh"},
      {"args", {plugin + ".ran"}},
      {"env", {{{"name", "TOKEN"}, {"value", control_plane.admin_token()}}}}};
  EXPECT_THAT(ProbeApiServer({{"exec", exec}}),
              FailsWith(kUnauthenticated, "failed: no cluster info"));
  exec["provideClusterInfo"] = true;
  ABSL_EXPECT_OK(ProbeApiServer({{"exec", exec}}));
  EXPECT_THAT(ProbeApiServer({{"exec",
                               {{"command", "no-such-plugin"},
                                {"installHint", "Install the plugin."}}}}),
              FailsWith(kUnauthenticated, "Install the plugin."));
}

TEST_F(KubeClientTest, VerifiesServerNameAndCertificateAuthority) {
  ABSL_EXPECT_OK(ProbeApiServer(
      admin_user, {{"tls-server-name", "kubernetes.default.svc"}}));
  ABSL_EXPECT_OK(
      ProbeApiServer(admin_user, {{"tls-server-name", "kubernetes.default.svc"},
                                  {"proxy-url", proxy.url()}}));
  EXPECT_THAT(proxy.GetRequests("^CONNECT"), SizeIs(1));
  EXPECT_THAT(
      ProbeApiServer(admin_user, {{"tls-server-name", "wrong.invalid"}}),
      FailsWith(kUnavailable, "wrong.invalid"));
  EXPECT_THAT(ProbeApiServer(admin_user, {{"certificate-authority", ""}}),
              FailsWith(kUnavailable, "certificate"));
  ABSL_EXPECT_OK(ProbeApiServer(
      admin_user,
      {{"certificate-authority", ""}, {"insecure-skip-tls-verify", true}}));
  ABSL_EXPECT_OK(ProbeApiServer(
      admin_user,
      {{"certificate-authority", ""},
       {"certificate-authority-data",
        absl::Base64Escape(ValueOrThrow(ReadFile(control_plane.ca_path())))}}));
}

TEST_F(KubeClientTest, ResolvesHostNameAtSocks5Proxy) {
  const std::string& server = control_plane.server();
  const Socks5Proxy socks_proxy(
      "api.localhost", std::stoi(server.substr(server.rfind(':') + 1)));
  ABSL_EXPECT_OK(
      ProbeApiServer(admin_user, {{"server", "https://api.localhost:6443"},
                                  {"tls-server-name", "kubernetes.default.svc"},
                                  {"proxy-url", socks_proxy.GetUrl()}}));
}

TEST_F(KubeClientTest, MergesKubeconfigsInPrecedenceOrder) {
  const TempDirectory temp_directory;
  temp_directory.WriteFile("a/token", control_plane.admin_token());
  const std::string first_kubeconfig =
      temp_directory.WriteFile("a/config",
                               "users: [{name: me, user: {tokenFile: "
                               "token}}]\ncurrent-context: primary\n");
  const std::string second_kubeconfig = temp_directory.WriteFile(
      "b/config",
      "users: [{name: me, user: {token: wrong}}]\ncurrent-context: "
      "other\ncontexts: [{name: primary, context: {cluster: local, user: "
      "me}}]\n");
  kube::ConfigLoadingRules search = {
      .kubeconfig_env =
          absl::StrJoin({temp_directory / "absent", first_kubeconfig,
                         second_kubeconfig, control_plane.kubeconfig()},
                        ":")};
  kube::Client client(*ValueOrThrow(kube::LoadConfig(search)));
  ABSL_EXPECT_OK(ProbeApiServer(client));
  search.context_flag = "absent";
  EXPECT_THAT(kube::LoadConfig(search),
              FailsWith(kInvalidArgument, R"(no context named "absent")"));
}

TEST_F(KubeClientTest, LoadsInClusterConfig) {
  const TempDirectory temp_directory;
  kube::ConfigLoadingRules search = {
      .home_directory = temp_directory.path(),
      .service_account_directory = temp_directory.path()};
  EXPECT_EQ(ValueOrThrow(kube::LoadConfig(search)).has_value(), false);
  temp_directory.WriteFile("token", CreateNamespacedToken());
  temp_directory.WriteFile("ca.crt",
                           ValueOrThrow(ReadFile(control_plane.ca_path())));
  search.service_host = "127.0.0.1";
  search.service_port =
      control_plane.server().substr(control_plane.server().rfind(':') + 1);
  kube::Client client(*ValueOrThrow(kube::LoadConfig(search)));
  ABSL_EXPECT_OK(ProbeApiServer(client));
  EXPECT_THAT(client.Send(kube::MakeGetRequest(kNamespaces, "", "default")),
              FailsWith(kPermissionDenied, ns + ":mutantd"));
}

// Uses an API server that accepts client certificates and sends HTTP/2 GOAWAY
// with the maximum probability that --goaway-chance allows.
class GoawayServerTest : public KubeClientTest {
 protected:
  GoawayServerTest()
      : KubeClientTest(std::make_unique<ControlPlane>(ControlPlane::Options{
            .run_controllers = false,
            .api_server_flags = {
                "--goaway-chance=0.02",
                "--client-ca-file=" + GetClientCertificatePath()}})) {}

  static const std::string& GetClientCertificatePath() {
    static const TempDirectory kTempDirectory;
    static const std::string kPath = [] {
      const std::string path = kTempDirectory / "client.pem";
      RunCommandOrThrow({{"openssl", "req", "-x509", "-newkey", "ec",
                          "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                          "-days", "1", "-subj", "/CN=tester/O=system:masters",
                          "-out", path, "-keyout", path + ".key"}});
      return path;
    }();
    return kPath;
  }
};

TEST_F(GoawayServerTest, SyncsWithClientCertificateDespiteGoawayAndRestart) {
  const Json user = {
      {"client-certificate", GetClientCertificatePath()},
      {"client-key-data", absl::Base64Escape(ValueOrThrow(
                              ReadFile(GetClientCertificatePath() + ".key")))}};
  daemon.Start(
      {"--kubeconfig", control_plane.WriteKubeconfig(
                           "certified", user, {{"proxy-url", proxy.url()}})});
  for (int i = 0; i < 500; ++i)
    shop["spec"]["variants"][i] = {{"label", absl::StrCat("v", i)},
                                   {"instances", 1}};
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("RollingOut"));
  EXPECT_THAT(ListObjectNames(kDeployments), SizeIs(500));

  control_plane.StopApiServer();
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "late"}),
              ExitsWith(0, "created"));
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Unreachable"));
  control_plane.StartApiServer();
  ASSERT_WAIT_UNTIL(GetLiveObject(kDeployments, "shop-late"), Ne(nullptr));
  EXPECT_EQ(GetDeploymentField("shop-v0", "/metadata/generation"), 1);
}

}  // namespace
}  // namespace mutant
