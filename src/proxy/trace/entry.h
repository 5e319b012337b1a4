#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/ports/trace.h"

namespace shim::trace {

struct Entry {
  absl::Time time;
  core::Event event;
  std::string host;  // Only where a command joins several nodes' traces.
};

// One JSON object in ASCII, without a newline. Bytes that are not UTF-8 become U+FFFD.
std::string Encode(const Entry& entry);
std::optional<Entry> Decode(std::string_view line);

// gRPC's name, such as "FAILED_PRECONDITION".
std::string CodeName(core::Code code);
bool Failed(const core::Event& event);

}  // namespace shim::trace
