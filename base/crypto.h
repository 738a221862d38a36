#ifndef BASE_CRYPTO_H_
#define BASE_CRYPTO_H_

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace mutant {

// Returns the hex SHA-256 of `parts`. Each part is length-prefixed, so
// ("ab", "c") and ("a", "bc") have different digests.
std::string ComputeDigest(std::initializer_list<std::string_view> parts);

// Returns the first 64 bits of ComputeDigest, in hex. For change detection
// only; too short for secrets.
std::string ComputeShortDigest(std::initializer_list<std::string_view> parts);

// Returns the hex SHA-256 of `bytes`, with no length prefix.
std::string ComputeSha256(std::string_view bytes);

// Returns `byte_count` cryptographically secure random bytes, in hex.
std::string GenerateRandomHex(size_t byte_count);

}  // namespace mutant

#endif  // BASE_CRYPTO_H_
