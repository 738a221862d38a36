#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/testing/commands.h"
#include "client/client.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"

namespace mutant::bench {
namespace {

constexpr int kSampleCount = 25;

constexpr char kLibraryRow[] = "PutVariant, from the library";
constexpr char kRawPutAndPostRow[] = "Raw PUT of the CR, then POST";

// Returns the median latency in milliseconds from calling `add_variant` until a
// new Deployment is observed. `remove_variant` undoes each addition and is not
// timed.
double MeasureMedianLatency(BenchmarkCluster& cluster, const std::string& ns,
                            absl::FunctionRef<void()> add_variant,
                            absl::FunctionRef<void()> remove_variant) {
  DeploymentWatcher watcher(cluster, ns, R"({"type":"ADDED")");
  std::vector<double> latencies_ms;
  for (int i = 1; i <= kSampleCount; ++i) {
    latencies_ms.push_back(1000 * MeasureSeconds([&] {
                             add_variant();
                             watcher.WaitForEvents(i);
                           }));
    remove_variant();
    // Let the control plane become idle before the next sample.
    absl::SleepFor(absl::Milliseconds(40));
  }
  return ComputeMedian(latencies_ms);
}

void MeasureMutantd(BenchmarkCluster& cluster, BenchmarkReport& report,
                    const FleetSize& shape, const std::string& column) {
  const std::string ns = cluster.CreateNamespace();
  const std::unique_ptr<Daemon> daemon = cluster.StartDaemon(ns);
  RunCommandOrThrow(daemon->MakeMutantctlCommand(
      {"apply", "-f", "-"}, MakeMutationsYaml(ns, shape, kImage)));
  const client::Client client(
      {.server = daemon->address(), .token = daemon->ReadAdminToken()});
  v1::PutVariantRequest put_request;
  put_request.set_namespace_(ns);
  put_request.set_mutation("app0");
  put_request.mutable_variant()->set_label("more");
  const auto remove_variant = [&] {
    v1::DeleteVariantRequest request;
    request.set_namespace_(ns);
    request.set_mutation("app0");
    request.set_label("more");
    request.set_wait(v1::WAIT_APPLIED);
    ValueOrThrow(client.DeleteVariant(request));
  };
  report.AddSample(
      kLibraryRow, column,
      MeasureMedianLatency(
          cluster, ns, [&] { ValueOrThrow(client.PutVariant(put_request)); },
          remove_variant));
  report.AddSample("mutantctl variant set", column,
                   MeasureMedianLatency(
                       cluster, ns,
                       [&] {
                         RunCommandOrThrow(daemon->MakeMutantctlCommand(
                             {"variant", "set", "app0", "more", "-n", ns}));
                       },
                       remove_variant));
}

void MeasureBaselines(BenchmarkCluster& cluster, BenchmarkReport& report,
                      const FleetSize& shape, const std::string& column) {
  const std::string ns = cluster.CreateNamespace();
  Json cr = MakeMutation(ns, "app0", shape, kImage);
  const std::string deployment =
      PrintJson(RenderDeployments(MakeMutationsYaml(ns, {1, 1}, kImage)).at(0));
  std::string response = cluster
                             .Send(cluster.MakeRequest(
                                 "POST", GetMutationsPath(ns), PrintJson(cr)))
                             .body;
  std::string update_body;
  const auto prepare_update = [&] {
    cr["metadata"]["resourceVersion"] =
        GetValueAt(ParseJsonOrNull(response), {"metadata", "resourceVersion"});
    cr["spec"]["variants"][0]["instances"] =
        GetIntAt(cr["spec"]["variants"][0], {"instances"}) + 1;
    update_body = PrintJson(cr);
  };
  const auto remove_variant = [&] {
    cluster.Send(
        cluster.MakeRequest("DELETE", GetDeploymentsPath(ns) + "/app0-t0"));
    prepare_update();
  };
  prepare_update();
  const auto add_variant = [&] {
    response = cluster
                   .Send(cluster.MakeRequest(
                       "PUT", GetMutationsPath(ns) + "/app0", update_body))
                   .body;
    cluster.Send(
        cluster.MakeRequest("POST", GetDeploymentsPath(ns), deployment));
  };
  report.AddSample(
      kRawPutAndPostRow, column,
      MeasureMedianLatency(cluster, ns, add_variant, remove_variant));
  report.AddSample(
      "kubectl apply --server-side, the new object only", column,
      MeasureMedianLatency(
          cluster, ns,
          [&] {
            RunCommandOrThrow(cluster.control_plane().MakeKubectlCommand(
                {"apply", "--server-side", "-f", "-"}, deployment));
          },
          [&] {
            cluster.Send(cluster.MakeRequest(
                "DELETE", GetDeploymentsPath(ns) + "/app0-t0"));
          }));
}

}  // namespace

void RunAddVariantSuite(int rounds) {
  BenchmarkCluster cluster;
  BenchmarkReport report("Add one variant, p50 in ms");
  for (const int variant_count : {10, 100}) {
    const std::string column = absl::StrCat("Set of ", variant_count);
    for (int round = 0; round < rounds; ++round) {
      MeasureMutantd(cluster, report, {1, variant_count}, column);
      MeasureBaselines(cluster, report, {1, variant_count}, column);
    }
    report.CheckAtMost(column + ", latency relative to the raw requests",
                       report.GetMedian(kLibraryRow, column) /
                           report.GetMedian(kRawPutAndPostRow, column),
                       1.5);
  }
  report.Print();
}

}  // namespace mutant::bench
