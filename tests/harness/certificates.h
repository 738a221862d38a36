#ifndef TESTS_HARNESS_CERTIFICATES_H_
#define TESTS_HARNESS_CERTIFICATES_H_

#include <string>

#include "base/testing/temp_directory.h"

namespace mutant {

// Generates a CA and a certificate signed by it for 127.0.0.1, valid for server
// and client authentication. The accessors return paths of PEM files.
class TestCertificates {
 public:
  TestCertificates();

  std::string ca_path() const { return temp_directory_ / "ca.crt"; }
  std::string certificate_path() const { return temp_directory_ / "tls.crt"; }
  std::string key_path() const { return temp_directory_ / "tls.key"; }

 private:
  TempDirectory temp_directory_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_CERTIFICATES_H_
