// Sends seeded random writes through the API, an editor and every applier, with
// downtime and store loss, and checks the variants against a model. `./dev
// soak` runs 10,000 steps.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <random>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/e2e/ownership/appliers.h"

namespace mutant {
namespace {

using LabelSet = std::set<std::string>;

LabelSet GetVariantLabels(const Json& manifest) {
  LabelSet labels;
  for (const Json& variant : GetListAt(manifest, {"spec", "variants"}))
    labels.insert(GetStringAt(variant, {"label"}));
  return labels;
}

Json MakeVariantList(const LabelSet& labels) {
  Json variants = Json::array();
  for (const std::string& label : labels)
    variants.push_back(
        {{"label", label}, {"instances", 0}, {"env", Json::object()}});
  return variants;
}

// An applier, with the manifest that it applied last.
struct ApplierModel {
  Applier applier;
  Json manifest = {};
  // The variants that it must remove by omitting them, and those that it may.
  // They differ after a write that left the list unchanged, of which the API
  // server can keep no trace.
  LabelSet listed = {};
  LabelSet possibly_listed = {};
};

// The variants that one Mutation must have, and those that it may have.
struct OwnershipModel {
  void AddVariant(const std::string& label) {
    required.insert(label);
    allowed.insert(label);
  }

  void RemoveVariant(const std::string& label) {
    required.erase(label);
    allowed.erase(label);
    for (ApplierModel& model : appliers) {
      model.listed.erase(label);
      model.possibly_listed.erase(label);
    }
  }

  void RecordApply(ApplierModel& model, const Json& manifest,
                   const Json& before, const Json& after) {
    const LabelSet labels = GetVariantLabels(manifest);
    const bool changed_list =
        before["spec"]["variants"] != after["spec"]["variants"];
    for (const std::string& label : LabelSet(model.possibly_listed)) {
      if (labels.contains(label)) continue;
      if (model.listed.erase(label) > 0 && changed_list) {
        RemoveVariant(label);
      } else if (!GetVariantLabels(after).contains(label)) {
        required.erase(label);
        for (ApplierModel& other : appliers) other.listed.erase(label);
      }
    }
    for (const std::string& label : GetVariantLabels(after)) {
      if (!labels.contains(label)) continue;
      AddVariant(label);
      model.possibly_listed.insert(label);
    }
    if (changed_list) model.listed = model.possibly_listed = labels;
    model.manifest = manifest;
  }

