#include "server/service/ownership/variant_ownership.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/crypto.h"
#include "kubernetes/client/client.h"

namespace mutant::service {
namespace {

const std::string& GetLabel(const Json& variant) {
  return GetStringAt(variant, {"label"});
}

Json MakeOwnershipJson(const VariantOwnership& ownership) {
  return {{"appliers", ownership.labels_by_applier},
          {"owners", ownership.owner_names},
          {"lastApplied", ownership.last_applied_labels}};
}

// Handles a version whose list is unchanged. An applier that has become an
// owner either applied the same list, or took over the fields of another
// manager, as Flux does with kubectl's. In the second case, it has listed only
// what that manager had.
void AddNewOwners(const VariantListWriters& writers,
                  const std::set<std::string>& labels,
                  VariantOwnership& ownership) {
  const std::vector<std::string> names = ListOwnerNames(writers);
  std::optional<std::set<std::string>> inherited_labels;
  for (const std::string& name : ownership.owner_names) {
    if (std::ranges::contains(names, name)) continue;
    if (!inherited_labels.has_value()) inherited_labels.emplace();
    inherited_labels->insert_range(ownership.labels_by_applier[name]);
  }
  for (const FieldManager& owner : writers.owners) {
    if (owner.IsApplier() &&
        !std::ranges::contains(ownership.owner_names, owner.GetApplierName()))
      ownership.labels_by_applier[owner.GetApplierName()].insert_range(
          inherited_labels.value_or(labels));
  }
}

bool IsApplierWrite(const VariantListVersion& version,
                    const FieldManager& writer) {
  return writer.IsApplier() ||
         (!writer.name.empty() &&
          writer.name == version.writers.client_side_applier);
}

// Whether `writer` removes the variant `label` by omitting it.
bool MayRemoveVariant(const VariantListVersion& version,
                      const FieldManager& writer, const std::string& label,
                      VariantOwnership& ownership) {
  if (IsApplierWrite(version, writer))
    return ownership.labels_by_applier[writer.GetApplierName()].contains(label);
  return writer.name == kube::kFieldManager ||
         !version.may_follow_unknown_apply ||
         std::ranges::any_of(
             ownership.labels_by_applier,
             [&](const auto& entry) { return entry.second.contains(label); });
}

// Handles a version in which `writer` changed the list to `labels`, and omitted
// the entries `omitted`. Returns those of them that it may not remove.
Json::array_t ApplyWrite(const VariantListVersion& version,
                         const FieldManager& writer,
                         const std::set<std::string>& labels,
                         const Json::array_t& omitted,
                         VariantOwnership& ownership) {
  const std::string& author =
      writer.name == kube::kFieldManager ? version.api_author : writer.name;
  Json::array_t missing;
  for (const Json& variant : omitted) {
    const std::string& label = GetLabel(variant);
    if (!MayRemoveVariant(version, writer, label, ownership)) {
      missing.push_back(variant);
      ownership.last_applier = writer.name;
      continue;
    }
    if (!author.empty()) ownership.removal_authors[label] = author;
    for (auto& [name, listed_labels] : ownership.labels_by_applier)
      listed_labels.erase(label);
  }
  if (IsApplierWrite(version, writer))
    ownership.labels_by_applier[writer.GetApplierName()] = labels;
  for (const FieldManager& owner : version.writers.owners) {
    if (owner.is_server_side_apply)
      ownership.labels_by_applier[owner.GetApplierName()] = labels;
  }
  return missing;
}

}  // namespace

std::pair<Json::array_t, Json::array_t> VariantOwnership::SplitVariants()
    const {
  Json list = ParseJsonOrNull(variants);
  auto& listed = list.get_ref<Json::array_t&>();
  Json::array_t missing(listed.end() - static_cast<ptrdiff_t>(missing_count),
                        listed.end());
  listed.resize(listed.size() - missing_count);
  return {std::move(listed), std::move(missing)};
}

void VariantOwnership::AddVersion(const VariantListVersion& version) {
  auto [previous_variants, missing] = SplitVariants();
  const std::set<std::string> labels = CollectLabels(version.variants);
  if (version.has_runtime_variants) labels_by_applier.clear();
  if (version.variants == previous_variants) {
    AddNewOwners(version.writers, labels, *this);
  } else {
    FieldManager writer =
        version.writers.FindLastWriter(version.variants.empty());
    // Only the sole owner of the list can delete it by omitting the field.
    if (writer.is_server_side_apply && version.writers.owners.empty() &&
        owner_names.size() == 1)
      writer.name = owner_names.front();
    // mutantd's writes include the missing variants, unless they remove them,
    // and
    // so do the manifests of the appliers that listed them.
    if (writer.name == kube::kFieldManager || IsApplierWrite(version, writer))
      previous_variants.append_range(std::exchange(missing, {}));
    std::erase_if(previous_variants, [&](const Json& variant) {
      return labels.contains(GetLabel(variant)) || GetLabel(variant).empty();
    });
    missing.insert_range(missing.begin(), ApplyWrite(version, writer, labels,
                                                     previous_variants, *this));
  }
  std::erase_if(missing, [&](const Json& variant) {
    return version.effective_labels.contains(GetLabel(variant)) ||
           labels.contains(GetLabel(variant));
  });
  // A client-side apply of an equal list changes only the annotation.
  if (version.last_applied_labels != last_applied_labels &&
      !version.writers.client_side_applier.empty())
    labels_by_applier[version.writers.client_side_applier] =
        version.last_applied_labels;
  if (version.has_runtime_variants) labels_by_applier.clear();
  std::erase_if(labels_by_applier,
                [](const auto& entry) { return entry.second.empty(); });
  std::erase_if(removal_authors, [&](const auto& entry) {
    return labels.contains(entry.first);
  });

  resource_version = version.resource_version;
  generation = version.generation;
  pushed_time = std::max(pushed_time, version.pushed_time);
  last_applied_labels = version.last_applied_labels;
  owner_names = ListOwnerNames(version.writers);
  missing_count = missing.size();
  missing.insert_range(missing.begin(), version.variants);
  variants = PrintJson(missing);
}

std::string VariantOwnership::Serialize() const {
  Json json = MakeOwnershipJson(*this);
  json.update({{"resourceVersion", resource_version},
               {"generation", generation},
               {"pushedMicros", absl::ToUnixMicros(pushed_time)},
               {"variants", ParseJsonOrNull(variants)}});
  return PrintJson(json);
}

std::string VariantOwnership::ComputeDigest() const {
  return ComputeShortDigest({variants, PrintJson(MakeOwnershipJson(*this))});
}

VariantOwnership VariantOwnership::Parse(std::string_view text) {
  const Json json = ParseJsonOrNull(text);
  VariantOwnership ownership;
  ownership.resource_version = GetIntAt(json, {"resourceVersion"});
  ownership.generation = GetIntAt(json, {"generation"});
  ownership.pushed_time =
      absl::FromUnixMicros(GetIntAt(json, {"pushedMicros"}));
  ownership.variants = PrintJson(GetListAt(json, {"variants"}));
  for (const auto& item : GetValueAt(json, {"appliers"}).items())
    ownership.labels_by_applier[item.key()].insert_range(
        GetStringListAt(item.value(), {}));
  ownership.owner_names = GetStringListAt(json, {"owners"});
  ownership.last_applied_labels.insert_range(
      GetStringListAt(json, {"lastApplied"}));
  return ownership;
}

std::set<std::string> CollectLabels(const Json::array_t& variants) {
  return variants | std::views::transform(GetLabel) |
         std::ranges::to<std::set>();
}

std::vector<std::string> ListOwnerNames(const VariantListWriters& writers) {
  std::vector<std::string> names;
  for (const FieldManager& owner : writers.owners) {
    if (owner.name != kube::kFieldManager)
      names.push_back(owner.GetApplierName());
  }
  return names;
}

}  // namespace mutant::service
