// Tests the outputs of `./dev package`, the Helm chart and the sidecar.
//
// Requires user namespaces and `unshare`: each container runs in a chroot of
// the unpacked image, in a network namespace that has only loopback.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/harness/certificates.h"
#include "tests/harness/network_namespace.h"

namespace mutant {
namespace {

// The tests bind the chart's fixed addresses and ports.
const bool kInNetworkNamespace = EnterNetworkNamespace();

class PackageTest : public ClusterTest {
 protected:
  static const TempDirectory& GetPackageDirectory() {
    static const TempDirectory kOutputDirectory;
    static const std::string kScriptOutput = RunCommandOrThrow(
        {{"deploy/package/package.sh", ".", kOutputDirectory.path()},
         {{"TMPDIR", kOutputDirectory.path()}}});
    return kOutputDirectory;
  }

  static std::string GetEnvironmentPrefix() {
    return std::string(absl::StripSuffix(
        RunCommandOrThrow({{"sh", "-c", "command -v crane"}}), "/bin/crane\n"));
  }

  // Returns a command that runs in a mount namespace where the build
  // environment's lib, ssl and include directories are empty.
  static Command MakeIsolatedCommand(std::vector<std::string> arguments) {
    arguments.insert(
        arguments.begin(),
        {"unshare", "--mount", "sh", "-c",
         R"(for d in lib ssl include; do mount -t tmpfs none "$0/$d"; done; cd /; exec "$@")",
         GetEnvironmentPrefix()});
    return {
        std::move(arguments),
        {{"MUTANT_API_TOKEN", "test-token"}, {"MUTANT_TOKEN", "test-token"}}};
  }

  CommandResult InstallChart(std::vector<std::string> values) const {
    values.insert(values.begin(),
                  {"upgrade", "--install", "mutantd", "deploy/helm/mutantd",
                   "--set=image.repository=mutantd,image.tag=test"});
    return RunHelm(std::move(values));
  }

  // Emulates the kubelet: starts `container` of `pod` on the unpacked image,
  // with its Secret volumes and env. Returns once mutantd is serving.
  std::unique_ptr<Process> StartContainer(const Json& pod,
                                          const Json& container) {
    const std::string root = temp_directory / GenerateRandomHex(4);
    const auto write_file = [&](const std::string& path,
                                const std::string& content) {
      temp_directory.WriteFile(root.substr(temp_directory.path().size()) + path,
                               content);
    };
    std::filesystem::create_directories(root + "/proc");
    const std::string image = GetPackageDirectory() / "mutantd-image.tar";
    RunCommandOrThrow(
        {{"sh", "-c",
          R"(crane export - - <"$0" | tar -x --no-same-owner -C "$1")", image,
          root}});
    const std::string config_name = ParseJsonOrNull(RunCommandOrThrow(
        {{"tar", "-xOf", image, "manifest.json"}}))[0]["Config"];
    const Json config = ParseJsonOrNull(
        RunCommandOrThrow({{"tar", "-xOf", image, config_name}}))["config"];
    EXPECT_EQ(config["User"], "65532:65532");

    write_file("/var/run/secrets/kubernetes.io/serviceaccount/token",
               RunKubectl({"create", "token",
                           GetStringAt(pod, {"serviceAccountName"})}));
    write_file("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
               ValueOrThrow(ReadFile(control_plane.ca_path())));
    for (const Json& mount : GetListAt(container, {"volumeMounts"})) {
      const std::string& secret =
          GetStringAt(FindElementByField(GetValueAt(pod, {"volumes"}), "name",
                                         GetStringAt(mount, {"name"})),
                      {"secret", "secretName"});
      const Json data =
          secret.empty() ? Json() : GetLiveObject(kSecrets, secret)["data"];
      for (const auto& item : data.items())
        write_file(
            absl::StrCat(GetStringAt(mount, {"mountPath"}), "/", item.key()),
            GetSecretValue(secret, item.key()));
    }
    std::vector<std::string> arguments = {
        "unshare",
        "--mount",
        "sh",
        "-c",
        R"sh(for d in proc dev; do mkdir -p "$0/$d"; mount --rbind /$d "$0/$d"; done; exec "$@")sh",
        root,
        "env",
        "-i",
        "KUBERNETES_SERVICE_HOST=127.0.0.1",
        "KUBERNETES_SERVICE_PORT=" +
            control_plane.server().substr(control_plane.server().rfind(':') +
                                          1)};
    std::ranges::copy(GetStringListAt(config, {"Env"}),
                      std::back_inserter(arguments));
    for (const Json& variable : GetListAt(container, {"env"})) {
      const Json& source = GetValueAt(variable, {"valueFrom", "secretKeyRef"});
      arguments.push_back(absl::StrCat(
          GetStringAt(variable, {"name"}), "=",
          source.is_null() ? ns
                           : GetSecretValue(GetStringAt(source, {"name"}),
                                            GetStringAt(source, {"key"}))));
    }
    arguments.insert(arguments.end(),
                     {std::string(absl::StripAsciiWhitespace(RunCommandOrThrow(
                          {{"sh", "-c", "command -v unshare"}}))),
                      "--map-user=65532", "--map-group=65532", "--root=" + root,
                      config["Entrypoint"][0]});
    for (const std::string& argument : GetStringListAt(container, {"args"}))
      arguments.push_back(
          absl::StrReplaceAll(argument, {{"$(NAMESPACE)", ns}}));
    std::unique_ptr<Process> process = StartProcess({std::move(arguments)});
    WaitUntil("the container to start serving", [&] {
      if (process->Wait(absl::ZeroDuration()).has_value())
        throw std::runtime_error(process->ReadStderr());
      return absl::StrContains(process->ReadStderr(), "serving");
    });
    return process;
  }

