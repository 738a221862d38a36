#ifndef TESTS_HARNESS_FAULT_PROXY_H_
#define TESTS_HARNESS_FAULT_PROXY_H_

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/http/client.h"
#include "tests/harness/control_plane.h"

namespace mutant {

// A proxy for a real API server that records requests and injects faults.
// Thread-safe.
//
// Plain HTTP requests are forwarded with the admin token. CONNECT opens a
// tunnel to that API server only, so that real TLS and HTTP/2 connections can
// be closed or blackholed.
class FaultProxy {
 public:
  struct Fault {
    // A regular expression, partially matched against "METHOD /path?query".
    std::string request_pattern;
    // The number of matching requests that the fault applies to.
    int count = 1;
    // If nonzero, the HTTP status to return instead of forwarding the request.
    int status = 0;
    std::string headers = {};
    std::string body = {};
    // The request is forwarded, and then the connection is reset.
    bool drop_response = false;
    // The request blocks until ClearFaults, and is then forwarded.
    bool hang = false;
  };

  struct RecordedRequest {
    std::string request;
    absl::Time time;
  };

  explicit FaultProxy(const ControlPlane& control_plane);
  ~FaultProxy();

  const std::string& url() const { return url_; }
  // The path of a kubeconfig whose server is this proxy.
  const std::string& kubeconfig() const { return kubeconfig_; }

  void InjectFault(Fault fault);
  // Closes all open connections, and every new one until ClearFaults.
  void Partition();
  // Closes all open connections.
  void CloseConnections();
  // Delays watch events until ClearFaults.
  void PauseWatches();
  // Makes the currently open tunnels discard all data, permanently, without
  // closing them.
  void BlackholeTunnels();
  // Removes injected faults, ends a partition and resumes watches.
  void ClearFaults();

  // Returns the recorded requests that match the regular expression `pattern`.
  std::vector<RecordedRequest> GetRequests(const std::string& pattern) const;
  // Counts the recorded writes that match `path_pattern`, excluding Leases.
  int CountWrites(const std::string& path_pattern = "") const;

 private:
  void AcceptConnections();
  void HandleConnection(int client_socket);
  void ForwardRequest(int client_socket, http::Request request,
                      bool drop_response);
  void RunTunnel(int client_socket, const std::string& target);
  Fault ConsumeFault(const std::string& request);

  const ControlPlane& control_plane_;
  const std::shared_ptr<const http::TransportConfig> transport_;
  http::Client upstream_client_;
  FileDescriptor listener_;
  std::string url_;
  std::string kubeconfig_;

  mutable absl::Mutex mutex_;
  std::vector<Fault> faults_ ABSL_GUARDED_BY(mutex_);
  std::vector<RecordedRequest> recorded_requests_ ABSL_GUARDED_BY(mutex_);
  std::set<int> client_sockets_ ABSL_GUARDED_BY(mutex_);
  bool partitioned_ ABSL_GUARDED_BY(mutex_) = false;
  bool watches_enabled_ ABSL_GUARDED_BY(mutex_) = true;
  int clear_count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<int> blackhole_count_ = 0;

  std::jthread accept_thread_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_FAULT_PROXY_H_
