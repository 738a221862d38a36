#include "tests/fuzz/targets.h"

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "base/testing/commands.h"
#include "base/testing/temp_directory.h"
#include "kubernetes/client/config.h"
#include "kubernetes/client/watch_decoder.h"
#include "kubernetes/patch/patch.h"
#include "manifest/field.h"
#include "manifest/image.h"
#include "manifest/json/difference.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "manifest/yaml/writer.h"
#include "server/kinds/kind_registry.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/sync_state/three_way_merge.h"
#include "server/service/watch/label_selector.h"
#include "server/service/watch/resource_query.h"
#include "server/service/write/local_write_backend.h"

namespace mutant {
namespace {

std::vector<Document> ParseDocumentsOrEmpty(const std::string& text) {
  return ParseDocuments(text, "input").value_or(std::vector<Document>());
}

const TempDirectory& GetTempDirectory() {
  static const TempDirectory kDirectory;
  return kDirectory;
}

// Every parsed document must round-trip through PrintYaml.
void FuzzYaml(const std::string& text) {
  for (const Document& document : ParseDocumentsOrEmpty(text)) {
    const Json value = ParseJsonOrNull(PrintJson(document.value));
    CHECK(value.is_object());
    const std::vector<Document> reparsed =
        ValueOrThrow(ParseDocuments(PrintYaml(value), "printed"));
    CHECK(reparsed.size() == 1 && reparsed[0].value == value)
        << PrintYaml(value);
  }
}

// Planning must accept arbitrary input, because a custom resource can bypass
// admission.
void FuzzManifest(const std::string& text) {
  for (const Document& document : ParseDocumentsOrEmpty(text)) {
    planner::AdmitManifest(document.value, "").IgnoreError();
    const planner::ParentResource parent = {
        "ns", "name", GetValueAt(document.value, {"spec"}), "uid",
        GetValueAt(document.value, {"status"})};
    for (const planner::Kind* kind : planner::GetAllKinds()) {
      const planner::Plan plan = kind->MakePlan(parent, {}, absl::UnixEpoch())
                                     .value_or(planner::Plan());
      for (const planner::Child& child : plan.children) {
        if (child.management_policy != planner::Child::kRetain)
          CHECK(planner::ProjectChild(child.id.type, child.render()).name ==
                child.id.name);
      }
    }
  }
}

// The parsed events must not depend on how the stream is split into chunks.
void FuzzWatch(const std::string& text) {
  const auto parse_events = [&](size_t chunk_size) {
    std::vector<Json> objects;
    kube::WatchDecoder stream;
    const auto on_event = [&](std::string_view, const Json& object) {
      planner::ProjectChild(kDeployments, objects.emplace_back(object));
    };
    for (size_t offset = 0;
         offset < text.size() &&
         stream.DecodeChunk(text.substr(offset, chunk_size), on_event);)
      offset += chunk_size;
    return objects;
  };
  CHECK(parse_events(7) == parse_events(text.size()));
}

void FuzzKubeconfig(const std::string& text) {
  // Skip inputs that could make LoadConfig read an arbitrary file.
  if (absl::StrContains(text, "certificate-authority:") ||
      absl::StrContains(text, "\\"))
    return;
  std::ofstream(GetTempDirectory() / "kubeconfig", std::ios::binary) << text;
  kube::LoadConfig({.kubeconfig_flag = GetTempDirectory() / "kubeconfig"})
      .IgnoreError();
}

// Patches the first document with the second, then runs a three-way merge of
// both documents and the result.
void FuzzPatch(const std::string& text) {
  const std::vector<Document> documents = ParseDocumentsOrEmpty(text);
  if (documents.size() < 2) return;
  const Json& base = documents[0].value;
  const absl::StatusOr<Json> patched =
      PatchDeployment(base, Field(documents[1].value));
  if (!patched.ok()) return;
  CHECK(ComputeFieldChanges(*patched, *patched).empty());
  ComputeFieldChanges(base, *patched);
  const auto make_body = [](const Json& spec) { return Json{{"spec", spec}}; };
  service::MergeBodies(*planner::GetAllKinds()[0], make_body(base),
                       make_body(*patched), make_body(documents[1].value));
}

void FuzzPageToken(const std::string& text) {
  static const std::unique_ptr<storage::Store> kStore =
      ValueOrThrow(storage::Store::Open(GetTempDirectory() / "store"));
  service::LocalWriteBackend write_backend;
  const service::ServiceContext context = {
      *kStore, write_backend, {planner::GetAllKinds()}};
  CHECK_EQ(
      service::ListResources(context, {{"Mutation", "", ""}}, 1, text).ok(),
      text.empty());
  service::WatchResources(
      context, {}, text, {},
      [](const service::WatchEvent&) { return absl::CancelledError(); })
      .IgnoreError();
}

void FuzzImage(const std::string& text) {
  if (const absl::StatusOr<ImageReference> image = ImageReference::Parse(text);
      image.ok() && text.size() < 900)
    CHECK_EQ(ValueOrThrow(ImageReference::Parse(image->GetRepository()))
                 .GetRepository(),
             image->GetRepository());
}

void FuzzSelector(const std::string& text) {
  if (const absl::StatusOr<service::LabelSelector> selector =
          service::LabelSelector::Parse(text);
      selector.ok())
    selector->Matches({{"a", "b"}});
}

}  // namespace

}  // namespace mutant

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static constexpr std::pair<uint8_t, void (*)(const std::string&)> kTargets[] =
      {{'y', mutant::FuzzYaml},      {'m', mutant::FuzzManifest},
       {'w', mutant::FuzzWatch},     {'k', mutant::FuzzKubeconfig},
       {'s', mutant::FuzzSelector},  {'p', mutant::FuzzPatch},
       {'t', mutant::FuzzPageToken}, {'i', mutant::FuzzImage}};
  for (const auto& [selector_byte, target] : kTargets) {
    if (size > 0 && data[0] == selector_byte) {
      target(std::string(data + 1, data + size));
      return 0;
    }
  }
  return -1;
}
