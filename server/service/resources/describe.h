#ifndef SERVER_SERVICE_RESOURCES_DESCRIBE_H_
#define SERVER_SERVICE_RESOURCES_DESCRIBE_H_

#include <string>
#include <vector>

#include "server/service/progress.h"
#include "server/service/service_context.h"

namespace mutant::service {

// Returns human-readable notes that supplement the status, such as Services
// whose selector matches the pods of all variants. Queries the API server, and
// reports a failed query as a note.
std::vector<std::string> CollectDescribeNotes(const ServiceContext& context,
                                              const ResourceView& view);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RESOURCES_DESCRIBE_H_
