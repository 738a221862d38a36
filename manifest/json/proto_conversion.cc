#include "manifest/json/proto_conversion.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "google/protobuf/timestamp.pb.h"
#include "manifest/json/json.h"
#include "manifest/limits.h"

namespace mutant {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::Struct;
using google::protobuf::Timestamp;
using google::protobuf::Value;

Json ConvertStructToJson(const Struct& message);
void ConvertJsonToStruct(const Json& object, Struct& message);

Json ConvertValueToJson(const Value& value) {
  switch (value.kind_case()) {
    case Value::kNumberValue: {
      const double number = value.number_value();
      const bool is_integer =
          std::trunc(number) == number &&
          std::fabs(number) <= static_cast<double>(kMaxExactInteger);
      return is_integer ? Json(static_cast<int64_t>(number)) : Json(number);
    }
    case Value::kStringValue:
      return value.string_value();
    case Value::kBoolValue:
      return value.bool_value();
    case Value::kStructValue:
      return ConvertStructToJson(value.struct_value());
    case Value::kListValue: {
      Json list = Json::array();
      for (const Value& item : value.list_value().values())
        list.push_back(ConvertValueToJson(item));
      return list;
    }
    default:
      return nullptr;
  }
}

Json ConvertStructToJson(const Struct& message) {
  Json object = Json::object();
  for (const auto& [key, value] : message.fields())
    object[key] = ConvertValueToJson(value);
  return object;
}

void ConvertJsonToValue(const Json& json, Value& value) {
  if (json.is_string()) {
    value.set_string_value(GetStringAt(json, {}));
  } else if (json.is_object()) {
    ConvertJsonToStruct(json, *value.mutable_struct_value());
  } else if (json.is_array()) {
    google::protobuf::ListValue& list = *value.mutable_list_value();
    for (const Json& item : json) ConvertJsonToValue(item, *list.add_values());
  } else if (json.is_number()) {
    value.set_number_value(json.get<double>());
  } else if (json.is_boolean()) {
    value.set_bool_value(json.get<bool>());
  } else {
    value.set_null_value(google::protobuf::NULL_VALUE);
  }
}

void ConvertJsonToStruct(const Json& object, Struct& message) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    ConvertJsonToValue(value, (*message.mutable_fields())[key]);
  }
}

Json ConvertMessageUnchecked(const Message& message);

// Converts a singular field, or element `index` of a repeated field.
Json ConvertFieldToJson(const Message& message, const FieldDescriptor* field,
                        int index = -1) {
  const Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return index < 0 ? reflection.GetString(message, field)
                       : reflection.GetRepeatedString(message, field, index);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ConvertMessageUnchecked(
          index < 0 ? reflection.GetMessage(message, field)
                    : reflection.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.GetBool(message, field);
    case FieldDescriptor::CPPTYPE_INT32:
      return reflection.GetInt32(message, field);
    default:
      return reflection.GetInt64(message, field);
  }
}

Json ConvertMessageUnchecked(const Message& message) {
  if (const auto* object = DynamicCastMessage<Struct>(&message))
    return ConvertStructToJson(*object);
  if (const auto* time = DynamicCastMessage<Timestamp>(&message))
    return FormatTimestamp(absl::FromUnixSeconds(time->seconds()));
  const Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> set_fields;
  reflection.ListFields(message, &set_fields);
  Json object = Json::object();
  for (const FieldDescriptor* field : set_fields) {
    Json& value = object[field->json_name()];
    if (!field->is_repeated()) value = ConvertFieldToJson(message, field);
    for (int i = 0;
         field->is_repeated() && i < reflection.FieldSize(message, field);
         ++i) {
      if (field->is_map()) {
        const Message& entry = reflection.GetRepeatedMessage(message, field, i);
        const std::string key = entry.GetReflection()->GetString(
            entry, field->message_type()->map_key());
        value[key] =
            ConvertFieldToJson(entry, field->message_type()->map_value());
      } else {
        value.push_back(ConvertFieldToJson(message, field, i));
      }
    }
  }
  return object;
}

// Sets a singular field, or appends to a repeated field.
void SetOrAppendField(const Json& json, const FieldDescriptor* field,
                      Message& message) {
  const Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      if (field->is_repeated()) {
        reflection.AddString(&message, field, GetStringAt(json, {}));
      } else {
        reflection.SetString(&message, field, GetStringAt(json, {}));
      }
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      ConvertJsonToMessage(json,
                           field->is_repeated()
                               ? *reflection.AddMessage(&message, field)
                               : *reflection.MutableMessage(&message, field));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      reflection.SetBool(&message, field, GetBoolAt(json, {}));
      break;
    case FieldDescriptor::CPPTYPE_INT32:
      reflection.SetInt32(&message, field,
                          static_cast<int32_t>(GetIntAt(json, {})));
      break;
    default:
      reflection.SetInt64(&message, field, GetIntAt(json, {}));
  }
}

}  // namespace

absl::StatusOr<Json> ConvertMessageToJson(const Message& message) {
  // A value's wire size is less than eight times its JSON size, so a larger
  // message is certain to exceed the limit. Reject it before converting it.
  if (const size_t bytes = message.ByteSizeLong();
      bytes > 8 * kMaxResourceBytes)
    return MakeTooLargeError(bytes);
  Json object = ConvertMessageUnchecked(message);
  RETURN_IF_ERROR(CheckJsonLimits(object));
  return object;
}

void ConvertJsonToMessage(const Json& object, Message& message) {
  if (auto* target = DynamicCastMessage<Struct>(&message)) {
    ConvertJsonToStruct(object, *target);
    return;
  }
  if (auto* time = DynamicCastMessage<Timestamp>(&message)) {
    time->set_seconds(absl::ToUnixSeconds(
        ParseTimestamp(GetStringAt(object, {})).value_or(absl::UnixEpoch())));
    return;
  }
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    const Json& value = GetValueAt(object, {field->json_name()});
    if (value.is_null()) continue;
    if (field->is_map()) {
      for (const auto& item : value.items()) {
        Message& entry = *message.GetReflection()->AddMessage(&message, field);
        entry.GetReflection()->SetString(
            &entry, field->message_type()->map_key(), item.key());
        SetOrAppendField(item.value(), field->message_type()->map_value(),
                         entry);
      }
    } else if (field->is_repeated()) {
      for (const Json& item : GetListAt(value, {}))
        SetOrAppendField(item, field, message);
    } else {
      SetOrAppendField(value, field, message);
    }
  }
}

}  // namespace mutant
