#ifndef MANIFEST_YAML_WRITER_H_
#define MANIFEST_YAML_WRITER_H_

#include <string>

#include "manifest/json/json.h"

namespace mutant {

// Serializes `value` as one YAML document that round-trips through kubectl and
// ParseDocuments.
std::string PrintYaml(const Json& value);

}  // namespace mutant

#endif  // MANIFEST_YAML_WRITER_H_
