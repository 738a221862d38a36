#include "base/crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace mutant {

std::string ComputeDigest(std::initializer_list<std::string_view> parts) {
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  CHECK(EVP_DigestInit_ex(context.get(), kSha256, nullptr));
  for (const std::string_view part : parts) {
    const std::string length = absl::StrCat(part.size(), ":");
    CHECK(EVP_DigestUpdate(context.get(), length.data(), length.size()));
    CHECK(EVP_DigestUpdate(context.get(), part.data(), part.size()));
  }
  std::string digest(32, '\0');
  CHECK(EVP_DigestFinal_ex(
      context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr));
  return absl::BytesToHexString(digest);
}

std::string ComputeShortDigest(std::initializer_list<std::string_view> parts) {
  return ComputeDigest(parts).substr(0, 16);
}

std::string ComputeSha256(std::string_view bytes) {
  std::string digest(32, '\0');
  CHECK(EVP_Digest(bytes.data(), bytes.size(),
                   reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                   EVP_sha256(), nullptr));
  return absl::BytesToHexString(digest);
}

std::string GenerateRandomHex(size_t byte_count) {
  std::string random_bytes(byte_count, '\0');
  CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(random_bytes.data()),
                      static_cast<int>(byte_count)),
           1);
  return absl::BytesToHexString(random_bytes);
}

}  // namespace mutant
