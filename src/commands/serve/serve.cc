#include "commands/serve/serve.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include "commands/reach/nomad_folders.h"
#include "commands/serve/launch.h"
#include "commands/serve/runtime_files.h"
#include "commands/serve/shim.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/process/supervisor.h"
#include "lib/rpc/socket.h"
#include "proxy/admin/crash_log.h"
#include "proxy/config/profile.h"
#include "proxy/sqlite/storage.h"

namespace shim::serve {
namespace {

// A plugin that starts from a script is known only once it answers, which is too late for these.
// They mean nothing to other plugins.
void AddVitalVariables(const std::string& profile, process::Program& program) {
  for (const std::string& name : profile.empty() ? config::ProfileNames() : std::vector{profile}) {
    const config::PluginFacts facts = config::FactsOf(name).value_or(config::PluginFacts());
    for (const std::string& variable : facts.environment) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(variable, absl::MaxSplits('=', 1));
      if (std::string& value = program.environment[parts.first]; value.empty())
        value = parts.second;
    }
  }
}

process::Program PluginProgram(const std::vector<std::string>& words,
                               const std::map<std::string, std::string>& environment,
                               const config::Settings& settings) {
  process::Program program = {words, environment};
  std::erase_if(program.environment,
                [](const auto& variable) { return variable.first.starts_with("CSI_SHIM_"); });
  AddVitalVariables(settings.profile, program);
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
  if (settings.private_socket_folder && settings.upstream.empty()) {
    const std::string folder = os::Parent(settings.listen);
    ASSIGN_OR_RETURN(settings.upstream, files.PrivateSocket(settings.listen.substr(folder.size())));
    plugin.bind_mount = {os::Parent(settings.upstream), folder};
    plugin.environment["CSI_ENDPOINT"] = "unix://" + settings.listen;
    return absl::OkStatus();
  }
  if (settings.upstream.empty()) {
    ASSIGN_OR_RETURN(settings.upstream, files.PrivateSocket("/csi.sock"));
  } else {
    RETURN_IF_ERROR(base::Within("the plugin", rpc::CheckSocketFree(settings.upstream)));
    RETURN_IF_ERROR(files.MakeFolders(os::Parent(settings.upstream), 0700));
    unlink(settings.upstream.c_str());  // Not every plugin replaces a stale socket.
  }
  process::MovePath(plugin, settings.listen, settings.upstream);
  plugin.environment["CSI_ENDPOINT"] = "unix://" + settings.upstream;
  return absl::OkStatus();
}

absl::StatusOr<int> CheckAndServe(const config::Sources& sources, const std::string& version,
                                  const std::vector<std::string>& command, const Exit& exit) {
  ASSIGN_OR_RETURN(Launch launch, ReadSettings(sources, !command.empty()));
  launch.version = version;
  config::Settings& settings = launch.settings;
  process::Program plugin = PluginProgram(command, sources.environment, settings);
  if (!command.empty()) RETURN_IF_ERROR(process::FindExecutable(plugin).status());
  RETURN_IF_ERROR(sqlite::CheckFormat(settings.state_dir));

  RuntimeFiles files;
  RETURN_IF_ERROR(files.ClaimSocket(settings.listen));
  RETURN_IF_ERROR(base::Within("the state folder", files.MakeFolders(settings.state_dir, 0700)));
  KeepSettingsFile(launch);
  if (const auto task_dir = sources.environment.find("NOMAD_TASK_DIR");
      task_dir != sources.environment.end() && settings.engine == config::EngineKind::kNomad) {
    const absl::Status offered = reach::OfferRelay(task_dir->second, settings.state_dir);
    if (!offered.ok()) base::Log("other hosts cannot ask this shim: " + base::Why(offered));
  }
  const std::string crash_log = admin::CrashLogIn(settings.state_dir);
  if (command.empty()) {
    admin::AppendCrashOnFatalSignals(crash_log);
    return exit(RunShim(launch, 0));
  }
  launch.plugin_command = plugin.words;

  RETURN_IF_ERROR(PlacePlugin(plugin, settings, files));
  return process::Supervise({.plugin = std::move(plugin),
                             .proxy = [&](pid_t child) { return exit(RunShim(launch, child)); },
                             .grace = *settings.shutdown_timeout,
                             .on_crash = std::bind_front(admin::AppendCrash, crash_log.c_str())});
}

}  // namespace

int Serve(config::Sources sources, const std::vector<std::string>& plugin,
          const std::string& version, const Exit& exit) {
  if (!plugin.empty()) sources.plugin_name = plugin.front();
  const absl::StatusOr<int> status = CheckAndServe(sources, version, plugin, exit);
  return status.ok() ? *status : exit(status.status());
}

}  // namespace shim::serve
