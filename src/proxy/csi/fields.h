#pragma once

#include <absl/status/status.h>

#include <initializer_list>
#include <memory>
#include <vector>

#include "core/model/request.h"
#include "csi.pb.h"
#include "proxy/csi/methods.h"

// CSI gives a thing the same field name in every request, so one piece of code serves them all. A
// field that a message does not have reads as empty, and setting it does nothing.
namespace shim::csi {

namespace v1 = ::csi::v1;
using Message = google::protobuf::Message;
using Names = std::initializer_list<const char*>;  // Of which a message has at most one.

// A field of two bytes can take a hundred once it is decoded, so size alone does not bound memory.
inline constexpr int kMaxFields = 100'000;
bool HasTooManyFields(const std::string& bytes, const Message& type);

// Names, IDs and paths go into the ledger, the trace and errors. CSI itself allows far less.
inline constexpr size_t kMaxTextBytes = 16 << 10;
inline constexpr size_t kMaxMapValueBytes = 1 << 20;
// INVALID_ARGUMENT, with the field's name, if a text anywhere in the message is longer.
absl::Status CheckLengths(const Message& message);

// These fail, or give null, if the bytes do not decode or have too many fields.
bool Parse(const std::string& bytes, Message& message);
std::unique_ptr<Message> ParseRequest(const MethodFacts& method, const std::string& bytes);
// The same for messages that are equal as decoded.
std::string Canonical(const Message& message);

bool Has(const Message& message, const char* field);
bool FlagIn(const Message& message, const char* field);
std::string TextIn(const Message& message, Names field);
std::vector<std::string> ListIn(const Message& message, const char* field);
core::Context MapIn(const Message& message, const char* field);
std::vector<const v1::VolumeCapability*> CapabilitiesIn(const Message& message);

// These return whether they changed anything.
bool SetText(Message& message, Names field, const std::string& value);
bool SetMap(Message& message, const char* field, const core::Context& value);

std::vector<v1::VolumeCapability*> MutableCapabilities(Message& message);
// Where the message takes one capability, the first stays.
void AddCapability(Message& message, const v1::VolumeCapability& capability);

std::string VolumeIn(const Message& message);

}  // namespace shim::csi
