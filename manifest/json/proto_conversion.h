// Conversion between JSON and protobuf messages.

#ifndef MANIFEST_JSON_PROTO_CONVERSION_H_
#define MANIFEST_JSON_PROTO_CONVERSION_H_

#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"
#include "manifest/json/json.h"

namespace mutant {

// `message` is a Struct, or a message whose JSON field names match those of a
// manifest. Supported field types: string, bool, int32, int64, map, repeated
// string or message, Struct and Timestamp.

// Converts integral numbers to JSON integers and omits unset fields.
// INVALID_ARGUMENT: `message` is too large, or fails CheckJsonLimits.
absl::StatusOr<Json> ConvertMessageToJson(
    const google::protobuf::Message& message);

// `object` must satisfy CheckJsonLimits. Ignores keys that are not fields of
// `message`.
void ConvertJsonToMessage(const Json& object,
                          google::protobuf::Message& message);

}  // namespace mutant

#endif  // MANIFEST_JSON_PROTO_CONVERSION_H_
