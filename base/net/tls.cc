#include "base/net/tls.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace mutant {
namespace {

absl::Status CheckLoaded(bool loaded, std::string_view setting_name,
                         const std::string& path,
                         std::string_view expected_content) {
  ERR_clear_error();
  if (loaded) return absl::OkStatus();
  const absl::Status read_status = ReadFile(path).status();
  return absl::InvalidArgumentError(absl::StrCat(
      setting_name, ": ",
      read_status.ok() ? absl::StrCat(path, " is not ", expected_content)
                       : read_status.message()));
}

}  // namespace

absl::StatusOr<TlsContext> LoadTlsContext(const TlsFiles& files,
                                          const TlsFiles& setting_names) {
  const auto& [certificate, key, certificate_authority] = files;
  if (certificate.empty() != key.empty())
    return absl::InvalidArgumentError(
        "the TLS certificate and key must be set together");
  TlsContext context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const tls = context.get();
  // Supply no password, so that an encrypted key fails instead of prompting.
  SSL_CTX_set_default_passwd_cb(tls, [](char*, int, int, void*) { return 0; });
  if (!certificate.empty()) {
    RETURN_IF_ERROR(CheckLoaded(
        SSL_CTX_use_certificate_chain_file(tls, certificate.c_str()) == 1,
        setting_names.certificate, certificate, "a PEM certificate"));
    RETURN_IF_ERROR(CheckLoaded(
        SSL_CTX_use_PrivateKey_file(tls, key.c_str(), SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(tls) == 1,
        setting_names.key, key, "the unencrypted PEM key of " + certificate));
  }
  if (!certificate_authority.empty())
    RETURN_IF_ERROR(CheckLoaded(
        SSL_CTX_load_verify_file(tls, certificate_authority.c_str()) == 1,
        setting_names.certificate_authority, certificate_authority,
        "a PEM certificate"));
  return context;
}

void DisableOpenSslCleanupAtExit() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace mutant
