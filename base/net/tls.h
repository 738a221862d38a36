#ifndef BASE_NET_TLS_H_
#define BASE_NET_TLS_H_

#include <openssl/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace mutant {

// The paths of PEM files. Any may be empty.
struct TlsFiles {
  std::string certificate = {};
  std::string key = {};
  // The CA bundle used to verify the peer's certificate.
  std::string certificate_authority = {};
};

using TlsContext = std::shared_ptr<SSL_CTX>;

// Loads the current content of `files`; later changes are not reloaded.
// INVALID_ARGUMENT: only one of the certificate and key is set, or a file is
// unreadable or invalid. A file error includes the path and the corresponding
// entry of `setting_names`, such as a flag name.
absl::StatusOr<TlsContext> LoadTlsContext(const TlsFiles& files,
                                          const TlsFiles& setting_names = {
                                              "TLS certificate", "TLS key",
                                              "TLS authority"});

// Disables OpenSSL's atexit cleanup, because gRPC's threads are still running
// at exit. Must be called before any other use of OpenSSL.
void DisableOpenSslCleanupAtExit();

}  // namespace mutant

#endif  // BASE_NET_TLS_H_
