#include "serve/serve.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>

#include "base/status.h"
#include "base/text.h"
#include "config/secrets.h"
#include "csi/options.h"
#include "os/file.h"
#include "process/supervisor.h"
#include "rpc/socket.h"
#include "serve/engines.h"
#include "serve/runtime_files.h"
#include "serve/shim.h"
#include "sqlite/storage.h"

namespace shim::serve {
namespace {

absl::Status CheckSettings(const config::Settings& settings, bool starts_plugin) {
  if (settings.listen.empty()) {
    return absl::InvalidArgumentError("no socket to listen on: give --listen or set CSI_ENDPOINT");
  }
  if (settings.upstream.empty() && !starts_plugin) {
    return absl::InvalidArgumentError(
        "no plugin: give its command after --, or its socket as --upstream");
  }
  if (settings.upstream == settings.listen) {
    return absl::InvalidArgumentError("--listen and --upstream are both " + settings.listen);
  }
  RETURN_IF_ERROR(rpc::CheckSocketPath(settings.listen));
  RETURN_IF_ERROR(rpc::CheckSocketPath(settings.upstream));
  RETURN_IF_ERROR(csi::ParseOptions(settings.volume).status());
  if (settings.secrets_file.empty()) return absl::OkStatus();
  return config::ReadSecrets(settings.secrets_file).status();
}

process::Program PluginProgram(const std::vector<std::string>& words,
                               const std::map<std::string, std::string>& environment,
                               const config::Settings& settings) {
  process::Program program = {words, environment};
  std::erase_if(program.environment,
                [](const auto& variable) { return variable.first.starts_with("CSI_SHIM_"); });
  const auto fill_in = [&](std::string& text) {
    absl::StrReplaceAll({{config::kNodeIdMark, settings.node_id}}, &text);
  };
  for (std::string& word : program.words) fill_in(word);
  for (auto& [name, value] : program.environment) fill_in(value);
  return program;
}

// Settles where the plugin is to listen, and tells it so.
absl::Status PlacePlugin(process::Program& plugin, config::Settings& settings,
                         RuntimeFiles& files) {
  if (settings.upstream.empty()) {
    ASSIGN_OR_RETURN(settings.upstream, files.PrivateSocket());
  } else {
    RETURN_IF_ERROR(base::Within("the plugin", rpc::CheckSocketFree(settings.upstream)));
    RETURN_IF_ERROR(files.MakeFolders(os::Parent(settings.upstream), 0700));
    unlink(settings.upstream.c_str());  // Not every plugin replaces a stale socket.
  }
  process::MovePath(plugin, settings.listen, settings.upstream);
  plugin.environment["CSI_ENDPOINT"] = "unix://" + settings.upstream;
  return absl::OkStatus();
}

absl::StatusOr<int> CheckAndServe(const config::Sources& sources,
                                  const std::vector<std::string>& command, const Exit& exit) {
  ASSIGN_OR_RETURN(config::Settings settings, config::Load(sources));
  RETURN_IF_ERROR(CheckSettings(settings, !command.empty()));
  RETURN_IF_ERROR(Locate(settings));
  process::Program plugin = PluginProgram(command, sources.environment, settings);
  if (!command.empty()) RETURN_IF_ERROR(process::FindExecutable(plugin).status());
  RETURN_IF_ERROR(sqlite::CheckFormat(settings.state_dir));

  RuntimeFiles files;
  RETURN_IF_ERROR(files.ClaimSocket(settings.listen));
  RETURN_IF_ERROR(base::Within("the state folder", files.MakeFolders(settings.state_dir, 0700)));
  if (command.empty()) return exit(RunShim(sources, settings, 0));

  RETURN_IF_ERROR(PlacePlugin(plugin, settings, files));
  return process::Supervise(
      {.plugin = std::move(plugin),
       .proxy = [&](pid_t child) { return exit(RunShim(sources, settings, child)); },
       .grace = *settings.shutdown_timeout});
}

}  // namespace

int Serve(config::Sources sources, const std::vector<std::string>& plugin, const Exit& exit) {
  if (!plugin.empty()) sources.plugin_name = plugin.front();
  const absl::StatusOr<int> status = CheckAndServe(sources, plugin, exit);
  return status.ok() ? *status : exit(status.status());
}

}  // namespace shim::serve
