#ifndef SERVER_PLANNER_KIND_H_
#define SERVER_PLANNER_KIND_H_

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kubernetes/api/object.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "server/planner/observed_state.h"
#include "server/planner/plan.h"

namespace mutant::planner {

// An entry of a CRD's additionalPrinterColumns.
struct PrinterColumn {
  std::string name;
  std::vector<std::string> path;
};

// Validates and plans the resources of one kind. Immutable and thread-safe.
class Kind {
 public:
  // The properties of a kind that kind-independent code depends on.
  struct Traits {
    std::vector<ApiType> child_types = {};
    // The spec's list field whose entries are preserved and merged by `label`,
    // if any.
    std::string_view variants_field = {};
    // The spec field whose past values have longer retention in the history.
    std::string_view base_field = {};
    // If not empty, the resource token is in the Secret <name><suffix>.
    std::string_view token_secret_suffix = {};
    // If not empty, a resource has key material in the Secret <name><suffix>.
    std::string_view keys_secret_suffix = {};
    // MakePlan reads state from the status, so status writes are not delayed.
    bool stores_state_in_status = false;
    // A published version of the CRD prunes spec fields without an error.
    bool crd_may_prune_spec = false;
    // The status fields that the schema requires, for use when planning fails.
    Json default_status = Json::object();
  };

  // Reads the names and printer columns from `crd`, which must outlive this
  // object.
  Kind(std::string_view crd, Traits traits);
  Kind(const Kind&) = delete;
  virtual ~Kind() = default;

  std::string_view crd() const { return crd_; }
  const ApiType& type() const { return type_; }
  std::string name() const { return std::string(type_.kind); }
  // In order: kind, plural, <plural>.<group>, short names.
  const std::vector<std::string>& names() const { return names_; }
  const Traits& traits() const { return traits_; }
  const std::vector<PrinterColumn>& columns() const { return columns_; }

  // Whether `kind_name` is one of names(), ignoring case, as in kubectl.
  bool MatchesName(std::string_view kind_name) const;
  std::string GetTokenSecretName(std::string_view resource_name) const;

  // Validates a spec received through the API. The error names the field.
  virtual absl::Status Validate(std::string_view name,
                                const Field& spec) const = 0;

  // Further checks for a resource that does not exist yet in `ns`. `spec` is
  // not
  // normalized, and may be invalid.
  virtual absl::Status ValidateForCreation(std::string_view /*ns*/,
                                           const Field& /*spec*/) const {
    return absl::OkStatus();
  }

  // Converts a valid spec to its stored form. It applies the CRD's defaults, so
  // that the spec round-trips through the API server unchanged.
  virtual void Normalize(Json& /*spec*/) const {}

  // A pure function. `parent` may contain anything that the CRD schema accepts,
  // even if Validate rejects it. On error, nothing is written or pruned.
  virtual absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                        const ObservedState& observed,
                                        absl::Time now) const = 0;

  // The labels of the listed and the generated variants, if the kind has
  // variants.
  virtual std::set<std::string> ListVariantLabels(const Json& /*spec*/) const {
    return {};
  }

  // The labels that all of the resource's pods share, if it has variants.
  virtual StringMap GetSharedPodLabels(const Json& /*spec*/) const {
    return {};
  }

 private:
  std::string_view crd_;
  Traits traits_;
  std::string api_version_;
  std::vector<std::string> names_;
  ApiType type_;
  std::vector<PrinterColumn> columns_;
};

// Returns INVALID_ARGUMENT if `name` is longer than `max_length`, which leaves
// room for the suffixes of child object names.
absl::Status CheckNameLength(std::string_view name, size_t max_length);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_KIND_H_
