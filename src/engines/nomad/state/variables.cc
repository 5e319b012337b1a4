#include "engines/nomad/state/variables.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "lib/base/status.h"

namespace shim::nomad {
namespace {

constexpr char kFormat[] = "1";
// Nomad limits a Variable's size.
constexpr size_t kLongestError = 1000;
constexpr size_t kLongestUsers = 32'000;

std::string ItemOf(const Variable& variable, const std::string& name) {
  const auto item = variable.items.find(name);
  return item == variable.items.end() ? "" : item->second;
}

absl::Status CheckItems(const Variable& variable, std::initializer_list<std::string> required) {
  if (const std::string format = ItemOf(variable, "format"); format != kFormat) {
    return absl::UnimplementedError("it has format \"" + format + "\", and this shim reads " +
                                    kFormat);
  }
  for (const std::string& name : required) {
    if (ItemOf(variable, name).empty()) return absl::DataLossError("it has no item " + name);
  }
  return absl::OkStatus();
}

// CSI allows no comma in a secret's name.
void PutSecretNames(const std::optional<std::vector<std::string>>& names, Items& items) {
  if (names) items["secret_names"] = absl::StrJoin(*names, ",");
}

std::optional<std::vector<std::string>> SecretNamesIn(const Variable& variable) {
  const auto item = variable.items.find("secret_names");
  if (item == variable.items.end()) return std::nullopt;
  return std::vector<std::string>(absl::StrSplit(item->second, ',', absl::SkipEmpty()));
}

}  // namespace

Items Encode(const Attachment& attachment) {
  Items items = {{"format", kFormat},
                 {"volume_id", attachment.volume_id},
                 {"node", attachment.node},
                 {"node_id", attachment.node_id},
                 {"settled", attachment.settled ? "true" : "false"}};
  PutSecretNames(attachment.secret_names, items);
  if (!attachment.error.empty()) items["error"] = attachment.error.substr(0, kLongestError);
  if (attachment.released) items["released"] = "true";
  return items;
}

Items Encode(const Mount& mount) {
  Items items = {{"format", kFormat},
                 {"volume_id", mount.volume_id},
                 {"node", mount.node},
                 {"node_id", mount.node_id},
                 {"error", mount.error.substr(0, kLongestError)}};
  if (mount.read_only) items["read_only"] = "true";
  if (mount.revoked) items["revoked"] = "true";
  if (mount.fenced) items["fenced"] = "true";
  for (const std::string& path : mount.users) {
    if (items["users"].size() < kLongestUsers) items["users"] += path + "\n";
  }
  return items;
}

Items Encode(const SavedVolume& saved) {
  Items items = {
      {"format", kFormat},          {"namespace", saved.name().space},
      {"id", saved.name().id},      {"volume_id", saved.withheld.csi_id},
      {"registration", saved.spec}, {"mount_flags", saved.withheld.mount_flags ? "true" : "false"}};
  PutSecretNames(saved.withheld.secret_names, items);
  return items;
}

Items Encode(const Holder& holder, absl::Duration uptime) {
  return {{"format", kFormat},
          {"holder", holder.process},
          {"node_id", holder.node_id},
          {"uptime", absl::FormatDuration(uptime)}};
}

absl::StatusOr<Attachment> DecodeAttachment(const Variable& variable) {
  RETURN_IF_ERROR(CheckItems(variable, {"volume_id", "node", "settled"}));
  return Attachment{.volume_id = ItemOf(variable, "volume_id"),
                    .node = ItemOf(variable, "node"),
                    .node_id = ItemOf(variable, "node_id"),
                    .settled = ItemOf(variable, "settled") == "true",
                    .secret_names = SecretNamesIn(variable),
                    .error = ItemOf(variable, "error"),
                    .released = ItemOf(variable, "released") == "true",
                    .index = variable.index};
}

absl::StatusOr<Mount> DecodeMount(const Variable& variable) {
  RETURN_IF_ERROR(CheckItems(variable, {"volume_id", "node", "node_id"}));
  return Mount{.volume_id = ItemOf(variable, "volume_id"),
               .node = ItemOf(variable, "node"),
               .node_id = ItemOf(variable, "node_id"),
               .error = ItemOf(variable, "error"),
               .read_only = ItemOf(variable, "read_only") == "true",
               .users = absl::StrSplit(ItemOf(variable, "users"), '\n', absl::SkipEmpty()),
               .revoked = ItemOf(variable, "revoked") == "true",
               .fenced = ItemOf(variable, "fenced") == "true",
               .index = variable.index,
               .path = variable.path};
}

absl::StatusOr<SavedVolume> DecodeSavedVolume(const Variable& variable) {
  RETURN_IF_ERROR(
      CheckItems(variable, {"namespace", "id", "volume_id", "registration", "mount_flags"}));
  return SavedVolume{.spec = ItemOf(variable, "registration"),
                     .withheld = {.volume = {ItemOf(variable, "namespace"), ItemOf(variable, "id")},
                                  .csi_id = ItemOf(variable, "volume_id"),
                                  .secret_names = SecretNamesIn(variable),
                                  .mount_flags = ItemOf(variable, "mount_flags") != "false"}};
}

absl::StatusOr<StoredFailover> DecodeFailover(const Variable& variable) {
  ASSIGN_OR_RETURN(core::Failover failover, core::DecodeFailover(variable.items));
  failover.store_id = variable.path;
  failover.version = static_cast<int64_t>(variable.index);
  return StoredFailover{std::move(failover), variable.index};
}

Holder HolderOf(const Variable& lease) {
  if (!CheckItems(lease, {}).ok()) return {};
  return {ItemOf(lease, "holder"), ItemOf(lease, "node_id")};
}

}  // namespace shim::nomad
