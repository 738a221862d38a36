// Sends random writes to mutantd's API and to the custom resource while
// injecting faults, and checks the converged state against a model.
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/proto_conversion.h"
#include "storage/store.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

enum WritePath { kApi, kKubectl };

// Maps a variant's label to the ID of its last write, which is stored in env
// variable V. Write IDs are unique. A Mutation stores the IDs of the writes
// that created it in "create-*" annotations.
using VariantWriteIds = std::map<std::string, std::string>;

VariantWriteIds GetVariantWriteIds(const Json& manifest) {
  VariantWriteIds variants;
  for (const Json& variant : GetListAt(manifest, {"spec", "variants"}))
    variants[GetStringAt(variant, {"label"})] =
        GetStringAt(variant, {"env", "V"});
  return variants;
}

std::set<std::string> GetCreateIds(const Json& manifest) {
  std::set<std::string> create_ids;
  for (const auto& [key, value] :
       GetStringMapAt(manifest, {"metadata", "annotations"})) {
    if (key.starts_with("create-")) create_ids.insert(value);
  }
  return create_ids;
}

// Computes the allowed converged states of one Mutation from its previous
// converged state (the baseline) and the writes since then.
class MutationModel {
 public:
  void SetBaseline(const Json& manifest) {
    baseline_ = manifest.is_null()
                    ? std::nullopt
                    : std::optional(GetVariantWriteIds(manifest));
    writes_by_path_ = {};
    acknowledged_ids_.clear();
  }

  void RecordCreate(WritePath write_path, const std::string& write_id) {
    RecordExistence(write_path, true);
    RecordAcknowledgement(write_path, write_id);
  }
  void RecordDelete(WritePath write_path, const Json& manifest) {
    RecordExistence(write_path, false);
    deleted_create_ids_.merge(GetCreateIds(manifest));
  }
  // An empty `write_id` records the removal of the variant.
  void RecordVariantWrite(WritePath write_path, const std::string& label,
                          const std::string& write_id) {
    writes_by_path_.at(write_path).last_write_ids[label] = write_id;
    if (!write_id.empty()) RecordAcknowledgement(write_path, write_id);
  }

  void ExpectAllowedState(const Json& manifest) const {
    for (const std::string& create_id : GetCreateIds(manifest))
      EXPECT_FALSE(deleted_create_ids_.contains(create_id))
          << create_id << " is the create ID of a deleted Mutation";
    const auto& [api, kubectl] = writes_by_path_;
    const std::optional<bool> existence_change =
        api.exists.has_value() ? api.exists : kubectl.exists;
    // If a create or delete races with writes on the other path, either order
    // is valid.
    if (existence_change.has_value() && api.HasWrites() && kubectl.HasWrites())
      return;
    ASSERT_EQ(!manifest.is_null(),
              existence_change.value_or(baseline_.has_value()));

    VariantWriteIds actual = GetVariantWriteIds(manifest);
    VariantWriteIds baseline_variants =
        existence_change.has_value() ? VariantWriteIds()
                                     : baseline_.value_or(VariantWriteIds());
    for (const std::string label : {"a", "b", "c"}) {
      std::set<std::string> allowed;
      for (const PathWrites& writes : writes_by_path_) {
        if (writes.last_write_ids.contains(label))
          allowed.insert(writes.last_write_ids.at(label));
      }
      if (allowed.empty()) allowed.insert(baseline_variants[label]);
      EXPECT_THAT(allowed, Contains(actual[label])) << "variant " << label;
    }
  }

  const std::vector<std::string>& acknowledged_ids() const {
    return acknowledged_ids_;
  }

 private:
  struct PathWrites {
    // True after a create, false after a delete, otherwise unset.
    std::optional<bool> exists;
    VariantWriteIds last_write_ids;

    bool HasWrites() const {
      return exists.has_value() || !last_write_ids.empty();
    }
  };

  void RecordExistence(WritePath write_path, bool exists) {
    writes_by_path_.at(write_path) = {exists, {}};
  }
  void RecordAcknowledgement(WritePath write_path,
                             const std::string& write_id) {
    if (write_path == kApi) acknowledged_ids_.push_back(write_id);
  }

  std::optional<VariantWriteIds> baseline_;
  std::array<PathWrites, 2> writes_by_path_;
  std::set<std::string> deleted_create_ids_;
  std::vector<std::string> acknowledged_ids_;
};