  std::string name;
  std::vector<ApplierModel> appliers;
  LabelSet required = {};
  LabelSet allowed = {};
  // The labels that were written since the last convergence. The order of two
  // writes of one label through the API and the cluster is undefined.
  LabelSet written_through_api = {};
  LabelSet written_through_cluster = {};
  std::vector<std::string> step_log = {};
};

// The parameter is whether mutantd runs with --ha.
class OwnershipModelTest : public ClusterTest,
                           public ::testing::WithParamInterface<bool> {
 protected:
  OwnershipModelTest()
      : ClusterTest(std::make_unique<ControlPlane>(
            ControlPlane::Options{.run_controllers = false})) {}

  void SetUp() override {
    std::vector<std::string> flags = {
        "--kubeconfig", control_plane.kubeconfig(), "--namespaces", ns};
    if (GetParam()) flags.emplace_back("--ha");
    daemon.Start(flags);
    const Applier kubectl = {"kubectl-client-side-apply",
                             Applier::kClientSideApply};
    const Applier kubectl_server_side = {"kubectl", Applier::kServerSideApply};
    const Applier replace = {"kubectl-replace", Applier::kReplace};
    const Applier helm3 = {"helm", Applier::kHelm3Upgrade};
    const Applier helm4 = {"helm", Applier::kServerSideApply};
    const Applier argo = {"argocd-controller", Applier::kClientSideApply};
    const Applier argo_server_side = {"argocd-controller",
                                      Applier::kServerSideApply};
    const Applier flux = {"kustomize-controller", Applier::kFluxApply};
    for (const std::vector<Applier>& appliers :
         std::vector<std::vector<Applier>>{{kubectl},
                                           {kubectl_server_side},
                                           {replace},
                                           {helm3},
                                           {helm4},
                                           {argo},
                                           {argo_server_side},
                                           {flux},
                                           {kubectl, helm4},
                                           {replace, argo},
                                           {helm4, flux},
                                           {kubectl_server_side, helm3}}) {
      OwnershipModel& model =
          models.emplace_back(absl::StrCat("m", models.size()));
      for (const Applier& applier : appliers)
        model.appliers.push_back({applier});
      ASSERT_THAT(ApplyManifest(MakeMutationManifest(model.name)),
                  ExitsWith(0, ""));
    }
  }

  size_t PickRandomIndex(size_t choice_count) {
    return random_() % choice_count;
  }

  // Returns false if the chosen step was not possible.
  bool TryRandomStep(OwnershipModel& model) {
    const size_t action = PickRandomIndex(5);
    if (action < 2) return TryApiWrite(model);
    return action == 2 ? TryEdit(model) : TryApply(model);
  }

  // Waits until mutantd has reconciled each Mutation, and checks its variants.
  void CheckModels() {
    for (OwnershipModel& model : models) {
      LabelSet actual;
      const auto is_converged = [&] {
        const Json live = GetLiveObject(kMutations, model.name);
        actual = GetVariantLabels(live);
        return GetIntAt(live, {"status", "observedGeneration"}) ==
                   GetIntAt(live, {"metadata", "generation"}) &&
               GetVariantLabels(GetStoredManifest(model.name)) == actual &&
               std::ranges::includes(actual, model.required) &&
               std::ranges::includes(model.allowed, actual);
      };
      ASSERT_WAIT_UNTIL(is_converged(), Eq(true))
          << model.name << " has " << absl::StrJoin(actual, ",")
          << ", requires " << absl::StrJoin(model.required, ",")
          << " and allows " << absl::StrJoin(model.allowed, ",") << ", after:\n"
          << absl::StrJoin(
                 model.step_log | std::views::drop(std::max<int64_t>(
                                      0, std::ssize(model.step_log) - 30)),
                 "\n");
      for (const std::string& label : LabelSet(model.allowed))
        actual.contains(label) ? model.AddVariant(label)
                               : model.RemoveVariant(label);
      model.written_through_api.clear();
      model.written_through_cluster.clear();
      model.step_log.emplace_back(
          absl::StrCat("converged on ", absl::StrJoin(actual, ",")));
    }
  }

  std::vector<OwnershipModel> models;

 private:
  std::string PickRandomLabel() { return {"abcdef"[PickRandomIndex(6)]}; }

  bool TryApiWrite(OwnershipModel& model) {
    const std::string label = PickRandomLabel();
    if (!daemon.running() || model.written_through_cluster.contains(label) ||
        !model.written_through_api.insert(label).second)
      return false;
    const std::string target =
        absl::StrCat("namespace: ", ns, ", mutation: ", model.name);
    if (model.required.contains(label)) {
      model.step_log.push_back("API removes " + label);
      ABSL_EXPECT_OK(
          MakeAdminClient().DeleteVariant(ParseProto<v1::DeleteVariantRequest>(
              absl::StrCat("{", target, ", label: ", label, "}"))));
      model.RemoveVariant(label);
    } else {
      model.step_log.push_back("API adds " + label);
      ABSL_EXPECT_OK(MakeAdminClient().PutVariant(
          ParseProto<v1::PutVariantRequest>(absl::StrCat(
              "{", target, ", variant: {instances: 0, label: ", label, "}}"))));
      model.AddVariant(label);
    }
    return true;
  }

  bool TryEdit(OwnershipModel& model) {
    const std::string label = PickRandomLabel();
    const Json live = GetLiveObject(kMutations, model.name);
    LabelSet labels = GetVariantLabels(live);
    const bool adds = labels.insert(label).second;
    if (!adds) labels.erase(label);
    if (model.written_through_api.contains(label) ||
        writer_.PatchVariants(live, MakeVariantList(labels)).is_null())
      return false;
    model.step_log.push_back((adds ? "patch adds " : "patch removes ") + label);
    model.written_through_cluster.insert(label);
    adds ? model.AddVariant(label) : model.RemoveVariant(label);
    return true;
  }

  bool TryApply(OwnershipModel& model) {
    ApplierModel& applier =
        model.appliers[PickRandomIndex(model.appliers.size())];
    // One apply in three repeats the previous list.
    LabelSet labels = GetVariantLabels(applier.manifest);
    if (PickRandomIndex(3) > 0) labels = {PickRandomLabel(), PickRandomLabel()};
    if (PickRandomIndex(6) == 0) labels.clear();
    LabelSet written = applier.possibly_listed;
    written.insert_range(labels);
    if (std::ranges::find_first_of(written, model.written_through_api) !=
        written.end())
      return false;

    Json manifest = MakeMutationManifest(model.name);
    manifest["spec"]["variants"] = MakeVariantList(labels);
    const bool omits_field = labels.empty() && PickRandomIndex(2) == 0;
    if (omits_field) manifest["spec"].erase("variants");
    const Json before = GetLiveObject(kMutations, model.name);
    const Json after =
        writer_.Apply(applier.applier, before, manifest, applier.manifest);
    if (after.is_null()) return false;
    model.step_log.push_back(
        absl::StrCat(applier.applier.field_manager, " applies ",
                     omits_field ? "no list" : absl::StrJoin(labels, ","),
                     " over ", absl::StrJoin(GetVariantLabels(before), ","),
                     " giving ", absl::StrJoin(GetVariantLabels(after), ",")));
    model.written_through_cluster.merge(written);
    model.RecordApply(applier, manifest, before, after);
    return true;
  }

  std::mt19937 random_{GetParam() ? 2U : 1U};
  MutationWriter writer_{proxy.url()};
};

TEST_P(OwnershipModelTest, LosesAndRestoresNoVariant) {
  const int total_step_count =
      GetEnvironmentVariable("MUTANTD_SOAK") == "full" ? 10'000 : 500;
  ASSERT_NO_FATAL_FAILURE(CheckModels());
  for (int step_count = 0; step_count < total_step_count;) {
    // In one round of four, mutantd is down. Half of those also lose the store.
    const size_t fault = PickRandomIndex(8);
    if (fault < 2) daemon.Kill();
    if (fault == 0) {
      std::filesystem::remove_all(daemon.data_directory());
      ValueOrThrow(control_plane.client().Send(kube::MakeDeleteRequest(
          kLeases, ParseObjectMetadata(GetLiveObject(kLeases, "mutantd")))));
    }
    for (OwnershipModel& model : models) {
      if (fault < 2)
        model.step_log.emplace_back(fault == 0 ? "store lost" : "killed");
      for (size_t i = PickRandomIndex(6); i > 0; --i)
        step_count += TryRandomStep(model) ? 1 : 0;
    }
    if (!daemon.running()) daemon.Start();
    ASSERT_NO_FATAL_FAILURE(CheckModels());
  }

  WaitForWritesToStop();
  ASSERT_NO_FATAL_FAILURE(CheckModels());
  LabelSet expected_deployments;
  for (const OwnershipModel& model : models) {
    for (const std::string& label : model.required)
      expected_deployments.insert(model.name + "-" + label);
  }
  ASSERT_WAIT_UNTIL(LabelSet(std::from_range, ListObjectNames(kDeployments)),
                    Eq(expected_deployments));
}

INSTANTIATE_TEST_SUITE_P(WriteModes, OwnershipModelTest, ::testing::Bool());

}  // namespace
}  // namespace mutant
