#include "proxy/csi/fields.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include "lib/base/status.h"

namespace shim::csi {
namespace {

using Field = google::protobuf::FieldDescriptor;

// A message has so few fields that this is quicker than Protobuf's own look-up.
const Field* FieldOf(const Message& message, Names names) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (const std::string_view name : names) {
    for (int i = 0; i < type.field_count(); ++i) {
      if (type.field(i)->name() == name) return type.field(i);
    }
  }
  return nullptr;
}

const Field* CapabilityField(const Message& message) {
  return FieldOf(message, {"volume_capability", "volume_capabilities"});
}

// Stops at what is malformed, as the decoder will. CSI's messages do not nest without end.
void CountFields(google::protobuf::io::CodedInputStream& input,
                 const google::protobuf::Descriptor& type, int& count) {
  enum WireType { kVarint, kFixed64, kDelimited, kStartGroup, kEndGroup, kFixed32 };
  for (uint32_t tag = 0; count <= kMaxFields && (tag = input.ReadTag()) != 0; ++count) {
    const uint32_t kind = tag & 7;
    const Field* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    uint64_t number = 0;
    int length = kind == kFixed64 ? 8 : kind == kFixed32 ? 4 : 0;
    if (kind > kFixed32 || (kind == kVarint && !input.ReadVarint64(&number)) ||
        (kind == kDelimited && !input.ReadVarintSizeAsInt(&length))) {
      return;
    }
    if (kind == kDelimited && field != nullptr && field->message_type() != nullptr) {
      const auto outer = input.PushLimit(length);
      CountFields(input, *field->message_type(), count);
      input.PopLimit(outer);
    } else if (!input.Skip(length)) {
      return;
    }
  }
}

absl::Status CheckLengths(const Message& message, const Field* within) {
  const auto& reflection = *message.GetReflection();
  const bool entry = message.GetDescriptor()->map_key() != nullptr;
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  std::string scratch;
  for (const Field* field : fields) {
    const bool list = field->is_repeated();
    for (int i = 0; i < (list ? reflection.FieldSize(message, field) : 1); ++i) {
      if (field->message_type() != nullptr) {
        RETURN_IF_ERROR(CheckLengths(list ? reflection.GetRepeatedMessage(message, field, i)
                                          : reflection.GetMessage(message, field),
                                     field));
      }
      if (field->cpp_type() != Field::CPPTYPE_STRING) continue;
      const size_t limit = entry && field->name() == "value" ? kMaxMapValueBytes : kMaxTextBytes;
      const size_t size =
          list ? reflection.GetRepeatedStringReference(message, field, i, &scratch).size()
               : reflection.GetStringReference(message, field, &scratch).size();
      if (size <= limit) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(entry ? "a " + field->name() + " in " + within->name() : field->name(),
                       " has ", size, " bytes, and the limit is ", limit));
    }
  }
  return absl::OkStatus();
}

// An encoder may leave out an empty key or value. Protobuf's reflection then writes that entry
// again with both, but with the length that it had without.
void SetEntry(Message& entry, std::string key, std::string value) {
  const google::protobuf::Descriptor& type = *entry.GetDescriptor();
  entry.GetReflection()->SetString(&entry, type.map_key(), std::move(key));
  entry.GetReflection()->SetString(&entry, type.map_value(), std::move(value));
}

void CompleteEntries(Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  if (type.map_key() != nullptr) {
    return SetEntry(message, TextIn(message, {"key"}), TextIn(message, {"value"}));
  }
  const auto& reflection = *message.GetReflection();
  for (int i = 0; i < type.field_count(); ++i) {
    const Field* field = type.field(i);
    if (field->message_type() == nullptr) continue;
    if (field->is_repeated()) {
      for (int j = 0; j < reflection.FieldSize(message, field); ++j) {
        CompleteEntries(*reflection.MutableRepeatedMessage(&message, field, j));
      }
    } else if (reflection.HasField(message, field)) {
      CompleteEntries(*reflection.MutableMessage(&message, field));
    }
  }
}

}  // namespace

absl::Status CheckLengths(const Message& message) { return CheckLengths(message, nullptr); }