class ModelTest : public ClusterTest,
                  public ::testing::WithParamInterface<int> {
 protected:
  size_t PickRandomIndex(size_t choice_count) {
    return random_() % choice_count;
  }

  void InjectRandomFault() {
    switch (PickRandomIndex(6)) {
      case 0:
        daemon.Kill();
        daemon.Start();
        break;
      case 1:
        proxy.Partition();
        break;
      case 2:
        proxy.PauseWatches();
        break;
      case 3:
        proxy.ClearFaults();
        break;
      default:
        proxy.InjectFault(
            {.request_pattern = "^(POST|PUT|DELETE) /apis/(neiam|apps)",
             .count = 3,
             .drop_response = true});
    }
  }

  void PerformRandomWrite(const std::string& name, MutationModel& model,
                          WritePath write_path) {
    const std::string write_id = absl::StrCat("w", ++write_count_, "w");
    const std::string label(1, "abc"[PickRandomIndex(3)]);
    const size_t action = PickRandomIndex(8);
    // Every write has a precondition, so the model knows which version it
    // modified.
    const absl::StatusOr<v1::Resource> stored =
        MakeAdminClient().Get(ParseProto<v1::GetRequest>(absl::StrCat(
            "{kind: mut, namespace: ", ns, ", name: ", name, "}")));
    Json manifest =
        write_path == kKubectl ? GetLiveObject(kMutations, name) : Json();
    if (write_path == kApi && stored.ok())
      manifest = ValueOrThrow(ConvertMessageToJson(stored->manifest()));
    const std::string etag = stored.ok() ? stored->etag() : "";

    if (manifest.is_null()) {
      manifest = MakeMutationManifest(name);
      manifest["metadata"]["namespace"] = ns;
      manifest["metadata"]["annotations"]["create-" + write_id] = write_id;
      if (CreateMutation(write_path, manifest))
        model.RecordCreate(write_path, write_id);
    } else if (action == 0) {
      if (DeleteMutation(write_path, manifest, etag))
        model.RecordDelete(write_path, manifest);
    } else if (action > 2 || GetVariantWriteIds(manifest).contains(label)) {
      const std::string variant_write_id = action > 2 ? write_id : "";
      if (SetVariant(write_path, manifest, etag, label, variant_write_id))
        model.RecordVariantWrite(write_path, label, variant_write_id);
    }
  }

  // Returns true if the store, the custom resources and the Deployments match,
  // and every Mutation is Ready.
  bool IsConverged(const std::map<std::string, MutationModel>& models) {
    VariantWriteIds desired;
    for (const auto& [name, model] : models) {
      const Json stored = GetStoredManifest(name);
      const Json live = GetLiveObject(kMutations, name);
      if (GetValueAt(stored, {"spec"}) != GetValueAt(live, {"spec"}) ||
          GetCreateIds(stored) != GetCreateIds(live))
        return false;
      if (!stored.is_null() && !GetProgressSummary(name).starts_with("Ready"))
        return false;
      for (const auto& [label, value] : GetVariantWriteIds(stored))
        desired[absl::StrCat(name, "-", label)] = value;
    }
    VariantWriteIds observed;
    ValueOrThrow(
        control_plane.client().List({kDeployments, ns}, [&](Json deployment) {
          observed[GetStringAt(deployment, {"metadata", "name"})] = deployment
              ["/spec/template/spec/containers/0/env/0/value"_json_pointer];
        }));
    return observed == desired;
  }

  std::string ReadRevisionHistory(const std::string& name) {
    std::string bodies;
    ABSL_EXPECT_OK(ValueOrThrow(storage::Store::Open(daemon.data_directory()))
                       ->Read([&](const storage::Snapshot& snapshot) {
                         snapshot.ScanRevisions(
                             {"Mutation", ns, name}, 1'000'000,
                             [&](const storage::Revision& revision) {
                               bodies += revision.body;
                               return true;
                             });
                       }));
    return bodies;
  }

 private:
  // Returns status.ok(). Fails the test on any error that a concurrent write
  // cannot cause.
  static bool CheckWriteSucceeded(const absl::Status& status) {
    EXPECT_TRUE(status.ok() || absl::IsAborted(status) ||
                absl::IsAlreadyExists(status) || absl::IsNotFound(status))
        << status;
    return status.ok();
  }

  bool CreateMutation(WritePath write_path, const Json& manifest) {
    if (write_path == kKubectl)
      return CheckWriteSucceeded(
          control_plane.client()
              .Send(kube::MakeCreateRequest(kMutations, manifest))
              .status());
    v1::CreateMutationRequest request;
    ConvertJsonToMessage(manifest["metadata"], *request.mutable_mutation());
    ConvertJsonToMessage(manifest["spec"],
                         *request.mutable_mutation()->mutable_spec());
    return CheckWriteSucceeded(
        MakeAdminClient().CreateMutation(request).status());
  }

  bool DeleteMutation(WritePath write_path, const Json& manifest,
                      const std::string& etag) {
    if (write_path == kKubectl)
      return CheckWriteSucceeded(
          control_plane.client()
              .Send(kube::MakeDeleteRequest(kMutations,
                                            ParseObjectMetadata(manifest)))
              .status());
    v1::DeleteMutationRequest request;
    ConvertJsonToMessage(manifest["metadata"], request);
    request.set_etag(etag);
    return CheckWriteSucceeded(MakeAdminClient().DeleteMutation(request));
  }

  bool SetVariant(WritePath write_path, Json manifest, const std::string& etag,
                  const std::string& label, const std::string& write_id) {
    const Json variant = {
        {"label", label}, {"instances", 0}, {"env", {{"V", write_id}}}};
    if (write_path == kKubectl) {
      auto& variants = manifest["spec"]["variants"].get_ref<Json::array_t&>();
      std::erase_if(variants, [&](const Json& existing) {
        return existing["label"] == label;
      });
      if (!write_id.empty()) variants.push_back(variant);
      return CheckWriteSucceeded(
          control_plane.client()
              .Send(kube::MakeUpdateRequest(kMutations, manifest))
              .status());
    }
    const Json fields = {{"namespace", ns},
                         {"mutation", manifest["metadata"]["name"]},
                         {"etag", etag},
                         {"label", label},
                         {"variant", variant}};
    v1::PutVariantRequest put_request;
    v1::DeleteVariantRequest delete_request;
    ConvertJsonToMessage(
        fields, write_id.empty()
                    ? static_cast<google::protobuf::Message&>(delete_request)
                    : put_request);
    return CheckWriteSucceeded(
        write_id.empty()
            ? MakeAdminClient().DeleteVariant(delete_request).status()
            : MakeAdminClient().PutVariant(put_request).status());
  }

  std::mt19937 random_{static_cast<uint32_t>(GetParam())};
  int write_count_ = 0;
};

