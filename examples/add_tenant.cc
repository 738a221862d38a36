// Adds a variant for a tenant and waits until its Deployment is Ready. Requires
// only the Mutation's resource token, in MUTANT_TOKEN.
//
//   add_tenant NAMESPACE MUTATION TENANT

#include <iostream>

#include "absl/status/statusor.h"
#include "client/client.h"

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: add_tenant NAMESPACE MUTATION TENANT\n";
    return 2;
  }
  mutant::v1::PutVariantRequest request;
  request.set_namespace_(argv[1]);
  request.set_mutation(argv[2]);
  request.mutable_variant()->set_label(argv[3]);
  (*request.mutable_variant()->mutable_env())["TENANT"] = argv[3];
  request.set_wait(mutant::v1::WAIT_READY);

  const mutant::client::Client client;
  const absl::StatusOr<mutant::v1::VariantChange> change =
      client.PutVariant(request);
  if (!change.ok()) {
    std::cerr << change.status().message() << "\n";
    return 1;
  }
  std::cout << change->status().deployment() << " is "
            << change->status().state() << "\n";
}
