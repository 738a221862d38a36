// The control plane that benchmarks run against, and its instrumentation.

#ifndef TESTS_BENCHMARKS_BENCHMARK_CLUSTER_H_
#define TESTS_BENCHMARKS_BENCHMARK_CLUSTER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "base/http/client.h"
#include "manifest/json/json.h"
#include "tests/harness/control_plane.h"
#include "tests/harness/daemon.h"

namespace mutant::bench {

inline constexpr char kImage[] = "example.com/shop/web:1.0.0";

struct FleetSize {
  int mutation_count;
  int variant_count;
  // Environment variables in the base. The base is about 1.8 KB with 10, and
  // about 20 KB with 300.
  int env_count = 10;

  int deployment_count() const { return mutation_count * variant_count; }
};

// Returns a Mutation whose base resembles a production Deployment.
Json MakeMutation(const std::string& ns, const std::string& name,
                  const FleetSize& shape, const std::string& image);

// Returns shape.mutation_count Mutations as a multi-document YAML stream.
std::string MakeMutationsYaml(const std::string& ns, const FleetSize& shape,
                              const std::string& image);

// Returns the Deployments that `mutantd render` produces from `manifests`.
Json::array_t RenderDeployments(const std::string& manifests);
std::string RenderDeploymentsYaml(const std::string& manifests);

class BenchmarkCluster {
 public:
  explicit BenchmarkCluster(ControlPlane::Options options = {
                                .run_controllers = false, .etcd_fsync = true});

  ControlPlane& control_plane() { return control_plane_; }
  std::string CreateNamespace();

  // Blocks until the daemon watches `ns` and holds its Lease.
  std::unique_ptr<Daemon> StartDaemon(const std::string& ns,
                                      const std::string& kubeconfig = "",
                                      std::vector<std::string> flags = {});
  static void WaitUntilCachesSynced(const Daemon& daemon);

  // Writes to `chart` a Helm chart that renders the Deployments of `shape`, and
  // returns the helm command that runs `arguments` on it.
  Command MakeHelmCommand(std::vector<std::string> arguments,
                          const TempDirectory& chart, const std::string& ns,
                          const FleetSize& shape,
                          const std::string& image) const;

  // Returns a raw HTTP request with the admin token, which minimizes client
  // overhead.
  http::Request MakeRequest(std::string method, const std::string& path,
                            std::string body = "") const;
  http::Response Send(http::Request request);
  void SendMany(size_t max_in_flight,
                absl::FunctionRef<std::optional<http::Request>()> next_request);

  // Returns the sum of the apiserver_request_total series whose labels match
  // the regular expression `label_pattern`.
  int64_t CountRequests(const std::string& label_pattern);
  // Counts writes to the resource types that mutantd writes, except Leases.
  int64_t CountWrites();
  // Waits until CountWrites is constant for longer than mutantd's status write
  // delay, and returns it.
  int64_t WaitForStableWriteCount();

 private:
  ControlPlane control_plane_;
  std::shared_ptr<const http::TransportConfig> transport_config_;
  http::Client http_client_;
  int namespace_count_ = 0;
};

// Watches a namespace's Deployments, independently of the tool under test, to
// detect the end of a measured operation.
class DeploymentWatcher {
 public:
  // Counts the watch events whose JSON text contains `event_substring`. Blocks
  // until the watch is established.
  DeploymentWatcher(const BenchmarkCluster& cluster, const std::string& ns,
                    std::string event_substring);
  ~DeploymentWatcher() { http_client_.Shutdown(); }

  // Blocks until `expected_count` events have matched. Aborts after 5 minutes.
  void WaitForEvents(int expected_count);

 private:
  void RunWatch(const BenchmarkCluster& cluster, const std::string& ns);

  const std::string event_substring_;
  http::Client http_client_;
  absl::Mutex mutex_;
  // -1 until the watch is established.
  int event_count_ ABSL_GUARDED_BY(mutex_) = -1;
  std::jthread thread_;
};

std::string GetDeploymentsPath(const std::string& ns);
std::string GetMutationsPath(const std::string& ns);

}  // namespace mutant::bench

#endif  // TESTS_BENCHMARKS_BENCHMARK_CLUSTER_H_