bool HasTooManyFields(const std::string& bytes, const Message& type) {
  if (bytes.size() <= kMaxFields) return false;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  int count = 0;
  CountFields(input, *type.GetDescriptor(), count);
  return count > kMaxFields;
}

bool Parse(const std::string& bytes, Message& message) {
  if (HasTooManyFields(bytes, message) || !message.ParseFromString(bytes)) return false;
  CompleteEntries(message);
  return true;
}

std::unique_ptr<Message> ParseRequest(const MethodFacts& method, const std::string& bytes) {
  std::unique_ptr<Message> message(method.request->New());
  if (!Parse(bytes, *message)) return nullptr;
  return message;
}

std::string Canonical(const Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream coded(&sink);
    coded.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&coded);
  }
  return bytes;
}

bool Has(const Message& message, const char* field) { return FieldOf(message, {field}) != nullptr; }

bool FlagIn(const Message& message, const char* field) {
  const Field* found = FieldOf(message, {field});
  return found != nullptr && message.GetReflection()->GetBool(message, found);
}

std::string TextIn(const Message& message, Names field) {
  const Field* found = FieldOf(message, field);
  return found == nullptr ? "" : message.GetReflection()->GetString(message, found);
}

std::vector<std::string> ListIn(const Message& message, const char* field) {
  std::vector<std::string> list;
  const Field* found = FieldOf(message, {field});
  const auto* reflection = message.GetReflection();
  for (int i = 0; found != nullptr && i < reflection->FieldSize(message, found); ++i) {
    list.push_back(reflection->GetRepeatedString(message, found, i));
  }
  return list;
}

core::Context MapIn(const Message& message, const char* field) {
  core::Context map;
  const Field* found = FieldOf(message, {field});
  const auto* reflection = message.GetReflection();
  for (int i = 0; found != nullptr && i < reflection->FieldSize(message, found); ++i) {
    const Message& entry = reflection->GetRepeatedMessage(message, found, i);
    map[TextIn(entry, {"key"})] = TextIn(entry, {"value"});
  }
  return map;
}

std::vector<const v1::VolumeCapability*> CapabilitiesIn(const Message& message) {
  std::vector<const v1::VolumeCapability*> all;
  const auto add = [&](const Message& one) {
    all.push_back(static_cast<const v1::VolumeCapability*>(&one));
  };
  const Field* field = CapabilityField(message);
  const auto* reflection = message.GetReflection();
  if (field == nullptr) return all;
  if (!field->is_repeated()) {
    if (reflection->HasField(message, field)) add(reflection->GetMessage(message, field));
    return all;
  }
  for (int i = 0; i < reflection->FieldSize(message, field); ++i) {
    add(reflection->GetRepeatedMessage(message, field, i));
  }
  return all;
}

bool SetText(Message& message, Names field, const std::string& value) {
  const Field* found = FieldOf(message, field);
  if (found == nullptr || TextIn(message, field) == value) return false;
  message.GetReflection()->SetString(&message, found, value);
  return true;
}

bool SetMap(Message& message, const char* field, const core::Context& value) {
  const Field* found = FieldOf(message, {field});
  if (found == nullptr || MapIn(message, field) == value) return false;
  message.GetReflection()->ClearField(&message, found);
  for (const auto& [key, text] : value) {
    SetEntry(*message.GetReflection()->AddMessage(&message, found), key, text);
  }
  return true;
}

std::vector<v1::VolumeCapability*> MutableCapabilities(Message& message) {
  std::vector<v1::VolumeCapability*> all;
  for (const auto* one : CapabilitiesIn(message)) {
    all.push_back(const_cast<v1::VolumeCapability*>(one));
  }
  return all;
}

void AddCapability(Message& message, const v1::VolumeCapability& capability) {
  const Field* field = CapabilityField(message);
  const auto* reflection = message.GetReflection();
  if (field == nullptr) return;
  if (field->is_repeated()) {
    reflection->AddMessage(&message, field)->CopyFrom(capability);
  } else if (!reflection->HasField(message, field)) {
    reflection->MutableMessage(&message, field)->CopyFrom(capability);
  }
}

std::string VolumeIn(const Message& message) {
  return TextIn(message, {"volume_id", "source_volume_id"});
}

}  // namespace shim::csi
