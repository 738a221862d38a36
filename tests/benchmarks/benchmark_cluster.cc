#include "tests/benchmarks/benchmark_cluster.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/testing/commands.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "manifest/yaml/writer.h"
#include "re2/re2.h"

namespace mutant::bench {
namespace {

constexpr char kBaseYaml[] = R"(
apiVersion: apps/v1
kind: Deployment
metadata: {labels: {team: payments, tier: web}}
spec:
  revisionHistoryLimit: 3
  selector: {matchLabels: {}}
  template:
    metadata:
      labels: {team: payments, tier: web}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 10001}
      containers:
        - name: web
          args: [serve, --listen=:8080, --metrics=:9090]
          ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
          env:
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: database, key: url}}}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "1", memory: 512Mi}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/web}]
      volumes: [{name: config, configMap: {name: web}}]
)";

}  // namespace

Json MakeMutation(const std::string& ns, const std::string& name,
                  const FleetSize& shape, const std::string& image) {
  static const Json kParsedBase =
      ValueOrThrow(ParseDocuments(kBaseYaml, "base"))[0].value;
  Json base = kParsedBase;
  base["metadata"]["name"] = name;
  Json& pod_template = base["spec"]["template"];
  base["spec"]["selector"]["matchLabels"]["app"] =
      pod_template["metadata"]["labels"]["app"] = name;
  Json& container = pod_template["spec"]["containers"][0];
  container["image"] = image;
  for (int i = 0; i < shape.env_count; ++i) {
    container["env"].push_back(
        {{"name", absl::StrCat("SETTING_", i)},
         {"value", absl::StrCat("a-value-of-an-ordinary-length-", i)}});
  }
  Json variants = Json::array();
  for (int i = 0; i < shape.variant_count; ++i) {
    variants.push_back({{"label", absl::StrCat("t", i)},
                        {"instances", 1},
                        {"env", {{"TENANT", absl::StrCat("t", i)}}}});
  }
  return {
      {"apiVersion", "neiam.org/v1"},
      {"kind", "Mutation"},
      {"metadata", {{"namespace", ns}, {"name", name}}},
      {"spec",
       {{"deployment", std::move(base)}, {"variants", std::move(variants)}}}};
}

std::string MakeMutationsYaml(const std::string& ns, const FleetSize& shape,
                              const std::string& image) {
  std::string yaml;
  for (int i = 0; i < shape.mutation_count; ++i)
    absl::StrAppend(
        &yaml, "---\n",
        PrintYaml(MakeMutation(ns, absl::StrCat("app", i), shape, image)));
  return yaml;
}

Json::array_t RenderDeployments(const std::string& manifests) {
  return GetListAt(ValueOrThrow(ParseJson(
                       RunCommandOrThrow({{GetBuildOutputPath("server/mutantd"),
                                           "render", "-f", "-", "-o", "json"},
                                          {},
                                          manifests}))),
                   {"items"});
}

std::string RenderDeploymentsYaml(const std::string& manifests) {
  return RunCommandOrThrow(
      {{GetBuildOutputPath("server/mutantd"), "render", "-f", "-"},
       {},
       manifests});
}

BenchmarkCluster::BenchmarkCluster(ControlPlane::Options options)
    : control_plane_(std::move(options)),
      transport_config_(std::make_shared<http::TransportConfig>(
          control_plane_.LoadAdminConfig().transport)) {}

std::string BenchmarkCluster::CreateNamespace() {
  std::string ns = absl::StrCat("bench-", ++namespace_count_);
  ValueOrThrow(control_plane_.client().Send(
      kube::MakeCreateRequest(kNamespaces, {{"metadata", {{"name", ns}}}})));
  return ns;
}

std::unique_ptr<Daemon> BenchmarkCluster::StartDaemon(
    const std::string& ns, const std::string& kubeconfig,
    std::vector<std::string> flags) {
  auto daemon = std::make_unique<Daemon>();
  flags.insert(flags.end(),
               {"--kubeconfig",
                kubeconfig.empty() ? control_plane_.kubeconfig() : kubeconfig,
                "--namespaces", ns});
  daemon->Start(std::move(flags));
  WaitUntilCachesSynced(*daemon);
  return daemon;
}

void BenchmarkCluster::WaitUntilCachesSynced(const Daemon& daemon) {
  WaitUntil("mutantd's watches", [&] {
    const std::string log = daemon.GetLog();
    const std::string_view current_run_log =
        std::string_view(log).substr(log.rfind(R"("stopped")") + 1);
    return std::ranges::all_of(
        std::array{"holding the lease", R"("mutations")", R"("deployments")",
                   R"("secrets")", "autoscalers"},
        [&](const char* text) {
          return absl::StrContains(current_run_log, text);
        });
  });
}

Command BenchmarkCluster::MakeHelmCommand(std::vector<std::string> arguments,
                                          const TempDirectory& chart,
                                          const std::string& ns,
                                          const FleetSize& shape,
                                          const std::string& image) const {
  const std::string deployment_template =
      absl::StrReplaceAll(RenderDeploymentsYaml(MakeMutationsYaml(
                              ns, {1, 1, shape.env_count}, "the-image")),
                          {{"app0", "app{{ $set }}"},
                           {"t0", "t{{ $variant }}"},
                           {"the-image", "{{ $.Values.image }}"}});
  chart.WriteFile("Chart.yaml",
                  "{apiVersion: v2, name: fleet, version: 1.0.0}");
  chart.WriteFile(
      "templates/fleet.yaml",
      absl::StrCat("{{ range $set := until ", shape.mutation_count,
                   " }}{{ range $variant := until ", shape.variant_count,
                   " }}\n---\n", deployment_template, "{{ end }}{{ end }}\n"));
  arguments.insert(arguments.end(),
                   {chart.path(), "-n", ns, "--set", "image=" + image});
  Command helm = control_plane_.MakeKubectlCommand(std::move(arguments));
  helm.arguments[0] = "helm";
  return helm;
}

