#include "tests/harness/fault_proxy.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/testing/commands.h"
#include "re2/re2.h"

namespace mutant {
namespace {

sockaddr_in MakeLoopbackAddress(int port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

bool SendAll(int socket, std::string_view data) {
  return send(socket, data.data(), data.size(), MSG_NOSIGNAL) ==
         std::ssize(data);
}

bool ReceiveMore(int socket, std::string& data) {
  char buffer[16384];
  const ssize_t count = recv(socket, buffer, sizeof(buffer), 0);
  if (count > 0) data.append(buffer, count);
  return count > 0;
}

// Returns the status line and headers. Closing the connection ends the body.
std::string FormatResponseHead(int status, std::string_view headers = "") {
  return absl::StrCat(
      "HTTP/1.1 ", status,
      " -\r\nConnection: close\r\nContent-Type: application/json\r\n", headers,
      "\r\n");
}

// Makes close() send a TCP RST.
void EnableResetOnClose(int socket) {
  const linger zero_linger = {1, 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &zero_linger, sizeof(zero_linger));
}

// The result's `url` is only the request target from the request line.
std::optional<http::Request> ReadRequest(int socket) {
  std::string data;
  while (!absl::StrContains(data, "\r\n\r\n")) {
    if (!ReceiveMore(socket, data)) return std::nullopt;
  }
  http::Request request;
  const size_t head_end = data.find("\r\n\r\n");
  request.body = data.substr(head_end + 4);
  const std::vector<std::string> lines =
      absl::StrSplit(data.substr(0, head_end), "\r\n");
  std::tie(request.method, request.url) =
      std::pair<std::string, std::string>(absl::StrSplit(lines[0], ' '));
  size_t content_length = 0;
  for (std::string_view line : lines) {
    if (line.starts_with("Content-Type:")) request.headers.emplace_back(line);
    if (absl::ConsumePrefix(&line, "Content-Length:") &&
        !absl::SimpleAtoi(line, &content_length))
      return std::nullopt;
  }
  while (request.body.size() < content_length) {
    if (!ReceiveMore(socket, request.body)) return std::nullopt;
  }
  return request;
}

}  // namespace

FaultProxy::FaultProxy(const ControlPlane& control_plane)
    : control_plane_(control_plane),
      transport_(std::make_shared<http::TransportConfig>(
          control_plane.LoadAdminConfig().transport)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const int port = FindFreePort();
  const sockaddr_in address = MakeLoopbackAddress(port);
  PCHECK(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address),
              sizeof(address)) == 0);
  PCHECK(listen(listener_.get(), 1024) == 0);
  url_ = absl::StrCat("http://127.0.0.1:", port);
  kubeconfig_ = control_plane.WriteKubeconfig(
      absl::StrCat("proxy-", port), Json::object(), {{"server", url_}});
  accept_thread_ = std::jthread([this] { AcceptConnections(); });
}

// The accept thread then closes every connection and joins their threads.
FaultProxy::~FaultProxy() { shutdown(listener_.get(), SHUT_RDWR); }

void FaultProxy::AcceptConnections() {
  std::list<std::pair<std::jthread, std::atomic<bool>>> threads;
  while (true) {
    FileDescriptor client_socket(
        accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client_socket.valid()) break;
    threads.remove_if([](const auto& thread) { return thread.second.load(); });
    const absl::MutexLock lock(mutex_);
    if (partitioned_) continue;
    client_sockets_.insert(client_socket.get());
    auto& [thread, done] = threads.emplace_back();
    thread =
        std::jthread([this, &done, client_socket = std::move(client_socket)] {
          HandleConnection(client_socket.get());
          const absl::MutexLock lock(mutex_);
          client_sockets_.erase(client_socket.get());
          done = true;
        });
  }
  upstream_client_.Shutdown();
  ClearFaults();
  CloseConnections();
}

FaultProxy::Fault FaultProxy::ConsumeFault(const std::string& request) {
  const absl::MutexLock lock(mutex_);
  recorded_requests_.push_back({request, absl::Now()});
  const auto it = std::ranges::find_if(faults_, [&](const Fault& fault) {
    return fault.count > 0 && RE2::PartialMatch(request, fault.request_pattern);
  });
  if (it == faults_.end()) return {};
  --it->count;
  Fault fault = *it;
  const auto faults_cleared = [&, initial_clear_count = clear_count_]()
                                  ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                                    return clear_count_ > initial_clear_count;
                                  };
  if (fault.hang) mutex_.Await(absl::Condition(&faults_cleared));
  return fault;
}

