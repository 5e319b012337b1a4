#include "commands/serve/launch.h"

#include "commands/serve/engines.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/rpc/socket.h"
#include "proxy/config/document.h"
#include "proxy/config/secrets.h"
#include "proxy/csi/options.h"
#include "proxy/sqlite/store.h"

namespace shim::serve {
namespace {

// The number is the copy's format: the file's bytes as they were.
constexpr char kLastGoodFile[] = "/last-good-settings.1.toml";

absl::StatusOr<config::Settings> LoadAndCheck(const config::Sources& sources, bool starts_plugin) {
  ASSIGN_OR_RETURN(config::Settings settings, config::Load(sources));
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
  Locate(settings);
  return settings;
}

bool HasServedBefore(const config::Settings& settings) {
  return os::Exists(sqlite::PathIn(settings.state_dir));
}

// Nothing unless the file is what is wrong, and the state folder can be found without it.
std::optional<Launch> WithoutFile(config::Sources sources, bool starts_plugin,
                                  const absl::Status& error) {
  sources.other_file = "";
  absl::StatusOr<config::Settings> bare = config::Load(sources);
  if (!bare.ok() || bare->file.empty()) return std::nullopt;
  Locate(*bare);
  if (!HasServedBefore(*bare)) return std::nullopt;
  for (const std::string& file : {bare->state_dir + kLastGoodFile, std::string()}) {
    sources.other_file = file;
    const absl::StatusOr<config::Settings> settings = LoadAndCheck(sources, starts_plugin);
    if (!settings.ok()) continue;
    return Launch{sources, *settings,
                  core::Notice{"settings",
                               "the settings file " + bare->file + " is wrong, so the shim runs " +
                                   (file.empty() ? "without it" : "with its last good contents") +
                                   ": " + base::Why(error),
                               "mend it; the shim reads it again when the plugin next starts"}};
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Launch> ReadSettings(const config::Sources& sources, bool starts_plugin) {
  const absl::StatusOr<config::Settings> settings = LoadAndCheck(sources, starts_plugin);
  const std::optional<Launch> launch = settings.ok()
                                           ? Launch{sources, *settings}
                                           : WithoutFile(sources, starts_plugin, settings.status());
  if (!launch) return settings.status();
  if (!launch->settings.secrets_file.empty() && !HasServedBefore(launch->settings))
    RETURN_IF_ERROR(config::ReadSecrets(launch->settings.secrets_file).status());
  return *launch;
}

void KeepSettingsFile(const Launch& launch) {
  if (launch.bad_file || launch.settings.file.empty()) return;
  const std::string copy = launch.settings.state_dir + kLastGoodFile;
  const absl::StatusOr<std::string> text = config::ReadConfigFile(launch.settings.file);
  if (text.ok() && text != config::ReadConfigFile(copy)) os::WriteFile(copy, *text).IgnoreError();
}

}  // namespace shim::serve
