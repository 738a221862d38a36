#ifndef SERVER_API_ADMISSION_ADMISSION_CONTROLLER_H_
#define SERVER_API_ADMISSION_ADMISSION_CONTROLLER_H_

#include <memory>
#include <string_view>

#include "grpcpp/impl/service_type.h"
#include "server/api/backend.h"

namespace mutant::api {

// Wraps `service`, whose full proto name is `service_name`, with admission
// control. A parsed request can use up to 16 times its serialized size, so a
// large request is parsed only after the caller is authenticated and has
// acquired a MemoryLimiter permit. Large requests to streaming methods are
// rejected.
std::unique_ptr<grpc::Service> WrapWithAdmissionController(
    const Backend& backend, std::string_view service_name,
    std::unique_ptr<grpc::Service> service);

}  // namespace mutant::api

#endif  // SERVER_API_ADMISSION_ADMISSION_CONTROLLER_H_
