#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/testing/commands.h"
#include "manifest/json/json.h"
#include "manifest/yaml/writer.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"

namespace mutant::bench {
namespace {

constexpr char kMutantdRow[] = "mutantctl apply";
constexpr char kKubectlRow[] = "kubectl apply --server-side";
constexpr char kRawRequestsRow[] = "Raw POST and PUT, 16 at a time";
constexpr char kCreateColumn[] = "Create, s";
constexpr char kChangeColumn[] = "Change the base, s";
constexpr char kWritesColumn[] = "Writes per Deployment, on create";
constexpr char kIdleWritesColumn[] = "Writes when idle and after restart";
constexpr char kMemoryColumn[] = "Peak MiB";

std::string SelectImage(bool creating) {
  return creating ? "example.com/shop/web:1.0.0" : "example.com/shop/web:1.1.0";
}

// Measures one tool in a new namespace: creates the fleet, then updates its
// image.
class FleetBenchmark {
 public:
  FleetBenchmark(BenchmarkCluster& cluster, BenchmarkReport& report,
                 std::string row, const FleetSize& shape)
      : cluster_(cluster),
        report_(report),
        row_(std::move(row)),
        shape_(shape),
        ns_(cluster.CreateNamespace()) {}

  void MeasureMutantd() {
    const std::unique_ptr<Daemon> daemon = cluster_.StartDaemon(ns_);
    MeasureCreateAndUpdate([&](const std::string& manifests, bool) {
      return MakeSpawnOperation(
          daemon->MakeMutantctlCommand({"apply", "-f", "-"}, manifests));
    });
    report_.AddSample(row_, kMemoryColumn,
                      ReadProcessMemoryMib(daemon->process().pid(), "VmHWM"));
    report_.AddSample(row_, "Mapped code, MiB",
                      ReadProcessMemoryMib(daemon->process().pid(), "RssFile"));
    const int64_t writes_before = cluster_.WaitForStableWriteCount();
    CHECK_EQ(daemon->Stop(), 0);
    daemon->Start();
    BenchmarkCluster::WaitUntilCachesSynced(*daemon);
    report_.AddSample(row_, kIdleWritesColumn,
                      static_cast<double>(cluster_.WaitForStableWriteCount() -
                                          writes_before));
  }

  void MeasureKubectl() {
    MeasureCreateAndUpdate([&](const std::string& manifests, bool) {
      return MakeSpawnOperation(cluster_.control_plane().MakeKubectlCommand(
          {"apply", "--server-side", "-f", "-"},
          RenderDeploymentsYaml(manifests)));
    });
  }

  void MeasureHelm() {
    const TempDirectory chart;
    MeasureCreateAndUpdate([&](const std::string&, bool creating) {
      return MakeSpawnOperation(
          cluster_.MakeHelmCommand({creating ? "install" : "upgrade", "fleet"},
                                   chart, ns_, shape_, SelectImage(creating)));
    });
  }

  void MeasureRawRequests() {
    MeasureCreateAndUpdate([&](const std::string& manifests,
                               bool creating) -> Operation {
      std::deque<http::Request> requests;
      for (const Json& deployment : RenderDeployments(manifests)) {
        const std::string name =
            creating ? "" : "/" + GetStringAt(deployment, {"metadata", "name"});
        requests.push_back(cluster_.MakeRequest(creating ? "POST" : "PUT",
                                                GetDeploymentsPath(ns_) + name,
                                                PrintJson(deployment)));
      }
      return [this, requests = std::move(requests)]() mutable {
        cluster_.SendMany(16, [&]() -> std::optional<http::Request> {
          if (requests.empty()) return std::nullopt;
          const absl::Cleanup pop = [&] { requests.pop_front(); };
          return std::move(requests.front());
        });
      };
    });
  }

 private:
  using Operation = std::function<void()>;

  Operation MakeSpawnOperation(Command command) {
    return [this, command = std::move(command)] {
      process_ = StartProcess(command);
    };
  }

  // `prepare` is not timed. It returns the operation to time.
  void MeasureCreateAndUpdate(
      absl::FunctionRef<Operation(const std::string& manifests, bool creating)>
          prepare) {
    for (const bool creating : {true, false}) {
      const std::string image = SelectImage(creating);
      const Operation operation =
          prepare(MakeMutationsYaml(ns_, shape_, image), creating);
      const int64_t writes_before = cluster_.CountWrites();
      DeploymentWatcher watcher(cluster_, ns_, image);
      report_.AddSample(row_, creating ? kCreateColumn : kChangeColumn,
                        MeasureSeconds([&] {
                          operation();
                          watcher.WaitForEvents(shape_.deployment_count());
                        }));
      if (process_ != nullptr)
        CHECK(process_->Wait(absl::Minutes(5)) == 0) << process_->ReadStderr();
      const auto write_count = static_cast<double>(
          cluster_.WaitForStableWriteCount() - writes_before);
      if (creating)
        report_.AddSample(row_, kWritesColumn,
                          write_count / shape_.deployment_count());
    }
  }

