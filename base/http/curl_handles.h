// Owning pointers for libcurl objects. Private to this directory.

#ifndef BASE_HTTP_CURL_HANDLES_H_
#define BASE_HTTP_CURL_HANDLES_H_

#include <curl/curl.h>

#include <memory>
#include <string>

namespace mutant::http {

template <auto kFree>
struct CurlDeleter {
  void operator()(auto* pointer) const { kFree(pointer); }
};

using CurlList = std::unique_ptr<curl_slist, CurlDeleter<curl_slist_free_all>>;

using CurlUrl = std::unique_ptr<CURLU, CurlDeleter<curl_url_cleanup>>;

using CurlString = std::unique_ptr<char, CurlDeleter<curl_free>>;

inline std::string GetUrlPart(const CurlUrl& url, CURLUPart part) {
  char* raw = nullptr;
  curl_url_get(url.get(), part, &raw, CURLU_DEFAULT_PORT);
  const CurlString text(raw);
  return text == nullptr ? "" : text.get();
}

}  // namespace mutant::http

#endif  // BASE_HTTP_CURL_HANDLES_H_
