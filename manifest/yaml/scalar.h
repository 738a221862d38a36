#ifndef MANIFEST_YAML_SCALAR_H_
#define MANIFEST_YAML_SCALAR_H_

#include <string_view>

#include "manifest/json/json.h"

namespace mutant {

// Resolves an unquoted scalar by YAML 1.1 rules, like kubectl: `yes` and `off`
// are booleans, `0440` is octal, and `1_000` is 1000.
Json ResolvePlainScalar(std::string_view text);

}  // namespace mutant

#endif  // MANIFEST_YAML_SCALAR_H_
