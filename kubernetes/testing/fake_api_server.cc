#include "kubernetes/testing/fake_api_server.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "base/testing/fake_transport.h"
#include "kubernetes/client/client.h"
#include "kubernetes/patch/patch.h"
#include "manifest/field.h"
#include "re2/re2.h"

namespace mutant::kube {
namespace {

http::Response MakeResponse(const Json& body, int http_status = 200) {
  return {.status = http_status, .headers = {}, .body = PrintJson(body)};
}

// Supports the requirements `key` and `key=value`.
bool MatchesSelector(const std::string& selector, const StringMap& values) {
  const std::vector<std::string_view> requirements =
      absl::StrSplit(selector, ',', absl::SkipEmpty());
  return std::ranges::all_of(requirements, [&](std::string_view requirement) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(requirement, '=');
    const auto value = values.find(parts.first);
    return value != values.end() &&
           (!requirement.contains('=') || value->second == parts.second);
  });
}

bool SatisfiesPreconditions(const Json& live, const Json& preconditions) {
  return std::ranges::all_of(
      std::array{"uid", "resourceVersion"}, [&](const char* field) {
        return !preconditions.contains(field) ||
               preconditions[field] == live["metadata"][field];
      });
}

Json EncodeStringData(Json object) {
  for (const auto& [key, value] : GetStringMapAt(object, {"stringData"}))
    object["data"][key] = absl::Base64Escape(value);
  object.erase("stringData");
  return object;
}

Json ApplyPatch(Json live, const Json& patch) {
  if (GetStringAt(live, {"kind"}) == kDeployments.kind)
    return PatchDeployment(std::move(live), Field(patch)).value();
  live.merge_patch(patch);
  return live;
}

// Returns `desired` with the fields of `live` that the server controls.
Json ComputeUpdate(const Json& live, Json desired) {
  SetOrErase(desired, "status", GetValueAt(live, {"status"}));
  const auto has_changed = [&](JsonPath path) {
    return GetValueAt(live, path) != GetValueAt(desired, path);
  };
  const bool is_new_generation =
      has_changed({"spec"}) ||
      (GetStringAt(live, {"kind"}) == kDeployments.kind &&
       has_changed({"metadata", "annotations"}));
  for (const char* field : {"uid", "resourceVersion"})
    desired["metadata"][field] = live["metadata"][field];
  desired["metadata"]["generation"] =
      GetIntAt(live, {"metadata", "generation"}) + (is_new_generation ? 1 : 0);
  return EncodeStringData(std::move(desired));
}

}  // namespace

http::Response MakeErrorResponse(int http_status, std::string_view reason) {
  return MakeResponse({{"reason", reason}, {"message", reason}}, http_status);
}

struct FakeApiServer::Route {
  std::string api_path;
  std::string ns;
  std::string plural;
  std::string name;
  std::string status_suffix;
  std::string query;

  static Route Parse(const std::string& path) {
    static const LazyRE2 kPattern = {
        R"((/api/v1|/apis/[^/]+/[^/?]+)(?:/namespaces/([^/?]+))?)"
        R"((?:/([^/?]+))?(?:/([^/?]+))?(/status)?(?:\?(.*))?)"};
    Route route;
    CHECK(RE2::FullMatch(path, *kPattern, &route.api_path, &route.ns,
                         &route.plural, &route.name, &route.status_suffix,
                         &route.query))
        << path;
    return route;
  }

  std::string GetCollection() const {
    return absl::StrCat(api_path, "/", plural);
  }

  std::string GetParameter(std::string_view key) const {
    std::string value;
    RE2::PartialMatch(query, absl::StrCat("(?:^|&)", key, "=([^&]*)"), &value);
    return absl::StrReplaceAll(value,
                               {{"%2F", "/"}, {"%3D", "="}, {"%2C", ","}});
  }

  bool Matches(const std::string& collection, const Json& object) const {
    return collection == GetCollection() &&
           (ns.empty() ||
            GetStringAt(object, {"metadata", "namespace"}) == ns) &&
           MatchesSelector(GetParameter("labelSelector"),
                           GetStringMapAt(object, {"metadata", "labels"})) &&
           MatchesSelector(
               GetParameter("fieldSelector"),
               {{"metadata.name", GetStringAt(object, {"metadata", "name"})},
                {"type", GetStringAt(object, {"type"})}});
  }
};

std::unique_ptr<http::Transport> FakeApiServer::Connect() {
  return std::make_unique<http::FakeTransport>(
      std::bind_front(&FakeApiServer::HandleRequest, this));
}

void FakeApiServer::Intercept(const std::string& pattern,
                              Interceptor interceptor) {
  const absl::MutexLock lock(mutex_);
  interceptors_[pattern] = std::move(interceptor);
}

Json FakeApiServer::GetObject(const ApiType& type, std::string_view ns,
                              std::string_view name) {
  const http::Response response = Execute(
      "GET", Route::Parse(MakeGetRequest(type, ns, name).path), nullptr);
  return response.status == 404 ? Json() : ParseJsonOrNull(response.body);
}

void FakeApiServer::PutObject(const ApiType& type, const Json& object) {
  Route route = Route::Parse(MakeUpdateRequest(type, object).path);
  const bool exists = Execute("GET", route, nullptr).status != 404;
  const http::Response response =
      Execute(exists ? "PUT" : "POST", route, object);
  if (response.status != 200) throw std::runtime_error(response.body);
  if (!object.contains("status")) return;
  route.status_suffix = "/status";
  Execute("PUT", route, {{"status", object["status"]}});
}

void FakeApiServer::DeleteObject(const ApiType& type, std::string_view ns,
                                 std::string_view name) {
  Execute("DELETE", Route::Parse(MakeGetRequest(type, ns, name).path), nullptr);
}

