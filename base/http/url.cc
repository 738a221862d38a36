#include "base/http/url.h"

#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "base/http/curl_handles.h"
#include "base/net/loopback.h"

namespace mutant::http {

UrlOrigin UrlOrigin::Parse(const std::string& url) {
  const CurlUrl parsed(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
    return {};
  return {GetUrlPart(parsed, CURLUPART_SCHEME),
          absl::AsciiStrToLower(GetUrlPart(parsed, CURLUPART_HOST)),
          GetUrlPart(parsed, CURLUPART_PORT)};
}

bool UrlOrigin::IsLoopbackHost() const { return IsLoopback(host); }

std::string ResolveUrl(const std::string& base, const std::string& reference) {
  const CurlUrl url(curl_url());
  for (const std::string* url_text : {&base, &reference}) {
    if (curl_url_set(url.get(), CURLUPART_URL, url_text->c_str(), 0) !=
        CURLUE_OK)
      return "";
  }
  return GetUrlPart(url, CURLUPART_URL);
}

std::string UrlEscape(std::string_view text) {
  if (text.empty()) return "";
  return CurlString(curl_easy_escape(nullptr, text.data(),
                                     static_cast<int>(text.size())))
      .get();
}

}  // namespace mutant::http
