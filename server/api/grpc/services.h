#ifndef SERVER_API_GRPC_SERVICES_H_
#define SERVER_API_GRPC_SERVICES_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/api/backend.h"

namespace mutant::api {

std::unique_ptr<grpc::Service> NewKeyService(const Backend& backend);
std::unique_ptr<grpc::Service> NewMutationService(const Backend& backend);
std::unique_ptr<grpc::Service> NewResourceService(const Backend& backend);

}  // namespace mutant::api

#endif  // SERVER_API_GRPC_SERVICES_H_
