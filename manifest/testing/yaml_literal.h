#ifndef MANIFEST_TESTING_YAML_LITERAL_H_
#define MANIFEST_TESTING_YAML_LITERAL_H_

#include <string>

#include "base/testing/commands.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"

namespace mutant {

// Parses one YAML value. Throws on a syntax error.
inline Json ParseYamlValue(const std::string& text) {
  return ValueOrThrow(ParseDocuments("v: " + text, "test"))[0].value["v"];
}

}  // namespace mutant

#endif  // MANIFEST_TESTING_YAML_LITERAL_H_
