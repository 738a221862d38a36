#ifndef SERVER_SERVICE_WATCH_LABEL_SELECTOR_H_
#define SERVER_SERVICE_WATCH_LABEL_SELECTOR_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"

namespace mutant::service {

// A Kubernetes label selector: a=b, a!=b, a in (b,c), a notin (b), a and !a,
// joined by commas. An empty selector matches all labels.
class LabelSelector {
 public:
  // INVALID_ARGUMENT on the field label_selector: `text` is malformed.
  static absl::StatusOr<LabelSelector> Parse(std::string_view text);

  bool empty() const { return requirements_.empty(); }
  bool Matches(const StringMap& labels) const;

 private:
  struct Requirement {
    std::string key;
    // If empty, the requirement tests only that `key` exists.
    std::set<std::string> values;
    bool negated = false;
  };

  std::vector<Requirement> requirements_;
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WATCH_LABEL_SELECTOR_H_