TEST_P(ModelTest, ConvergesWithRandomWritesAndFaults) {
  std::map<std::string, MutationModel> models = {
      {"m0", {}}, {"m1", {}}, {"m2", {}}, {"m3", {}}};
  for (int round = 0; round < 6 && !HasFailure(); ++round) {
    StartDaemonViaProxy();
    for (int step = 0; step < 40; ++step) {
      const size_t model_index = PickRandomIndex(models.size());
      auto& [name, model] =
          *std::next(models.begin(), static_cast<int>(model_index));
      // The first two Mutations use a single write path per round, so the model
      // allows exactly one final state for them.
      const auto write_path = static_cast<WritePath>(
          model_index < 2 ? (model_index + round) % 2 : PickRandomIndex(2));
      PickRandomIndex(5) == 0 ? InjectRandomFault()
                              : PerformRandomWrite(name, model, write_path);
      // A random delay varies how far sync progresses between steps.
      absl::SleepFor(absl::Milliseconds(
          PickRandomIndex(4) == 0 ? PickRandomIndex(120) : 0));
    }
    proxy.ClearFaults();
    ASSERT_WAIT_UNTIL(
        IsConverged(models) && (WaitForWritesToStop(), IsConverged(models)),
        Eq(true));

    std::map<std::string, Json> converged_manifests;
    for (const auto& [name, model] : models)
      converged_manifests[name] = GetStoredManifest(name);
    ASSERT_EQ(daemon.Stop(), 0);
    for (auto& [name, model] : models) {
      SCOPED_TRACE(absl::StrCat(name, " in round ", round));
      model.ExpectAllowedState(converged_manifests[name]);
      const std::string history = ReadRevisionHistory(name);
      for (const std::string& write_id : model.acknowledged_ids())
        EXPECT_THAT(history, HasSubstr(write_id));
      model.SetBaseline(converged_manifests[name]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, ::testing::Values(1, 2));

}  // namespace
}  // namespace mutant
