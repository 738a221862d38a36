// Parses YAML and JSON like kubectl, and records each field's line number.

#ifndef MANIFEST_YAML_READER_H_
#define MANIFEST_YAML_READER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"

namespace mutant {

struct YamlNode;

struct Document {
  Json value;
  std::string file;
  std::shared_ptr<const YamlNode> source;

  // Prefixes `error` with "FILE:LINE: ". LINE is that of the error's field or,
  // if the document lacks that field, of its nearest ancestor.
  absl::Status PrependSourceLocation(const absl::Status& error) const;
};

// Parses the documents in `text`. `file` is the name used in error messages.
// Skips empty documents and expands a List into its items. INVALID_ARGUMENT:
// a syntax error, or a document is not a map or violates manifest/limits.h.
absl::StatusOr<std::vector<Document>> ParseDocuments(const std::string& text,
                                                     const std::string& file);

// Returns the first document of a non-resource file, such as a kubeconfig, or
// null if the file has no documents.
absl::StatusOr<Json> ReadYamlFile(const std::string& path);

// Reads the arguments of -f. Each path is a file, "-" for stdin, or a directory
// whose .yaml, .yml and .json files are read in name order. INVALID_ARGUMENT if
// there are no documents.
absl::StatusOr<std::vector<Document>> ReadDocumentsFromPaths(
    const std::vector<std::string>& paths);

}  // namespace mutant

#endif  // MANIFEST_YAML_READER_H_
