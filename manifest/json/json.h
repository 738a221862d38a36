// JSON parsing, printing and lenient accessors. To validate user input, use
// manifest/field.h.

#ifndef MANIFEST_JSON_JSON_H_
#define MANIFEST_JSON_JSON_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"

namespace mutant {

// Object keys are sorted, so equal values serialize to identical bytes.
using Json = nlohmann::json;
using JsonPath = std::initializer_list<std::string_view>;
using StringMap = std::map<std::string, std::string, std::less<>>;

// INVALID_ARGUMENT: `text` is not valid JSON. The error never includes `text`.
absl::StatusOr<Json> ParseJson(std::string_view text);
// Parses an API server response. Except for custom resources, omits
// managedFields[].fieldsV1, which is unused and makes up about half of an
// object.
absl::StatusOr<Json> ParseApiJson(std::string_view text);

// For JSON that this program serialized. Returns null if `text` is invalid.
Json ParseJsonOrNull(std::string_view text);

std::string PrintJson(const Json& value);
std::string PrintIndentedJson(const Json& value);

// Returns the value at `path`, or null if it is absent. Iterating over null
// yields no elements.
const Json& GetValueAt(const Json& value, JsonPath path);

// These return an empty value, false or `default_value` if the value at `path`
// is absent or has another type.
const std::string& GetStringAt(const Json& value, JsonPath path);
int64_t GetIntAt(const Json& value, JsonPath path, int64_t default_value = 0);
bool GetBoolAt(const Json& value, JsonPath path);
StringMap GetStringMapAt(const Json& value, JsonPath path);
const Json::array_t& GetListAt(const Json& value, JsonPath path);
std::vector<std::string> GetStringListAt(const Json& value, JsonPath path);

// Returns the first element of `list` whose field `key` equals the string
// `field_value`, or null.
const Json& FindElementByField(const Json& list, std::string_view key,
                               std::string_view field_value);

// Returns the value for `key`, or "" if it is absent.
std::string_view GetValueOrEmpty(const StringMap& map, std::string_view key);

// Sets `object[key]`, or removes it when `value` is null or an empty container.
void SetOrErase(Json& object, std::string_view key, Json value);
// Removes the fields of `object` that are null, as the API server does.
void RemoveNullFields(Json& object);

// Uses the Kubernetes timestamp format: RFC 3339, UTC, second precision.
std::string FormatTimestamp(absl::Time time);
std::optional<absl::Time> ParseTimestamp(std::string_view text);

}  // namespace mutant

#endif  // MANIFEST_JSON_JSON_H_
