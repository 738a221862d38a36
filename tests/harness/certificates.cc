#include "tests/harness/certificates.h"

#include <string>
#include <utility>
#include <vector>

#include "base/crypto.h"
#include "base/testing/commands.h"

namespace mutant {

TestCertificates::TestCertificates() {
  const auto generate_certificate = [](std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                  "ec_paramgen_curve:prime256v1", "-nodes", "-days", "1"});
    RunCommandOrThrow({std::move(flags)});
  };
  generate_certificate({"-subj", "/CN=" + GenerateRandomHex(4), "-keyout",
                        temp_directory_ / "ca.key", "-out", ca_path()});
  generate_certificate({"-subj", "/CN=mutantd", "-keyout", key_path(), "-out",
                        certificate_path(), "-CA", ca_path(), "-CAkey",
                        temp_directory_ / "ca.key", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-addext",
                        "basicConstraints=CA:FALSE"});
}

}  // namespace mutant