  std::unique_ptr<Process> StartChartContainer() {
    const Json pod =
        GetLiveObject(kStatefulSets, "mutantd")["spec"]["template"]["spec"];
    return StartContainer(pod, pod["containers"][0]);
  }

  CommandResult RunMutantctlWithToken(
      const std::string& token, std::vector<std::string> arguments) const {
    arguments.insert(
        arguments.begin(),
        {GetBuildOutputPath("client/cli/mutantctl"), "-n", ns, "--token-file",
         temp_directory.WriteFile("token", token)});
    return mutant::RunCommand({std::move(arguments), {{"MUTANT_SERVER", ""}}});
  }

  static void ExpectCleanStop(Process& process) {
    process.SendSignal(SIGTERM);
    EXPECT_EQ(process.Wait(absl::Seconds(30)), 0);
    EXPECT_THAT(process.ReadStderr(), Not(HasSubstr("forbidden")));
  }

  TempDirectory temp_directory;
};

TEST_F(PackageTest, RunsTarballAndBuildsCMakeProjectAgainstIt) {
  RunCommandOrThrow({{"tar", "-xzf", GetPackageDirectory() / "mutantd.tar.gz",
                      "-C", temp_directory.path()}});
  const std::string root = temp_directory / "mutantd";
  const std::unique_ptr<Process> server = StartProcess(MakeIsolatedCommand(
      {root + "/bin/mutantd", "--data-dir", temp_directory / "data",
       "--kubeconfig", control_plane.kubeconfig(), "--namespaces", ns}));
  ASSERT_WAIT_UNTIL(server->ReadStderr(), HasSubstr("serving"));
  EXPECT_THAT(mutant::RunCommand(MakeIsolatedCommand(
                  {root + "/bin/mutantctl", "-n", ns, "apply", "--wait", "-f",
                   GetBuildOutputPath("examples/shop.yaml")})),
              ExitsWith(0, "3/3 variants ready"));

  const std::string memory_maps =
      ValueOrThrow(ReadFile(absl::StrCat("/proc/", server->pid(), "/maps")));
  for (const std::string_view line : absl::StrSplit(memory_maps, '\n')) {
    if (absl::StrContains(line, ".so") && !absl::StrContains(line, root)) {
      EXPECT_THAT(std::string(line),
                  ContainsRegex(
                      "/(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt))[.]so"));
    }
  }

  // Clang can ignore the build environment's headers and libraries,
  // which shows that the tarball has all that a client needs.
  const StringMap flags_by_compiler = {
      {"g++", ""},
      {"clang++",
       absl::StrCat("--no-default-config --sysroot=", GetEnvironmentPrefix(),
                    "/x86_64-conda-linux-gnu/sysroot")}};
  for (const auto& [compiler, flags] : flags_by_compiler) {
    const std::string build_directory = temp_directory / compiler;
    RunCommandOrThrow(
        {{"cmake", "-G", "Ninja", "-S", "examples/cmake", "-B", build_directory,
          "-DCMAKE_PREFIX_PATH=" + root, "-DCMAKE_CXX_COMPILER=" + compiler,
          "-DCMAKE_CXX_FLAGS=" + flags, "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF"}});
    RunCommandOrThrow({{"cmake", "--build", build_directory}});
    EXPECT_THAT(mutant::RunCommand(MakeIsolatedCommand(
                    {build_directory + "/add_tenant", ns, "shop", "acme"})),
                ExitsWith(0, "shop-acme is Ready"))
        << compiler;
  }
  ExpectCleanStop(*server);
}

TEST_F(PackageTest, RunsChartWithDefaultsAndKeepsWorkloadsOnUninstall) {
  RunKubectl({"label", "namespace", ns,
              "pod-security.kubernetes.io/enforce=restricted"});
  EXPECT_THAT(InstallChart({"--set=kinds={Mutant}"}), ExitsWith(1, "kinds"));
  ASSERT_THAT(InstallChart({}), ExitsWith(0, "deployed"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), ElementsAre("mutantd-0"));
  RunKubectl({"label", "namespace", ns, "pod-security.kubernetes.io/enforce-"});
  const std::unique_ptr<Process> container = StartChartContainer();
  EXPECT_THAT(RunMutantctlWithToken("wrong-token", {"get", "mut"}),
              ExitsWith(1, "authentication failed: invalid token in"));
  EXPECT_EQ(
      ValueOrThrow(http::Client().Send({.url = "http://127.0.0.1:9568/readyz"}))
          .status,
      200);
  EXPECT_EQ(
      ValueOrThrow(http::Client().Send({.url = "http://127.0.0.1:9568/api/v1/"
                                               "namespaces/default/mutations"}))
          .status,
      403);

  RunKubectl({"create", "serviceaccount", "ci"});
  RunKubectl({"create", "rolebinding", "ci", "--clusterrole=cluster-admin",
              absl::StrCat("--serviceaccount=", ns, ":ci")});
  const std::string token = RunKubectl({"create", "token", "ci"});
  for (const char* example :
       {"shop", "previews", "tenants", "experiments", "sessions"}) {
    EXPECT_THAT(RunMutantctlWithToken(
                    token, {"apply", "--wait", "-f",
                            absl::StrCat("examples/", example, ".yaml")}),
                ExitsWith(0, "ready"));
  }
  EXPECT_THAT(
      RunMutantctlWithToken(token, {"diff", "-f", "examples/experiments.yaml"}),
      ExitsWith(0, ""));
  EXPECT_THAT(RunMutantctlWithToken(token, {"token", "rotate", "shop"}),
              ExitsWith(0, ""));
  ExpectCleanStop(*container);

  ASSERT_THAT(RunHelm({"uninstall", "mutantd"}), ExitsWith(0, "uninstalled"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), Not(Contains("mutantd-0")));
  EXPECT_THAT(ListObjectNames(kPersistentVolumeClaims),
              ElementsAre("store-mutantd-0"));
  EXPECT_THAT(ListObjectNames(kDeployments), Contains("shop-us"));
  EXPECT_THAT(ListObjectNames(kMutations), Contains("shop"));
}

TEST_F(PackageTest, RunsChartWithNamespaceScopeTlsAndHa) {
  const TestCertificates certificates;
  RunKubectl({"create", "secret", "tls", "tls", "--cert",
              certificates.certificate_path(), "--key",
              certificates.key_path()});
  RunKubectl({"create", "secret", "generic", "admin",
              "--from-literal=token=test-token"});
  const std::string values =
      absl::StrCat("--set=namespaces={", ns,
                   "},replicas=3,tls.secret=tls,adminTokenSecret=admin,"
                   "serviceAccountTokens=false");
  ASSERT_THAT(InstallChart({values}), ExitsWith(0, "deployed"));
  const std::unique_ptr<Process> container = StartChartContainer();
  EXPECT_THAT(RunMutantctlWithToken(
                  "test-token", {"--tls-ca", certificates.ca_path(), "apply",
                                 "--wait", "-f", "examples/shop.yaml"}),
              ExitsWith(0, "3/3 variants ready"));
  ExpectCleanStop(*container);

  const CommandResult rendered = RunHelm(
      {"template", "deploy/helm/mutantd", values,
       "--set=image.repository=m,image.tag=t,serviceMonitor.enabled=true,"
       "alerts.enabled=true,alerts.labels.release=a"});
  std::vector<std::string> kinds;
  for (const Document& document :
       ValueOrThrow(ParseDocuments(rendered.standard_output, "chart")))
    kinds.push_back(GetStringAt(document.value, {"kind"}));
  EXPECT_THAT(kinds,
              AllOf(Contains("ServiceMonitor"), Contains("PrometheusRule"),
                    Not(Contains(HasSubstr("Cluster")))));
}

TEST_F(PackageTest, ServesMutationFromSidecar) {
  RunCommandOrThrow({{"cp", "-rL", "deploy/sidecar", temp_directory.path()}});
  RunKubectl({"apply", "-k", temp_directory / "sidecar"});
  const Json pod = GetDeploymentField("dispatcher", "/spec/template/spec");
  const std::unique_ptr<Process> sidecar =
      StartContainer(pod, pod["initContainers"][0]);
  ASSERT_WAIT_UNTIL(GetMutationToken("worker"), Ne(""));
  ASSERT_WAIT_UNTIL(
      RunMutantctlWithToken(GetMutationToken("worker"),
                            {"variant", "set", "worker", "job-1", "--wait"}),
      ExitsWith(0, "ready"));
  EXPECT_THAT(ListObjectNames(kDeployments),
              ElementsAre("dispatcher", "worker-job-1"));
  ExpectCleanStop(*sidecar);
}

}  // namespace
}  // namespace mutant
