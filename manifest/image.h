#ifndef MANIFEST_IMAGE_H_
#define MANIFEST_IMAGE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mutant {

// A container image reference, parsed and normalized by Docker's rules.
struct ImageReference {
  // HOST or HOST:PORT. Defaults to "docker.io".
  std::string registry;
  // Includes the "library/" prefix for a Docker Hub official image.
  std::string path;
  // Either may be empty.
  std::string tag;
  std::string digest;

  // INVALID_ARGUMENT, attributed to `field`: `text` is malformed.
  static absl::StatusOr<ImageReference> Parse(std::string_view text,
                                              std::string_view field = "");

  // Returns the canonical repository name, "<registry>/<path>".
  std::string GetRepository() const;
};

bool IsImageTag(std::string_view text);
bool IsImageDigest(std::string_view text);

}  // namespace mutant

#endif  // MANIFEST_IMAGE_H_
