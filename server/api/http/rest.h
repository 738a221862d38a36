// REST routes compatible with the previous operator's HTTP API. They call the
// same use cases as the gRPC services.

#ifndef SERVER_API_HTTP_REST_H_
#define SERVER_API_HTTP_REST_H_

#include <string>
#include <string_view>

#include "manifest/json/json.h"
#include "server/api/authenticated_call.h"

namespace mutant::api {

struct RestResponse {
  int status_code = 200;
  // Null if the response has no body.
  Json body = {};
};

// Handles one REST request. `path` must be URL-decoded and have no query
// string. `request_info.method` is ignored; the matched route determines it.
RestResponse ServeRest(const Backend& backend, RequestInfo request_info,
                       std::string_view http_method, const std::string& path,
                       const std::string& body);

}  // namespace mutant::api

#endif  // SERVER_API_HTTP_REST_H_