void FaultProxy::HandleConnection(int client_socket) {
  std::optional<http::Request> request = ReadRequest(client_socket);
  if (!request.has_value()) return;
  const Fault fault =
      ConsumeFault(absl::StrCat(request->method, " ", request->url));
  if (fault.status != 0) {
    SendAll(client_socket,
            FormatResponseHead(fault.status, fault.headers) + fault.body);
  } else if (request->method == "CONNECT") {
    RunTunnel(client_socket, request->url);
  } else {
    ForwardRequest(client_socket, *std::move(request), fault.drop_response);
  }
}

void FaultProxy::ForwardRequest(int client_socket, http::Request request,
                                bool drop_response) {
  bool is_streaming = false;
  if (absl::StrContains(request.url, "watch=true")) {
    request.on_body_chunk = [&](std::string_view data) {
      {
        const absl::MutexLock lock(mutex_, absl::Condition(&watches_enabled_));
      }
      return (std::exchange(is_streaming, true) ||
              SendAll(client_socket, FormatResponseHead(200))) &&
             SendAll(client_socket, data);
    };
  }
  request.url = control_plane_.server() + request.url;
  request.transport = transport_;
  request.headers.push_back("Authorization: Bearer " +
                            control_plane_.admin_token());
  const absl::StatusOr<http::Response> response =
      upstream_client_.Send(std::move(request));
  if (!response.ok() || drop_response) {
    EnableResetOnClose(client_socket);
  } else if (!is_streaming) {
    std::string headers =
        absl::StrCat("Content-Length: ", response->body.size(), "\r\n");
    for (const auto& [name, value] : response->headers) {
      if (name == "warning" || name == "retry-after")
        absl::StrAppend(&headers, name, ": ", value, "\r\n");
    }
    SendAll(client_socket,
            FormatResponseHead(response->status, headers) + response->body);
  }
}

void FaultProxy::RunTunnel(int client_socket, const std::string& target) {
  int port = 0;
  if ("https://" + target != control_plane_.server() ||
      !RE2::PartialMatch(target, R"(:(\d+)$)", &port))
    return;
  const FileDescriptor server_socket(
      socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = MakeLoopbackAddress(port);
  if (connect(server_socket.get(), reinterpret_cast<const sockaddr*>(&address),
              sizeof(address)) != 0)
    return;
  SendAll(client_socket, "HTTP/1.1 200 -\r\n\r\n");
  const int initial_blackhole_count = blackhole_count_;
  std::array<pollfd, 2> poll_fds = {
      {{client_socket, POLLIN, 0}, {server_socket.get(), POLLIN, 0}}};
  while (poll(poll_fds.data(), poll_fds.size(), -1) > 0) {
    const size_t source_index = poll_fds[0].revents != 0 ? 0 : 1;
    std::string data;
    if (!ReceiveMore(poll_fds.at(source_index).fd, data)) return;
    if (initial_blackhole_count == blackhole_count_ &&
        !SendAll(poll_fds.at(1 - source_index).fd, data))
      return;
  }
}

void FaultProxy::InjectFault(Fault fault) {
  const absl::MutexLock lock(mutex_);
  faults_.push_back(std::move(fault));
}

void FaultProxy::Partition() {
  {
    const absl::MutexLock lock(mutex_);
    partitioned_ = true;
  }
  CloseConnections();
}

void FaultProxy::CloseConnections() {
  const absl::MutexLock lock(mutex_);
  for (const int client_socket : client_sockets_)
    shutdown(client_socket, SHUT_RDWR);
}

void FaultProxy::PauseWatches() {
  const absl::MutexLock lock(mutex_);
  watches_enabled_ = false;
}

void FaultProxy::BlackholeTunnels() { ++blackhole_count_; }

void FaultProxy::ClearFaults() {
  const absl::MutexLock lock(mutex_);
  faults_.clear();
  partitioned_ = false;
  watches_enabled_ = true;
  ++clear_count_;
}

std::vector<FaultProxy::RecordedRequest> FaultProxy::GetRequests(
    const std::string& pattern) const {
  const RE2 regex(pattern);
  const absl::MutexLock lock(mutex_);
  std::vector<RecordedRequest> matching;
  std::ranges::copy_if(recorded_requests_, std::back_inserter(matching),
                       [&](const RecordedRequest& recorded) {
                         return RE2::PartialMatch(recorded.request, regex);
                       });
  return matching;
}

int FaultProxy::CountWrites(const std::string& path_pattern) const {
  return static_cast<int>(std::ranges::count_if(
      GetRequests("^(POST|PUT|PATCH|DELETE) .*" + path_pattern),
      [](const RecordedRequest& recorded) {
        return !absl::StrContains(recorded.request, "/leases");
      }));
}

}  // namespace mutant
