
#include "manifest/json/json.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "simdjson.h"

namespace mutant {

namespace {

// The group of a custom resource contains a dot.
bool IsCustomResourceEntry(simdjson::dom::object managed_fields_entry) {
  std::string_view api_version;
  return managed_fields_entry["apiVersion"].get(api_version) ==
             simdjson::SUCCESS &&
         api_version.contains('.');
}

// Parsing with simdjson and converting is several times faster than
// Json::parse. `skipped_key` is omitted from `element` if it is an object, or
// from its items if it is an array.
Json ConvertElement(simdjson::dom::element element, bool from_api_server,
                    std::string_view skipped_key = "") {
  using Type = simdjson::dom::element_type;
  switch (element.type()) {
    case Type::OBJECT: {
      Json object(Json::value_t::object);
      auto& fields = object.get_ref<Json::object_t&>();
      const simdjson::dom::object members = element.get_object().value_unsafe();
      for (const auto [key, value] : members) {
        if (!skipped_key.empty() && key == skipped_key &&
            !IsCustomResourceEntry(members))
          continue;
        fields.insert_or_assign(
            fields.end(), std::string(key),
            ConvertElement(
                value, from_api_server,
                from_api_server && key == "managedFields" ? "fieldsV1" : ""));
      }
      return object;
    }
    case Type::ARRAY: {
      const simdjson::dom::array array = element.get_array().value_unsafe();
      Json::array_t items;
      items.reserve(array.size());
      for (const simdjson::dom::element item : array)
        items.push_back(ConvertElement(item, from_api_server, skipped_key));
      return items;
    }
    case Type::STRING:
      return element.get_string().value_unsafe();
    case Type::INT64:
      return element.get_int64().value_unsafe();
    case Type::UINT64:
      return element.get_uint64().value_unsafe();
    case Type::DOUBLE:
      return element.get_double().value_unsafe();
    case Type::BOOL:
      return element.get_bool().value_unsafe();
    default:
      return nullptr;
  }
}

absl::StatusOr<Json> ParseJsonText(std::string_view text,
                                   bool from_api_server) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  // `text` may contain a secret, so the error must not include it.
  if (text.empty() ||
      parser.parse(text.data(), text.size()).get(root) != simdjson::SUCCESS)
    return absl::InvalidArgumentError("not valid JSON");
  return ConvertElement(root, from_api_server);
}

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text) {
  return ParseJsonText(text, /*from_api_server=*/false);
}

absl::StatusOr<Json> ParseApiJson(std::string_view text) {
  return ParseJsonText(text, /*from_api_server=*/true);
}

Json ParseJsonOrNull(std::string_view text) {
  return ParseJson(text).value_or(Json());
}

std::string PrintJson(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string PrintIndentedJson(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

const Json& GetValueAt(const Json& value, JsonPath path) {
  static const absl::NoDestructor<Json> kNull;
  const Json* current = &value;
  for (const std::string_view key : path) {
    const auto it = current->find(key);
    if (it == current->end()) return *kNull;
    current = &*it;
  }
  return *current;
}

const std::string& GetStringAt(const Json& value, JsonPath path) {
  static const absl::NoDestructor<std::string> kEmpty;
  const Json& element = GetValueAt(value, path);
  return element.is_string() ? element.get_ref<const std::string&>() : *kEmpty;
}

int64_t GetIntAt(const Json& value, JsonPath path, int64_t default_value) {
  const Json& element = GetValueAt(value, path);
  return element.is_number_integer() ? element.get<int64_t>() : default_value;
}

bool GetBoolAt(const Json& value, JsonPath path) {
  return GetValueAt(value, path) == true;
}

StringMap GetStringMapAt(const Json& value, JsonPath path) {
  StringMap map;
  const Json& element = GetValueAt(value, path);
  if (!element.is_object()) return map;
  for (const auto& [key, item] : element.get_ref<const Json::object_t&>()) {
    if (item.is_string())
      map.emplace_hint(map.end(), key, item.get_ref<const std::string&>());
  }
  return map;
}

const Json::array_t& GetListAt(const Json& value, JsonPath path) {
  static const absl::NoDestructor<Json::array_t> kEmpty;
  const Json& element = GetValueAt(value, path);
  return element.is_array() ? element.get_ref<const Json::array_t&>() : *kEmpty;
}

const Json& FindElementByField(const Json& list, std::string_view key,
                               std::string_view field_value) {
  for (const Json& item : GetListAt(list, {})) {
    if (GetStringAt(item, {key}) == field_value) return item;
  }
  static const absl::NoDestructor<Json> kNull;
  return *kNull;
}

std::string_view GetValueOrEmpty(const StringMap& map, std::string_view key) {
  const auto it = map.find(key);
  return it == map.end() ? std::string_view() : it->second;
}

void SetOrErase(Json& object, std::string_view key, Json value) {
  if (!value.empty()) {
    object[key] = std::move(value);
  } else if (object.is_object()) {
    object.erase(key);
  }
}

std::string FormatTimestamp(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::optional<absl::Time> ParseTimestamp(std::string_view text) {
  absl::Time time;
  if (text.empty() || !absl::ascii_isdigit(text.front()) ||
      !absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return std::nullopt;
  }
  return time;
}

std::vector<std::string> GetStringListAt(const Json& value, JsonPath path) {
  std::vector<std::string> strings;
  for (const Json& item : GetListAt(value, path))
    strings.push_back(GetStringAt(item, {}));
  return strings;
}

void RemoveNullFields(Json& object) {
  if (object.is_object())
    std::erase_if(object.get_ref<Json::object_t&>(),
                  [](const auto& field) { return field.second.is_null(); });
}

}  // namespace mutant
