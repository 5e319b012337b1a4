#include "lib/os/system.h"

#include <absl/strings/ascii.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/os/file.h"

namespace shim::os {

std::map<std::string, std::string> Environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string::npos) continue;
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string BootId() {
  std::string id = ReadFile("/proc/sys/kernel/random/boot_id", 128).value_or("");
  absl::StripAsciiWhitespace(&id);
  return id;
}

std::string HostName() {
  utsname names = {};
  uname(&names);
  return names.nodename;
}

}  // namespace shim::os
