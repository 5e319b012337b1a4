// The table of settings.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "lib/base/status.h"
#include "lib/os/socket.h"
#include "proxy/config/settings.h"
#include "proxy/config/values.h"

namespace shim::config {
namespace {

using core::Mode;
using core::Policy;
using core::Repairs;

template <typename T>
using Parser = std::function<absl::StatusOr<T>(const std::string&)>;

// How values of one kind are shown in help, and read.
template <typename T>
struct Kind {
  std::string label;
  Parser<T> parse;
};

absl::Status Expected(const std::string& what) {
  return absl::InvalidArgumentError("expected " + what);
}

Kind<std::string> Text(std::string label) {
  return {std::move(label), [](const std::string& text) { return text; }};
}

Kind<std::string> Socket() { return {"SOCKET", os::SocketPath}; }

Kind<bool> Boolean() { return {"BOOL", ParseBool}; }

Kind<int> Count(int least, int most) {
  return {"N", [=](const std::string& text) -> absl::StatusOr<int> {
            int count = 0;
            if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) return count;
            return Expected(absl::StrCat("a whole number from ", least, " to ", most));
          }};
}

Kind<int64_t> Size() {
  return {"SIZE", [](const std::string& text) -> absl::StatusOr<int64_t> {
            ASSIGN_OR_RETURN(const int64_t bytes, ParseSize(text));
            if (bytes < 1024) return Expected("at least 1KiB");
            return bytes;
          }};
}

Kind<absl::Duration> Span(absl::Duration least) {
  return {"DURATION", [=](const std::string& text) -> absl::StatusOr<absl::Duration> {
            ASSIGN_OR_RETURN(const absl::Duration span, ParseDuration(text));
            if (span < least) return Expected("at least " + absl::FormatDuration(least));
            return span;
          }};
}

// Zero is refused, because some would mean "never" by it and others "at once".
Kind<std::optional<absl::Duration>> SpanOrNever(absl::Duration least = absl::Seconds(1)) {
  return {"DURATION",
          [=](const std::string& text) -> absl::StatusOr<std::optional<absl::Duration>> {
            const std::string word = absl::AsciiStrToLower(text);
            if (word == "never" || word == "off") return std::optional<absl::Duration>();
            ASSIGN_OR_RETURN(const absl::Duration span, ParseDuration(text));
            if (span < least)
              return Expected("\"never\" or at least " + absl::FormatDuration(least));
            return std::optional(span);
          }};
}

template <typename T>
Kind<T> Choice(const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  return {absl::StrJoin(names, "|"), [=](const std::string& text) -> absl::StatusOr<T> {
            for (const auto& choice : choices) {
              if (choice.first == absl::AsciiStrToLower(text)) return choice.second;
            }
            return Expected("one of " + absl::StrJoin(names, ", "));
          }};
}

Kind<Mode> Switch() {
  return {"on|report|off", [](const std::string& text) -> absl::StatusOr<Mode> {
            if (absl::AsciiStrToLower(text) == "report") return Mode::kReport;
            const absl::StatusOr<bool> on = ParseBool(text);
            if (!on.ok()) return Expected("one of on, report, off");
            return *on ? Mode::kOn : Mode::kOff;
          }};
}

Kind<std::vector<std::string>> List() {
  return {"LIST", [](const std::string& text) {
            std::vector<std::string> words = absl::StrSplit(text, ',', absl::SkipWhitespace());
            for (std::string& word : words) absl::StripAsciiWhitespace(&word);
            return words;
          }};
}

Kind<core::HiddenCapabilities> Capabilities() {
  using Hidden = core::HiddenCapabilities;
  return {"LIST", [](const std::string& text) -> absl::StatusOr<Hidden> {
            const auto choice = Choice<bool Hidden::*>({{"snapshots", &Hidden::snapshots},
                                                        {"clones", &Hidden::clones},
                                                        {"resize", &Hidden::resize},
                                                        {"none", nullptr}});
            ASSIGN_OR_RETURN(const std::vector<std::string> words, List().parse(text));
            Hidden hidden;
            for (const std::string& word : words) {
              ASSIGN_OR_RETURN(const auto field, choice.parse(word));
              if (field != nullptr) hidden.*field = true;
            }
            return hidden;
          }};
}

Kind<std::string> Address() {
  return {"HOST:PORT", [](const std::string& text) -> absl::StatusOr<std::string> {
            const size_t colon = text.rfind(':');
            if (colon != std::string::npos && text.find('/') == std::string::npos &&
                Count(0, 65535).parse(text.substr(colon + 1)).ok()) {
              return text;
            }
            return Expected("HOST:PORT, such as 127.0.0.1:9810");
          }};
}

Kind<std::string> Owner() {
  return {"UID:GID", [](const std::string& text) -> absl::StatusOr<std::string> {
            const std::vector<std::string> ids = absl::StrSplit(text, absl::MaxSplits(':', 1));
            for (const std::string& id : ids) {
              uint32_t number = 0;
              if (!absl::SimpleAtoi(id, &number)) return Expected("numbers, such as 1000:1000");
            }
            return text;
          }};
}

Kind<std::string> Permissions() {
  return {"OCTAL", [](const std::string& text) -> absl::StatusOr<std::string> {
            const size_t most = text.starts_with('0') ? 5 : 4;
            const bool octal = text.find_first_not_of("01234567") == std::string::npos;
            if (octal && text.size() >= 3 && text.size() <= most) return text;
            return Expected("an octal mode, such as 0770");
          }};
}

// A field of Settings or of one of its parts.
template <typename T>
T& FieldOf(Settings& settings, T Settings::*field) {
  return settings.*field;
}
template <typename T>
T& FieldOf(Settings& settings, T Policy::*field) {
  return settings.policy.*field;
}
template <typename T>
T& FieldOf(Settings& settings, T Repairs::*field) {
  return settings.policy.repairs.*field;
}
template <typename T>
T& FieldOf(Settings& settings, T VolumeDefaults::*field) {
  return settings.volume.*field;
}

template <typename Field, typename T>
Description Setting(const std::string& name, Field field, const Kind<T>& kind, const char* fallback,
                    const char* help) {
  return {name, kind.label, fallback, help,
          [field, parse = kind.parse](const std::string& text, Settings& settings) -> absl::Status {
            ASSIGN_OR_RETURN(FieldOf(settings, field), parse(text));
            return absl::OkStatus();
          }};
}

Description FenceUrl() {
  return {"fence-url",
          "URL",
          "",
          "A service that switches a node off, so that its volumes can fail over",
          [](const std::string& text, Settings& settings) -> absl::Status {
            ASSIGN_OR_RETURN(settings.fence_url, http::ParseUrl(text));
            settings.policy.has_fence_service = true;
            return absl::OkStatus();
          },
          /*secret=*/true};
}

std::vector<Description> ServingRows() {
  const auto engines = Choice<EngineKind>({{"auto", EngineKind::kAuto},
                                           {"swarm", EngineKind::kSwarm},
                                           {"nomad", EngineKind::kNomad},
                                           {"none", EngineKind::kNone}});
  return {
      Setting("listen", &Settings::listen, Socket(), "",
              "Where the engine connects; CSI_ENDPOINT if not given"),
      Setting("upstream", &Settings::upstream, Socket(), "",
              "Where the plugin listens; a private path if the shim starts the plugin"),
      Setting("private-socket-folder", &Settings::private_socket_folder, Boolean(), "false",
              "Whether the plugin sees a folder of its own in place of the listen socket's"),
      Setting("state-dir", &Settings::state_dir, Text("DIR"), "",
              "The folder for the ledger, the trace and the admin socket"),
      Setting("engine", &Settings::engine, engines, "auto", "The engine that calls the plugin"),
      Setting("profile", &Settings::profile, Text("NAME"), "",
              "A built-in profile, or none; chosen by the plugin's name if not given"),
      Setting("config", &Settings::file, Text("FILE"), "", "A TOML file of settings"),
      Setting("secrets-file", &Settings::secrets_file, Text("FILE"), "",
              "A TOML file of the secrets and mount flags that the engine does not send"),
      Setting("trace", &Settings::trace, Text("FILE"), "",
              "The trace file; in the state folder if not given"),
      Setting("trace-file-size", &Settings::trace_file_bytes, Size(), "8MiB",
              "The size at which the trace is rotated"),
      Setting("trace-files", &Settings::trace_files, Count(1, 100), "4",
              "How many trace files are kept, the current one included"),
      Setting("metrics", &Settings::metrics, Address(), "",
              "Where to serve Prometheus metrics; off if not given"),
      Setting("plugin-timeout", &Settings::plugin_timeout, Span(absl::Milliseconds(10)), "2m",
              "How long the plugin may take to answer for the first time"),
      Setting("shutdown-timeout", &Settings::shutdown_timeout, Span(absl::ZeroDuration()), "",
              "How long calls in flight may take after SIGTERM; 8s under Swarm and else 30s if not "
              "given"),
      Setting("node-id", &Settings::node_id, Text("TEXT"), "",
              "What {node-id} in the plugin's command stands for; the host's name if not given"),
      Setting("driver", &Settings::driver, Text("NAME"), "",
              "The plugin's name in Swarm or its ID in Nomad, where the shim cannot find it out"),
      Setting("docker-host", &Settings::docker_host, Text("URL"), "",
              "Docker's API, or none; DOCKER_HOST or /var/run/docker.sock if not given"),
      Setting("watch-interval", &Settings::watch_interval, Span(absl::Milliseconds(10)), "2s",
              "The pause between two polls of the engine's API"),
  };
}

std::vector<Description> PolicyRows() {
  const auto orders = Choice<core::Order>({{"node", core::Order::kNode},
                                           {"controller", core::Order::kController},
                                           {"plugin", core::Order::kPlugin}});
  return {
      Setting(
          "order", &Policy::order, orders, "node",
          "What runs one at a time: a node's attaches, controller calls, or all changing calls"),
      Setting("max-in-flight", &Policy::max_in_flight, Count(0, 1000000), "0",
              "How many changing calls the plugin gets at once; 0 is no cap"),
      Setting("queue-limit", &Policy::queue_limit, Count(1, 1000000), "4096",
              "How many changing calls may wait or be under way"),
      Setting("call-timeout", &Policy::call_timeout, Span(absl::Milliseconds(10)), "10m",
              "When a call that the plugin does not answer is given up"),
      Setting("defer-after", &Policy::defer_after, SpanOrNever(absl::Milliseconds(100)), "500ms",
              "When a slow controller call goes on in the background, so that others can pass"),
      Setting("settle-time", &Policy::settle_time, Span(absl::ZeroDuration()), "1m",
              "How long a call whose outcome was lost may still take effect"),
      Setting("abandon-time", &Policy::abandon_time, Span(absl::ZeroDuration()), "10s",
              "How long a stage that nobody waits for is kept for the engine's retry"),
      Setting("failover-after", &Policy::failover_after, SpanOrNever(), "30s",
              "How long a node is down before its volumes fail over, where a proof can be had"),
      FenceUrl(),
      Setting("node-gone-after", &Policy::node_gone_after, SpanOrNever(), "never",
              "When they move without a proof; a node that is only cut off may still write"),
      Setting("down-node-detach", &Policy::hold_down_node_detach,
              Choice<bool>({{"hold", true}, {"pass", false}}), "hold",
              "Whether Nomad may take a volume from a node that is down, and may still write"),
      Setting("topology", &Policy::ignore_topology,
              Choice<bool>({{"enforce", false}, {"ignore", true}}), "enforce",
              "Whether a volume in Swarm is kept to the nodes that the plugin says can reach it"),
      Setting("mount-check-interval", &Policy::mount_check_interval, SpanOrNever(), "15s",
              "The pause between two checks of each mounted volume"),
      Setting("trust-volume-condition", &Policy::trust_volume_condition, Boolean(), "true",
              "Whether such a check also asks the plugin for the volume's condition"),
  };
}

// What a profile knows of its plugin.
std::vector<Description> PluginRows() {
  const auto imports = Choice<core::ImportCheck>({{"true", core::ImportCheck::kAsAsked},
                                                  {"single-node", core::ImportCheck::kSingleNode},
                                                  {"false", core::ImportCheck::kNothing}});
  return {
      Setting("detach-fences", &Policy::detach_fences, Boolean(), "false",
              "Whether a detach shuts a node out of a single-node volume, even if it still runs"),
      Setting("detach-not-found-ok", &Policy::detach_not_found_ok, Boolean(), "false",
              "Whether NOT_FOUND from a detach means that the volume is detached"),
      Setting("idempotent-create", &Policy::idempotent_create, Boolean(), "",
              "Whether the plugin gives the same volume when CreateVolume is sent again"),
      Setting("max-name-length", &Policy::max_name_length, Count(0, 1000000), "0",
              "The longest volume name that the plugin tells apart from others; 0 is no limit"),
      Setting("hide-capabilities", &Policy::hidden, Capabilities(), "none",
              "What the plugin offers and must not be asked for: snapshots, clones or resize"),
      Setting(
          "place-options", &Policy::place_options, List(), "",
          "The volume options that choose a folder, which a copy must not share with its source"),
      Setting("snapshot-options", &Policy::snapshot_options, List(), "",
              "The volume options that the plugin also needs for a snapshot"),
      Setting("restore-owners-flag", &Policy::restore_owners_flag, Text("FLAG"), "",
              "A flag of the plugin's without which its restores lose owners and modes"),
      Setting("snapshots-copy-files", &Policy::snapshots_copy_files, Boolean(), "false",
              "Whether a snapshot only copies live files, and so is not crash-consistent"),
      Setting("size-is-nominal", &Policy::size_is_nominal, Boolean(), "false",
              "Whether a volume's size limits nothing, so that a resize would change nothing"),
      Setting("confirm-imports", &Policy::confirm_imports, imports, "true",
              "Whether the plugin has to confirm a disk that is imported, or only for one node"),
      Setting(
          "names-are-shared", &Policy::names_are_shared, Boolean(), "false",
          "Whether a create gives any disk of that name in the account, even another cluster's"),
  };
}

std::vector<Description> VolumeRows() {
  return {
      Setting("volume-fs-type", &VolumeDefaults::fs_type, Text("TYPE"), "",
              "The file system of volumes that name none"),
      Setting("volume-mount-flags", &VolumeDefaults::mount_flags, Text("LIST"), "",
              "The mount flags of volumes that name none, separated by commas"),
      Setting("volume-owner", &VolumeDefaults::owner, Owner(), "",
              "The owner of a volume's root folder"),
      Setting("volume-mode", &VolumeDefaults::mode, Permissions(), "",
              "The mode of a volume's root folder"),
  };
}

}  // namespace

const std::vector<Description>& Descriptions() {
  static const std::vector<Description> kRows = [] {
    std::vector<Description> rows = ServingRows();
    for (Description& row : PolicyRows()) rows.push_back(std::move(row));
    for (Description& row : PluginRows()) rows.push_back(std::move(row));
    for (const core::RepairSetting& repair : core::kRepairSettings)
      rows.push_back(
          Setting(std::string("repair-") + repair.name, repair.mode, Switch(), "on", repair.help));
    for (Description& row : VolumeRows()) rows.push_back(std::move(row));
    return rows;
  }();
  return kRows;
}

}  // namespace shim::config
