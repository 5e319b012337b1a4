// What the shim reads from files and the command line.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/mman.h>
#include <unistd.h>

#include "commands/wrap/contents.h"
#include "commands/wrap/plugin_config.h"
#include "engines/nomad/api/task.h"
#include "engines/nomad/state/names.h"
#include "fuzz/targets.h"
#include "lib/base/status.h"
#include "lib/http/endpoint.h"
#include "lib/os/mounts.h"
#include "lib/os/socket.h"
#include "lib/process/program.h"
#include "proxy/config/secrets.h"
#include "proxy/config/settings.h"
#include "proxy/csi/options.h"

namespace shim::fuzz {
namespace {

// A sparse or compressed file can stand for any number of bytes.
tar::Source UpToAMegabyte(const tar::Source& content, size_t& total) {
  return [&content, &total]() -> absl::StatusOr<std::string_view> {
    ASSIGN_OR_RETURN(const std::string_view piece, content());
    total += piece.size();
    if (total > (1 << 20)) return absl::OutOfRangeError("enough");
    return piece;
  };
}

bool StaysInside(const std::string& path) {
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  return !path.starts_with('/') && std::count(parts.begin(), parts.end(), "..") == 0;
}

}  // namespace

void Config(const std::string& input) {
  const os::Descriptor file(memfd_create("config", 0));
  MUST_HOLD(os::WriteAll(file.get(), input, "config").ok());
  const auto settings =
      config::Load({.flags = {{"config", absl::StrCat("/proc/self/fd/", file.get())}}});
  MUST_HOLD(settings.ok() || absl::IsInvalidArgument(settings.status()));
  if (settings.ok()) {
    MUST_HOLD(settings->policy.queue_limit > 0 && settings->watch_interval > absl::ZeroDuration());
    csi::ParseOptions(settings->volume).IgnoreError();
  }
  config::ParseSecrets(input, "secrets.toml").IgnoreError();
  if (const auto plugin = wrap::ParsePluginConfig(input, "config.json"); plugin.ok()) {
    MUST_HOLD(wrap::ParsePluginConfig(http::Dump(*plugin), "config.json").ok());
  }
}

void Socket(const std::string& input) {
  http::ParseEndpoint(input).IgnoreError();
  const absl::StatusOr<std::string> path = os::SocketPath(input);
  if (!path.ok()) return;
  MUST_HOLD(path->starts_with('/') && path->find('\0') == std::string::npos);
  MUST_HOLD(os::SocketPath("unix://" + *path) == path);
  process::Program program = {{"--endpoint=unix://" + *path}};
  process::MovePath(program, *path, "/private.sock");
  MUST_HOLD(program.words.front().find("/private.sock") != std::string::npos);
}

void Mounts(const std::string& input) {
  const absl::StatusOr<core::MountTable> table = os::ParseMounts(input);
  if (!table.ok()) return;
  nomad_api::FindPluginFolder(*table);
  for (const core::Mount& mount : *table) {
    MUST_HOLD(core::IsMounted(*table, mount.path));
    os::IsShared(input, mount.path).IgnoreError();
    for (const std::string& publish : core::PublishesOf(*table, {nomad::kLayout}, mount.path, {})) {
      MUST_HOLD(publish != mount.path);
    }
  }
}

void Archive(const std::string& input) {
  size_t total = 0;
  const auto contents = wrap::Contents::Of([&](const tar::Visitor& visit) {
    return tar::ReadArchive(tar::TextSource(input),
                            [&](const tar::Entry& entry, const auto& content) {
                              MUST_HOLD(StaysInside(entry.path) && StaysInside(entry.hardlink));
                              return visit(entry, UpToAMegabyte(content, total));
                            });
  });
  if (contents.ok()) contents->CheckProgram("plugin", "/bin:/usr/bin", "/").IgnoreError();
}

}  // namespace shim::fuzz