  BenchmarkCluster& cluster_;
  BenchmarkReport& report_;
  const std::string row_;
  const FleetSize shape_;
  const std::string ns_;
  std::unique_ptr<Process> process_;
};

// The first requests for each resource type are slower for any client.
void WarmUp(BenchmarkCluster& cluster) {
  BenchmarkReport unused("");
  FleetBenchmark(cluster, unused, "", {10, 10}).MeasureMutantd();
}

}  // namespace

void RunFleetSuite(int rounds) {
  constexpr FleetSize kShape = {100, 10};
  BenchmarkCluster cluster;
  WarmUp(cluster);
  BenchmarkReport report("100 sets of 10 variants");
  const std::vector<std::pair<const char*, void (FleetBenchmark::*)()>> tools =
      {{kMutantdRow, &FleetBenchmark::MeasureMutantd},
       {kKubectlRow, &FleetBenchmark::MeasureKubectl},
       {"helm install and upgrade", &FleetBenchmark::MeasureHelm},
       {kRawRequestsRow, &FleetBenchmark::MeasureRawRequests}};
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < tools.size(); ++i) {
      const auto& [name, measure] = tools[(i + round) % tools.size()];
      (FleetBenchmark(cluster, report, name, kShape).*measure)();
    }
  }
  const auto compute_ratio = [&](const char* numerator_row,
                                 const char* denominator_row,
                                 const char* column) {
    return report.GetMedian(numerator_row, column) /
           report.GetMedian(denominator_row, column);
  };
  report.CheckAtLeast("create, speedup over kubectl",
                      compute_ratio(kKubectlRow, kMutantdRow, kCreateColumn),
                      3);
  report.CheckAtLeast("change, speedup over kubectl",
                      compute_ratio(kKubectlRow, kMutantdRow, kChangeColumn),
                      3.3);
  report.CheckAtMost("create, time relative to the raw loop",
                     compute_ratio(kMutantdRow, kRawRequestsRow, kCreateColumn),
                     1.4);
  report.CheckAtMost("change, time relative to the raw loop",
                     compute_ratio(kMutantdRow, kRawRequestsRow, kChangeColumn),
                     1.25);
  report.CheckAtMost("writes per Deployment",
                     report.GetMedian(kMutantdRow, kWritesColumn), 1.3);
  report.CheckAtMost("writes when idle and after restart",
                     report.GetMedian(kMutantdRow, kIdleWritesColumn), 0);
  report.CheckAtMost("peak MiB", report.GetMedian(kMutantdRow, kMemoryColumn),
                     50);
  report.Print();
}

void RunShapesSuite(int rounds) {
  const std::vector<std::pair<std::string, FleetSize>> shapes = {
      {"100 x 10", {100, 10}},
      {"100 x 10, 20 KB base", {100, 10, 300}},
      {"1 x 100", {1, 100}},
      {"1 x 1,000", {1, 1000}},
      {"1,000 x 10", {1000, 10}}};
  BenchmarkReport report("Sets x variants");
  for (int round = 0; round < rounds; ++round) {
    BenchmarkCluster cluster;
    WarmUp(cluster);
    for (const auto& [name, shape] : shapes) {
      FleetBenchmark(cluster, report, name, shape).MeasureMutantd();
      if (shape.deployment_count() == 1000)
        FleetBenchmark(cluster, report, name + ", raw loop", shape)
            .MeasureRawRequests();
    }
  }
  for (const auto& [large, small] :
       {std::pair{"1,000 x 10", "100 x 10"}, {"1 x 1,000", "1 x 100"}}) {
    for (const char* column : {kCreateColumn, kChangeColumn}) {
      report.CheckAtMost(
          absl::StrCat(column, ": ", large, " relative to ", small),
          report.GetMedian(large, column) / report.GetMedian(small, column),
          12);
    }
  }
  report.CheckAtMost("peak MiB with 10,000 Deployments",
                     report.GetMedian("1,000 x 10", kMemoryColumn), 120);
  report.Print();
}

}  // namespace mutant::bench
