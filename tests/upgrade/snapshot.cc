#include "tests/upgrade/snapshot.h"

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/http/client.h"
#include "base/testing/commands.h"
#include "manifest/json/proto_conversion.h"

namespace mutant {
namespace {

constexpr ApiType kCustomResourceTypes[] = {
    {"neiam.org/v1", "Mutation", "mutations"},
    {"neiam.org/v1", "MutantDeployment", "mutantdeployments"},
    {"layshaft.quorate.dev/v1alpha1", "ControllerState", "controllerstates"},
    {"layshaft.quorate.dev/v1alpha1", "UnlockNode", "unlocknodes"},
    {"custom.k8s.io/v1", "KCD", "kcds"},
    {"seaweed.seaweedfs.com/v1", "Master", "masters"},
    {"coder.com/v1alpha1", "CoderControlPlane", "codercontrolplanes"}};

}  // namespace

std::vector<std::string> MakeSnapshotFlags(const std::string& kubeconfig) {
  const auto format_kind = [](std::string* out, const ApiType& type) {
    out->append(type.kind);
  };
  return {
      "--kubeconfig", kubeconfig,
      "--namespaces", kSnapshotNamespace,
      "--kinds",      absl::StrJoin(kCustomResourceTypes, ",", format_kind)};
}

void PushSnapshotImage(TestRegistry& registry) {
  registry.PushImage("api", "v1", {"v1", "prod"});
}

Json DumpClusterObjects(ControlPlane& control_plane) {
  Json objects = Json::array();
  const auto dump_objects = [&](const kube::ResourceSelector& selector,
                                const std::string& key_prefix) {
    ValueOrThrow(control_plane.client().List(selector, [&](Json object) {
      object["apiVersion"] = selector.type.api_version;
      object["kind"] = selector.type.kind;
      for (const char* field : {"resourceVersion", "managedFields"})
        object["metadata"].erase(field);
      if (selector.type == kCrds) object["metadata"].erase("annotations");
      const std::string key =
          absl::StrCat("/registry/", key_prefix, "/", selector.ns,
                       selector.ns.empty() ? "" : "/",
                       GetStringAt(object, {"metadata", "name"}));
      objects.push_back({{"key", key}, {"object", std::move(object)}});
    }));
  };
  const auto get_grouped_prefix = [](const ApiType& type) {
    return absl::StrCat(type.group(), "/", type.plural);
  };
  dump_objects({kCrds}, get_grouped_prefix(kCrds));
  dump_objects(
      {kNamespaces, "", "", absl::StrCat("metadata.name=", kSnapshotNamespace)},
      "namespaces");
  for (const ApiType& type : kCustomResourceTypes)
    dump_objects({type, kSnapshotNamespace}, get_grouped_prefix(type));
  for (const ApiType& type : {kConfigMaps, kControllerRevisions, kDeployments,
                              kPersistentVolumeClaims, kSecrets, kStatefulSets})
    dump_objects({type, kSnapshotNamespace}, std::string(type.plural));
  dump_objects({kServices, kSnapshotNamespace}, "services/specs");
  dump_objects(
      {kPods, kSnapshotNamespace, "app.kubernetes.io/name=seaweedfs-master"},
      "pods");
  return objects;
}

void RestoreClusterObjects(ControlPlane& control_plane, const Json& objects) {
  http::Client etcd_client;
  for (const Json& entry : objects) {
    const Json body = {
        {"key", absl::Base64Escape(GetStringAt(entry, {"key"}))},
        {"value", absl::Base64Escape(PrintJson(entry["object"]))}};
    const http::Response response = ValueOrThrow(etcd_client.Send(
        {.method = "POST",
         .url = absl::StrCat("http://", control_plane.etcd_address(),
                             "/v3/kv/put"),
         .body = PrintJson(body)}));
    if (response.status != 200)
      throw std::runtime_error("cannot write to etcd: " + response.body);
  }
  for (const ApiType& type : kCustomResourceTypes) {
    WaitUntil(type.kind, [&] {
      return control_plane.client().List({type}, [](const Json&) {}).ok() &&
             control_plane.client()
                 .Send({"GET", absl::StrCat("/apis/", type.api_version)})
                 .ok();
    });
  }
}

Json DumpStoredResources(const client::Client& client) {
  Json resources;
  for (const ApiType& type : kCustomResourceTypes) {
    v1::ListRequest list_request;
    list_request.set_kind(type.kind);
    for (const v1::Resource& resource :
         ValueOrThrow(client.List(list_request))) {
      Json manifest = ValueOrThrow(ConvertMessageToJson(resource.manifest()));
      Json& dump = resources[absl::StrCat(type.kind, "/", resource.name())] = {
          {"metadata", manifest["metadata"]},
          {"spec", manifest["spec"]},
          {"etag", resource.etag()}};
      v1::ListRevisionsRequest history_request;
      history_request.set_kind(type.kind);
      history_request.set_namespace_(resource.namespace_());
      history_request.set_name(resource.name());
      const v1::ListRevisionsResponse history =
          ValueOrThrow(client.ListRevisions(history_request));
      for (const v1::Revision& revision : history.revisions())
        dump["history"].push_back({{"revision", revision.revision()},
                                   {"time", revision.time().seconds()},
                                   {"author", revision.author()},
                                   {"action", revision.action()},
                                   {"summary", revision.summary()}});
    }
  }
  return resources;
}

v1::PutVariantRequest MakeReplicatedWrite() {
  v1::PutVariantRequest request;
  request.set_request_id("replicated-write");
  request.set_namespace_(kSnapshotNamespace);
  request.set_mutation("search");
  request.mutable_variant()->set_label("replicated");
  return request;
}

}  // namespace mutant