http::Request BenchmarkCluster::MakeRequest(std::string method,
                                            const std::string& path,
                                            std::string body) const {
  return {.method = std::move(method),
          .url = control_plane_.server() + path,
          .headers = {"Authorization: Bearer " + control_plane_.admin_token(),
                      "Content-Type: application/json"},
          .body = std::move(body),
          .transport = transport_config_};
}

http::Response BenchmarkCluster::Send(http::Request request) {
  http::Response response = ValueOrThrow(http_client_.Send(std::move(request)));
  if (response.status / 100 != 2) throw std::runtime_error(response.body);
  return response;
}

void BenchmarkCluster::SendMany(
    size_t max_in_flight,
    absl::FunctionRef<std::optional<http::Request>()> next_request) {
  http_client_.SendMany(
      max_in_flight, next_request,
      [](const http::Request&, const absl::StatusOr<http::Response>& response) {
        CHECK_OK(response);
        CHECK_EQ(response->status / 100, 2) << response->body;
      });
}

int64_t BenchmarkCluster::CountRequests(const std::string& label_pattern) {
  const RE2 metric_regex(absl::StrCat(R"(\napiserver_request_total\{.*(?:)",
                                      label_pattern, R"().*\} (\S+))"));
  const std::string metrics = Send(MakeRequest("GET", "/metrics")).body;
  std::string_view unparsed = metrics;
  double total = 0;
  for (double count = 0; RE2::FindAndConsume(&unparsed, metric_regex, &count);)
    total += count;
  return static_cast<int64_t>(total);
}

int64_t BenchmarkCluster::CountWrites() {
  return CountRequests(
      R"re(dry_run="".*resource="(?:deployments|secrets|services|events|mutations|controllerrevisions|kcds|cronjobs)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)")re");
}

int64_t BenchmarkCluster::WaitForStableWriteCount() {
  int64_t write_count = CountWrites();
  for (int64_t previous_count = -1; previous_count != write_count;
       previous_count = std::exchange(write_count, CountWrites()))
    absl::SleepFor(absl::Milliseconds(1200));
  return write_count;
}

DeploymentWatcher::DeploymentWatcher(const BenchmarkCluster& cluster,
                                     const std::string& ns,
                                     std::string event_substring)
    : event_substring_(std::move(event_substring)),
      thread_([this, &cluster, ns] { RunWatch(cluster, ns); }) {
  WaitForEvents(0);
}

void DeploymentWatcher::RunWatch(const BenchmarkCluster& cluster,
                                 const std::string& ns) {
  const auto parse_resource_version = [](std::string_view text) {
    static const LazyRE2 kVersion = {R"re("resourceVersion":"(\d+)")re"};
    std::string version;
    RE2::PartialMatch(text, *kVersion, &version);
    return version;
  };
  std::string version = parse_resource_version(
      ValueOrThrow(http_client_.Send(cluster.MakeRequest(
                       "GET", GetDeploymentsPath(ns) + "?limit=1")))
          .body);
  // The API server closes a watch that falls behind, so reconnect until
  // shutdown.
  for (absl::Status status; !absl::IsCancelled(status);) {
    http::Request request = cluster.MakeRequest(
        "GET", absl::StrCat(GetDeploymentsPath(ns),
                            "?watch=true&resourceVersion=", version));
    request.timeout = absl::Minutes(10);
    std::string line;
    request.on_body_chunk = [&](std::string_view data) {
      int match_count = 0;
      for (size_t end = data.find('\n'); end != std::string_view::npos;
           end = data.find('\n')) {
        line.append(data.substr(0, end));
        data.remove_prefix(end + 1);
        CHECK(!line.starts_with(R"({"type":"ERROR")")) << line;
        version = parse_resource_version(line);
        match_count += absl::StrContains(line, event_substring_) ? 1 : 0;
        line.clear();
      }
      line.append(data);
      const absl::MutexLock lock(mutex_);
      event_count_ = std::max(event_count_, 0) + match_count;
      return true;
    };
    status = http_client_.Send(std::move(request)).status();
  }
}

void DeploymentWatcher::WaitForEvents(int expected_count) {
  const auto has_enough_events = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return event_count_ >= expected_count;
  };
  const absl::MutexLock lock(mutex_);
  CHECK(mutex_.AwaitWithTimeout(absl::Condition(&has_enough_events),
                                absl::Minutes(5)))
      << "timed out after receiving " << event_count_ << " of "
      << expected_count << " watch events";
}

std::string GetDeploymentsPath(const std::string& ns) {
  return absl::StrCat("/apis/apps/v1/namespaces/", ns, "/deployments");
}

std::string GetMutationsPath(const std::string& ns) {
  return absl::StrCat("/apis/neiam.org/v1/namespaces/", ns, "/mutations");
}

}  // namespace mutant::bench