std::vector<std::string> FakeApiServer::TakeWrites() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(writes_, {});
}

void FakeApiServer::SetWatchesPaused(bool paused) {
  const absl::MutexLock lock(mutex_);
  watches_paused_ = paused;
}

void FakeApiServer::WaitForWatches() {
  const auto is_delivered = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return watches_paused_ ||
           std::ranges::count(watch_positions_, events_.size()) ==
               std::ssize(watch_positions_);
  };
  const absl::MutexLock lock(mutex_, absl::Condition(&is_delivered));
}

size_t FakeApiServer::CountOpenWatches() {
  const absl::MutexLock lock(mutex_);
  return watch_positions_.size();
}

absl::StatusOr<http::Response> FakeApiServer::HandleRequest(
    const http::Request& request, const std::stop_token& stop_token) {
  const std::string path(absl::StripPrefix(request.url, kUrl));
  Route route = Route::Parse(path);
  if (request.on_body_chunk) return RunWatch(route, request, stop_token);
  const Json body = ParseJsonOrNull(request.body);
  if (request.method == "POST")
    route.name = GetStringAt(body, {"metadata", "name"});
  Interceptor interceptor;
  {
    const absl::MutexLock lock(mutex_);
    if (request.method != "GET" && route.plural != kLeases.plural &&
        route.plural != kEvents.plural)
      writes_.push_back(absl::StrCat(request.method, " ", route.plural, "/",
                                     route.name, route.status_suffix));
    for (const auto& [pattern, candidate] : interceptors_) {
      if (RE2::PartialMatch(absl::StrCat(request.method, " ", path), pattern))
        interceptor = candidate;
    }
  }
  const auto forward = [&] { return Execute(request.method, route, body); };
  return interceptor ? interceptor(request, forward) : forward();
}

http::Response FakeApiServer::Execute(const std::string& method,
                                      const Route& route, const Json& body) {
  const absl::MutexLock lock(mutex_);
  if (route.plural.empty()) return MakeResponse(ListStatusSubresources());
  if (method == "GET" && route.name.empty())
    return MakeResponse(ListObjects(route));

  const std::tuple key = {route.GetCollection(), route.ns,
                          route.name.empty()
                              ? absl::StrCat("generated-", events_.size())
                              : route.name};
  const auto existing = objects_.find(key);
  if (method == "POST") {
    if (existing != objects_.end())
      return MakeErrorResponse(409, "AlreadyExists");
    Json object = body;
    object["metadata"].update({{"name", std::get<2>(key)},
                               {"uid", absl::StrCat("uid-", events_.size())},
                               {"generation", 1}});
    return MakeResponse(
        objects_[key] =
            RecordEvent("ADDED", route, EncodeStringData(std::move(object))));
  }
  if (existing == objects_.end()) return MakeErrorResponse(404, "NotFound");
  Json& live = existing->second;
  if (method == "GET") return MakeResponse(live);
  if (!SatisfiesPreconditions(
          live, GetValueAt(
                    body, {method == "DELETE" ? "preconditions" : "metadata"})))
    return MakeErrorResponse(409, "Conflict");
  if (method == "DELETE")
    return MakeResponse(
        RecordEvent("DELETED", route, objects_.extract(existing).mapped()));

  Json updated = live;
  if (route.status_suffix.empty()) {
    updated =
        ComputeUpdate(live, method == "PATCH" ? ApplyPatch(live, body) : body);
  } else {
    updated["status"] = GetValueAt(body, {"status"});
  }
  if (updated != live)
    live = RecordEvent("MODIFIED", route, std::move(updated));
  return MakeResponse(live);
}

http::Response FakeApiServer::RunWatch(const Route& route,
                                       const http::Request& request,
                                       const std::stop_token& stop_token) {
  // Unlocking makes the mutex evaluate `can_proceed` again.
  const std::stop_callback wake_on_stop(
      stop_token, [this] { const absl::MutexLock lock(mutex_); });
  request.on_body_chunk("");
  const absl::MutexLock lock(mutex_);
  const auto position = watch_positions_.emplace(
      watch_positions_.end(),
      std::stoul(route.GetParameter("resourceVersion")));
  const auto can_proceed = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stop_token.stop_requested() ||
           (!watches_paused_ && *position < events_.size());
  };
  while (true) {
    mutex_.Await(absl::Condition(&can_proceed));
    if (stop_token.stop_requested()) break;
    // The informer's callbacks send no request, so they can run under the lock.
    const WatchEvent& event = events_[(*position)++];
    if (route.Matches(event.collection, event.object))
      request.on_body_chunk(
          PrintJson({{"type", event.type}, {"object", event.object}}) + "\n");
  }
  watch_positions_.erase(position);
  return MakeResponse(nullptr);
}

Json FakeApiServer::ListObjects(const Route& route) const {
  Json list = {
      {"metadata", {{"resourceVersion", absl::StrCat(events_.size())}}},
      {"items", Json::array()}};
  for (const auto& [key, object] : objects_) {
    if (route.Matches(std::get<0>(key), object))
      list["items"].push_back(object);
  }
  return list;
}

Json FakeApiServer::ListStatusSubresources() const {
  Json discovery;
  for (const auto& [key, object] : objects_) {
    if (GetStringAt(object, {"kind"}) == kCrds.kind)
      discovery["resources"].push_back(
          {{"name",
            GetStringAt(object, {"spec", "names", "plural"}) + "/status"}});
  }
  return discovery;
}

Json FakeApiServer::RecordEvent(std::string type, const Route& route,
                                Json object) {
  object["metadata"]["resourceVersion"] = absl::StrCat(events_.size() + 1);
  events_.push_back({std::move(type), route.GetCollection(), object});
  return object;
}

}  // namespace mutant::kube
