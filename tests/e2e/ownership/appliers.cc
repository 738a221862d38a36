#include "tests/e2e/ownership/appliers.h"

#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/testing/commands.h"

namespace mutant {
namespace {

constexpr char kJson[] = "application/json";
constexpr char kMergePatch[] = "application/merge-patch+json";
constexpr char kApplyPatch[] = "application/apply-patch+yaml";
constexpr char kLastApplied[] =
    "kubectl.kubernetes.io/last-applied-configuration";

// Sets the variants of `manifest`, or deletes those of `previous_manifest`.
Json MakeVariantsPatch(const Json& previous_manifest, const Json& manifest) {
  const Json& variants = GetValueAt(manifest, {"spec", "variants"});
  if (variants.is_null() &&
      GetValueAt(previous_manifest, {"spec", "variants"}).is_null())
    return Json::object();
  return {{"spec", {{"variants", variants}}}};
}

}  // namespace

Json MutationWriter::Apply(const Applier& applier, const Json& live,
                           const Json& manifest,
                           const Json& previous_manifest) {
  const std::string& manager = applier.field_manager;
  switch (applier.method) {
    case Applier::kClientSideApply: {
      const Json last_applied = ParseJsonOrNull(
          GetStringAt(live, {"metadata", "annotations", kLastApplied}));
      Json patch = MakeVariantsPatch(last_applied, manifest);
      patch["metadata"]["annotations"][kLastApplied] = PrintJson(manifest);
      return Send(kMergePatch, manager, live, patch);
    }
    case Applier::kFluxApply: {
      const Json updated = TakeOverKubectlFields(manager, live);
      return updated.is_null() ? updated
                               : Send(kApplyPatch, manager, updated, manifest);
    }
    case Applier::kServerSideApply:
      return Send(kApplyPatch, manager, live, manifest);
    case Applier::kReplace:
      return Send(kJson, manager, live, manifest);
    case Applier::kHelm3Upgrade:
      return Send(kMergePatch, manager, live,
                  manifest == previous_manifest
                      ? Json::object()
                      : MakeVariantsPatch(previous_manifest, manifest));
  }
  std::unreachable();
}

Json MutationWriter::PatchVariants(const Json& live, const Json& variants) {
  return Send(kMergePatch, "kubectl-patch", live,
              {{"spec", {{"variants", variants}}}});
}

Json MutationWriter::TakeOverKubectlFields(const std::string& field_manager,
                                           const Json& live) {
  Json own_entry = {{"manager", field_manager},
                    {"operation", "Apply"},
                    {"apiVersion", live["apiVersion"]},
                    {"fieldsType", "FieldsV1"},
                    {"fieldsV1", Json::object()}};
  Json entries = Json::array();
  bool has_kubectl_entry = false;
  for (const Json& entry : GetListAt(live, {"metadata", "managedFields"})) {
    const bool is_kubectl =
        GetStringAt(entry, {"manager"}).starts_with("kubectl");
    has_kubectl_entry |= is_kubectl;
    if (is_kubectl || entry["manager"] == field_manager) {
      own_entry["fieldsV1"].update(entry["fieldsV1"], /*merge_objects=*/true);
    } else {
      entries.push_back(entry);
    }
  }
  if (!has_kubectl_entry) return live;
  entries.push_back(own_entry);
  return Send(kMergePatch, field_manager, live,
              {{"metadata",
                {{"managedFields", entries},
                 {"annotations", {{kLastApplied, nullptr}}}}}});
}

Json MutationWriter::Send(const std::string& content_type,
                          const std::string& field_manager, const Json& live,
                          Json body) {
  body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"];
  const http::Response response = ValueOrThrow(client_.Send(
      {.method = content_type == kJson ? "PUT" : "PATCH",
       .url = absl::StrCat(
           server_url_, "/apis/neiam.org/v1/namespaces/",
           GetStringAt(live, {"metadata", "namespace"}), "/mutations/",
           GetStringAt(live, {"metadata", "name"}), "?fieldManager=",
           field_manager, content_type == kApplyPatch ? "&force=true" : ""),
       .headers = {"Content-Type: " + content_type},
       .body = PrintJson(body)}));
  if (response.status == 409) return nullptr;
  if (response.status != 200) throw std::runtime_error(response.body);
  return ValueOrThrow(ParseJson(response.body));
}

}  // namespace mutant
