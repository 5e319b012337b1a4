#include "lib/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "lib/base/text.h"

namespace shim::base {

void Log(const std::string& text) {
  // It is never destroyed, because gRPC's thread outlives static objects.
  static spdlog::logger& logger = []() -> spdlog::logger& {
    auto* made = new spdlog::logger("csi-shim", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%n: %v");  // The engine adds the time.
    return *made;
  }();
  logger.info(Printable(text));
}

}  // namespace shim::base
