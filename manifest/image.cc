
#include "manifest/image.h"

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "re2/re2.h"

namespace mutant {

bool IsImageTag(std::string_view text) {
  static const LazyRE2 kTagPattern = {R"(\w[\w.-]{0,127})"};
  return RE2::FullMatch(text, *kTagPattern);
}

bool IsImageDigest(std::string_view text) {
  static const LazyRE2 kDigestPattern = {
      "sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}"};
  return RE2::FullMatch(text, *kDigestPattern);
}

absl::StatusOr<ImageReference> ImageReference::Parse(std::string_view text,
                                                     std::string_view field) {
  static const LazyRE2 kReferencePattern = {
      R"((?:([^/@]*[.:A-Z][^/@]*|localhost)/)?([^:@]+)(?::([^@]+))?(?:@(.+))?)"};
  static const LazyRE2 kRegistryPattern = {
      R"((?:[[:alnum:]](?:[[:alnum:].-]*[[:alnum:]])?|\[[[:xdigit:]:]+\])(?::\d{1,5})?)"};
  static const LazyRE2 kPathPattern = {
      R"([a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*)"};
  ImageReference image;
  const bool matched = text.size() <= 1024 &&
                       RE2::FullMatch(text, *kReferencePattern, &image.registry,
                                      &image.path, &image.tag, &image.digest);
  if (image.registry.empty() || image.registry == "index.docker.io")
    image.registry = "docker.io";
  if (!matched || !RE2::FullMatch(image.registry, *kRegistryPattern) ||
      !RE2::FullMatch(image.path, *kPathPattern) ||
      (!image.tag.empty() && !IsImageTag(image.tag)) ||
      (!image.digest.empty() && !IsImageDigest(image.digest))) {
    return FieldError(
        field, absl::StrCat(
                   QuoteString(text),
                   " is not a valid image reference; expected a value such as "
                   "registry.example.com/team/app:1.2"));
  }
  if (image.registry == "docker.io" && !absl::StrContains(image.path, '/'))
    image.path.insert(0, "library/");
  return image;
}

std::string ImageReference::GetRepository() const {
  return absl::StrCat(registry, "/", path);
}

}  // namespace mutant
