#include "engines/swarm/api/entries.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::At;
using http::Flag;
using http::Json;
using http::Number;
using http::Text;

constexpr size_t kLongestError = 1000;

Json Spec(const std::string& driver, const std::string& role, const std::string& key,
          const Json& entry) {
  return EntrySpec(driver, role, key, http::Dump(entry));
}

// Null unless it is such an entry, in a format that this shim knows.
Json EntryOf(const Json& config, const std::string& driver, const std::string& role) {
  const Json& labels = At(config, {"Spec", "Labels"});
  if (Text(labels, {kDriverLabel}) != driver || Text(labels, {kRoleLabel}) != role ||
      Text(labels, {kFormatLabel}) != kFormat) {
    return nullptr;
  }
  return http::ParseJson(Text(labels, {kEntryLabel})).value_or(Json());
}

}  // namespace

Json EntrySpec(const std::string& driver, const std::string& role, const std::string& key,
               const std::string& entry) {
  Json labels = Labels(driver, role);
  labels[kEntryLabel] = entry;
  return {{"Name", absl::StrCat("csi-shim-", role, "-", Mark(driver), "-", Mark(key))},
          {"Labels", labels},
          {"Data", absl::Base64Escape("See the labels.\n")}};
}

Read<swarm::Unfinished> ReadUnfinished(const Json& config, const std::string& /*driver*/) {
  const Json entry = EntryOf(config, Text(config, {"Spec", "Labels", kDriverLabel}), "unfinished");
  if (!entry.is_object()) return std::nullopt;
  return swarm::Unfinished{Text(entry, {"volume"})};
}

Json DiskSpec(const std::string& driver, const swarm::Disk& disk) {
  Json entry = {{"id", disk.csi_id},
                {"size", disk.size},
                {"asked", disk.asked},
                {"disk_due", disk.disk_due},
                {"file_system_due", disk.file_system_due},
                {"error", disk.error.substr(0, kLongestError)}};
  if (disk.kept) {
    entry["kept"] = {{"capacity", disk.kept->capacity},
                     {"context", disk.kept->context},
                     {"topology", disk.kept->topology}};
  }
  return Spec(driver, "disk", disk.csi_id, entry);
}

Read<swarm::Disk> ReadDisk(const Json& config, const std::string& driver) {
  const Json entry = EntryOf(config, driver, "disk");
  swarm::Disk disk = {.config_id = Text(config, {"ID"}),
                      .version = Number(config, {"Version", "Index"}),
                      .csi_id = Text(entry, {"id"}),
                      .size = Number(entry, {"size"}),
                      .asked = Number(entry, {"asked"}),
                      .disk_due = Flag(entry, {"disk_due"}),
                      .file_system_due = Flag(entry, {"file_system_due"}),
                      .error = Text(entry, {"error"})};
  if (disk.csi_id.empty()) return std::nullopt;
  if (const Json& kept = At(entry, {"kept"}); kept.is_object()) {
    disk.kept = {disk.csi_id, Number(kept, {"capacity"}), ContextOf(At(kept, {"context"}))};
    for (const Json& place : http::Items(kept, {"topology"}))
      disk.kept->topology.push_back(ContextOf(place));
  }
  return disk;
}

Json HandoverSpec(const std::string& driver, const swarm::Handover& handover) {
  return Spec(driver, "handover", handover.csi_id + " " + handover.csi_node,
              {{"id", handover.csi_id}, {"node", handover.csi_node}});
}

Read<swarm::Handover> ReadHandover(const Json& config, const std::string& driver) {
  const Json entry = EntryOf(config, driver, "handover");
  if (!entry.is_object()) return std::nullopt;
  return swarm::Handover{Text(config, {"ID"}), Text(entry, {"id"}), Text(entry, {"node"})};
}

Json ClaimSpec(const std::string& driver, const swarm::ContainerClaim& claim) {
  return Spec(driver, "claim", claim.volume + " " + claim.node_id,
              {{"volume", claim.volume},
               {"node", claim.node_id},
               {"container_id", claim.container_id},
               {"container", claim.container},
               {"writes", claim.writes},
               {"running", claim.running}});
}

Read<swarm::ContainerClaim> ReadClaim(const Json& config, const std::string& driver) {
  const Json entry = EntryOf(config, driver, "claim");
  if (!entry.is_object()) return std::nullopt;
  return swarm::ContainerClaim{.config_id = Text(config, {"ID"}),
                               .version = Number(config, {"Version", "Index"}),
                               .volume = Text(entry, {"volume"}),
                               .node_id = Text(entry, {"node"}),
                               .container_id = Text(entry, {"container_id"}),
                               .container = Text(entry, {"container"}),
                               .writes = Flag(entry, {"writes"}),
                               .running = Flag(entry, {"running"})};
}

Json FailoverSpec(const std::string& driver, const core::Failover& failover) {
  return Spec(driver, "failover", failover.name, core::Encode(failover));
}

Read<core::Failover> ReadFailover(const Json& config, const std::string& driver) {
  absl::StatusOr<core::Failover> failover =
      core::DecodeFailover(ContextOf(EntryOf(config, driver, "failover")));
  if (!failover.ok()) return std::nullopt;
  failover->store_id = Text(config, {"ID"});
  failover->version = Number(config, {"Version", "Index"});
  return *std::move(failover);
}

Json SnapshotSpec(const std::string& driver, const swarm::VolumeSnapshot& snapshot) {
  return Spec(driver, "snapshot", snapshot.name,
              {{"name", snapshot.name},
               {"volume", snapshot.volume},
               {"source_id", snapshot.source_id},
               {"secret_ids", snapshot.secrets},
               {"automatic", snapshot.automatic},
               {"state", Name(snapshot.state)},
               {"removed", snapshot.removed},
               {"id", snapshot.csi_id},
               {"size", snapshot.size},
               {"options", snapshot.options},
               {"absent", snapshot.absent},
               {"given_up", snapshot.given_up},
               {"error", snapshot.error.substr(0, kLongestError)}});
}

Read<swarm::VolumeSnapshot> ReadSnapshot(const Json& config, const std::string& driver) {
  using State = swarm::VolumeSnapshot::State;
  const Json entry = EntryOf(config, driver, "snapshot");
  for (const State state : {State::kTaking, State::kReady, State::kFailed}) {
    if (Text(entry, {"state"}) != Name(state)) continue;
    return swarm::VolumeSnapshot{
        .config_id = Text(config, {"ID"}),
        .version = Number(config, {"Version", "Index"}),
        .created = TimeOf(At(config, {"CreatedAt"})).value_or(absl::UnixEpoch()),
        .name = Text(entry, {"name"}),
        .volume = Text(entry, {"volume"}),
        .source_id = Text(entry, {"source_id"}),
        .secrets = ContextOf(At(entry, {"secret_ids"})),
        .automatic = Flag(entry, {"automatic"}),
        .state = state,
        .removed = Flag(entry, {"removed"}),
        .csi_id = Text(entry, {"id"}),
        .size = Number(entry, {"size"}),
        .error = Text(entry, {"error"}),
        .options = ContextOf(At(entry, {"options"})),
        .absent = Flag(entry, {"absent"}),
        .given_up = Flag(entry, {"given_up"})};
  }
  return std::nullopt;
}

}  // namespace shim::swarm_api
