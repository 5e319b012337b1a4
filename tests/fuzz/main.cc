#include <cstdint>
#include <map>

#include "fuzz/targets.h"
#include "lib/os/system.h"

// One program for all targets, of which FUZZ_TARGET names one.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = shim::fuzz;
  static const auto target = std::map<std::string, void (*)(const std::string&)>{
      {"request", fuzz::Request}, {"engine", fuzz::EngineReply}, {"config", fuzz::Config},
      {"socket", fuzz::Socket},   {"mounts", fuzz::Mounts},      {"archive", fuzz::Archive},
  }[shim::os::Environment()["FUZZ_TARGET"]];
  MUST_HOLD(target != nullptr);
  target(std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}
