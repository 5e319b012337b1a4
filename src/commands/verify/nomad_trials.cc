#include "commands/verify/nomad_trials.h"

#include <absl/time/clock.h>

#include "commands/disks/nomad_calls.h"
#include "commands/verify/local_shim.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "proxy/config/settings.h"

namespace shim::verify {
namespace {

using http::Json;

constexpr absl::Duration kPoll = absl::Milliseconds(50);
constexpr absl::Duration kReadyPoll = absl::Seconds(2);
constexpr base::Version kFirstToExpand = {1, 6, 3};

bool Supports(const Json& plugin, const char* capability) {
  return std::ranges::any_of(http::Members(plugin, {"Controllers"}), [&](const auto& controller) {
    return http::Flag(controller.second, {"ControllerInfo", capability});
  });
}

absl::Status CheckPatience(const disks::Patience& patience, const std::string& awaited) {
  if (patience.interrupted()) return absl::CancelledError("interrupted");
  if (absl::Now() < patience.deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("timed out: " + awaited);
}

}  // namespace

NomadTrials::NomadTrials(NomadVolume& volume)
    : volume_(volume),
      profile_(config::Load({.plugin_name = http::Text(volume.plugin_, {"Provider"})})
                   .value_or(config::Settings())
                   .policy) {
  // A controller's shim on this host knows the operator's settings, and whether it grows online.
  const api::Report report = ShimReport(volume.options().driver);
  const auto own = std::ranges::find_if(
      report.shims(), [](const api::Shim& shim) { return shim.controller() && shim.has_offers(); });
  if (own != report.shims().end()) {
    offers_ = own->offers();
  } else {
    offers_.set_snapshots(!profile_.hidden.snapshots);
    offers_.set_clones(!profile_.hidden.clones);
    offers_.set_resize(!profile_.hidden.resize && !profile_.size_is_nominal);
    offers_.set_restore_drops_owners(!profile_.restore_owners_flag.empty());
  }
  const bool expands = std::ranges::all_of(volume.nodes_, [](const auto& node) {
    return base::ParseVersion(http::Text(node.second, {"Version"})) >= kFirstToExpand;
  });
  const Json& plugin = volume.plugin_;
  offers_.set_usage(false);
  offers_.set_snapshots(offers_.snapshots() && Supports(plugin, "SupportsCreateDeleteSnapshot"));
  offers_.set_clones(offers_.clones() && Supports(plugin, "SupportsClone"));
  offers_.set_resize(offers_.resize() && expands && Supports(plugin, "SupportsExpand"));
  // Nomad sends no secrets when it has a node grow a mounted volume.
  offers_.set_online_resize(offers_.online_resize() && offers_.resize() &&
                            !volume.nomad_.secrets.secrets);
}

absl::Status NomadTrials::AwaitAnswer(const disks::Patience& patience) {
  for (;; absl::SleepFor(kPoll)) {
    ASSIGN_OR_RETURN(const bool answered, volume_.IsAnswered());
    if (answered) break;
    RETURN_IF_ERROR(CheckPatience(patience, "the plugin has not answered"));
  }
  for (const Json& snapshot : http::Items(volume_.reply_, {"Snapshots"}))
    snapshot_id_ = http::Text(snapshot, {"ID"});
  return absl::OkStatus();
}

absl::Status NomadTrials::Resize(const disks::Patience& patience) {
  const int64_t bytes =
      std::max(http::Number(volume_.volume_, {"Capacity"}), volume_.options().bytes) + kGrowth;
  nomad_api::Call call = volume_.CreateCall(bytes, 0);
  call.what = "grow the volume";
  volume_.Ask(call);
  return AwaitAnswer(patience);
}

absl::Status NomadTrials::CreateSnapshot(const disks::Patience& patience) {
  const VolumeOptions& options = volume_.options();
  core::Context parameters;
  for (const std::string& key : profile_.snapshot_options) {
    if (options.parameters.contains(key)) parameters[key] = options.parameters.at(key);
  }
  for (;; absl::SleepFor(kReadyPoll)) {
    volume_.Ask(
        disks::SnapshotCall(volume_.full_name(), options.driver, options.name + "-s", parameters));
    RETURN_IF_ERROR(AwaitAnswer(patience));
    const Json::array_t& taken = http::Items(volume_.reply_, {"Snapshots"});
    if (taken.empty()) return absl::UnknownError("Nomad's answer has no snapshot");
    if (http::Flag(taken.front(), {"IsReady"})) return absl::OkStatus();
    RETURN_IF_ERROR(CheckPatience(patience, "the snapshot is not ready"));
  }
}

absl::Status NomadTrials::RemoveSnapshot(const disks::Patience& patience) {
  if (absl::Status open = AwaitAnswer(patience); volume_.answer_.valid()) return open;
  if (snapshot_id_.empty()) return absl::OkStatus();
  volume_.Ask(
      disks::DeleteSnapshotCall(volume_.options().driver, snapshot_id_, volume_.nomad_.secrets));
  return AwaitAnswer(patience);
}

std::string NomadTrials::SnapshotRemovalCommand() const {
  const std::string plugin = base::Quoted(volume_.options().driver);
  if (snapshot_id_.empty()) return "nomad volume snapshot list -plugin " + plugin;
  return "nomad volume snapshot delete " + plugin + " " + base::Quoted(snapshot_id_);
}

std::unique_ptr<ScratchVolume> NomadTrials::Copy(const std::string& kind, const std::string& field,
                                                 const std::string& source) const {
  VolumeOptions options = CopyOf(volume_.options(), kind);
  options.bytes = http::Number(volume_.volume_, {"Capacity"});
  NomadOptions nomad = volume_.nomad_;
  nomad.source = {{field, source}};
  return std::make_unique<NomadVolume>(std::move(options), std::move(nomad));
}

}  // namespace shim::verify
