// Signs and verifies messages with the keys of a key ring, across key
// rotations. Requires the key ring's resource token, in MUTANT_TOKEN.
//
//   sign_and_verify NAMESPACE RING PEER
//
// Reads one command per line from stdin and prints one response:
//   sign MESSAGE                      prints "KEY-ID SIGNATURE"
//   verify MESSAGE KEY-ID SIGNATURE   prints "good" or "bad"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <iostream>
#include <optional>
#include <string>

#include "absl/strings/escaping.h"
#include "client/key_ring.h"

namespace {

std::string ComputeSignature(const std::string& key,
                             const std::string& message) {
  std::string mac(32, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(message.data()), message.size(),
       reinterpret_cast<unsigned char*>(mac.data()), nullptr);
  return absl::BytesToHexString(mac);
}

bool VerifySignature(const mutant::client::KeyRing& ring,
                     const std::string& message, const std::string& key_id,
                     const std::string& signature) {
  const std::optional<std::string> key = ring.Find(key_id);
  if (!key.has_value()) return false;
  const std::string expected_signature = ComputeSignature(*key, message);
  return signature.size() == expected_signature.size() &&
         CRYPTO_memcmp(signature.data(), expected_signature.data(),
                       expected_signature.size()) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: sign_and_verify NAMESPACE RING PEER\n";
    return 2;
  }
  mutant::v1::PeerRequest peer;
  peer.set_namespace_(argv[1]);
  peer.set_name(argv[2]);
  peer.set_peer(argv[3]);
  const auto ring =
      mutant::client::KeyRing::Join(mutant::client::Client(), peer);
  if (!ring.ok()) {
    std::cerr << ring.status().message() << "\n";
    return 1;
  }

  for (std::string command, message, key_id, signature;
       std::cin >> command >> message;) {
    if (command == "sign") {
      const mutant::client::KeyRing::Key key = (*ring)->Signing();
      std::cout << key.id << " " << ComputeSignature(key.value, message)
                << "\n";
    } else if (std::cin >> key_id >> signature) {
      std::cout << (VerifySignature(**ring, message, key_id, signature)
                        ? "good\n"
                        : "bad\n");
    }
  }
}
