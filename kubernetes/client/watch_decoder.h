#ifndef KUBERNETES_CLIENT_WATCH_DECODER_H_
#define KUBERNETES_CLIENT_WATCH_DECODER_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "manifest/json/json.h"

namespace mutant::kube {

// Decodes the newline-delimited JSON events of a watch response. Chunks may end
// at any byte.
class WatchDecoder {
 public:
  using EventCallback =
      absl::FunctionRef<void(std::string_view type, const Json& object)>;

  // Returns false on an ERROR event, a malformed event or one above 32 MiB.
  // Must not be called again after that.
  bool DecodeChunk(std::string_view data, EventCallback on_event);

  // Set once DecodeChunk has returned false: the Status object of the ERROR
  // event, or JSON null.
  const std::optional<Json>& error() const { return error_; }

 private:
  std::string line_buffer_;
  std::optional<Json> error_;
};

}  // namespace mutant::kube

#endif  // KUBERNETES_CLIENT_WATCH_DECODER_H_
