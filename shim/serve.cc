#include "commands/serve/serve.h"

#include "command.h"
#include "lib/os/system.h"
#include "version.h"

namespace shim {
namespace {

int RunServe(const Arguments& arguments) {
  config::Sources sources = {.environment = os::Environment()};
  for (const auto& [flag, values] : arguments.given) {
    sources.flags[flag.substr(2)] = arguments.Get(flag);
  }
  return serve::Serve(std::move(sources), arguments.after_dashes, Version(), Exit);
}

Command ServeCommand() {
  Command command = {
      .name = "serve",
      .summary = "Stand between an engine and a CSI plugin",
      .after_dashes = "the plugin's own command, which the shim then starts and watches",
      .examples = {"csi-shim serve -- /bin/plugin --endpoint unix:///csi/csi.sock",
                   "csi-shim serve --listen /run/csi/shim.sock --upstream /run/csi/plugin.sock"},
      .run = RunServe};
  for (const config::Description& setting : config::Descriptions()) {
    const std::string usual = setting.fallback.empty() ? "" : " (" + setting.fallback + ")";
    command.options.push_back({"--" + setting.name, setting.value, setting.help + usual});
  }
  return command;
}

const bool kServeRegistered = Register(ServeCommand());

}  // namespace
}  // namespace shim
