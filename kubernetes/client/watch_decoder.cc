
#include "kubernetes/client/watch_decoder.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "manifest/json/json.h"

namespace mutant::kube {
namespace {

// Far above etcd's object size limit.
constexpr size_t kMaxEventBytes = size_t{32} << 20;

}  // namespace

bool WatchDecoder::DecodeChunk(std::string_view data, EventCallback on_event) {
  for (size_t newline_index = data.find('\n');
       newline_index != std::string_view::npos;
       newline_index = data.find('\n')) {
    const Json event =
        ParseApiJson(line_buffer_.append(data.substr(0, newline_index)))
            .value_or(Json());
    data.remove_prefix(newline_index + 1);
    line_buffer_.clear();
    const std::string& type = GetStringAt(event, {"type"});
    if (type.empty() || type == "ERROR") {
      error_ = GetValueAt(event, {"object"});
      return false;
    }
    on_event(type, GetValueAt(event, {"object"}));
  }
  if (line_buffer_.append(data).size() > kMaxEventBytes) error_.emplace();
  return !error_.has_value();
}

}  // namespace mutant::kube
