#ifndef BASE_HTTP_URL_H_
#define BASE_HTTP_URL_H_

#include <string>
#include <string_view>

namespace mutant::http {

// The scheme, host and port of a URL. All are empty if the URL is invalid.
struct UrlOrigin {
  std::string scheme;
  std::string host;
  std::string port;

  static UrlOrigin Parse(const std::string& url);
  bool is_https() const { return scheme == "https"; }
  bool IsLoopbackHost() const;

  friend bool operator==(const UrlOrigin&, const UrlOrigin&) = default;
};

// Resolves `reference` relative to `base`. Returns "" if either is invalid.
std::string ResolveUrl(const std::string& base, const std::string& reference);

// Percent-encodes `text` for use as a path segment or a query value.
std::string UrlEscape(std::string_view text);

}  // namespace mutant::http

#endif  // BASE_HTTP_URL_H_
