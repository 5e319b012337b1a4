#include "proxy/csi/amend.h"

#include <algorithm>
#include <array>

#include "core/model/places.h"

namespace shim::csi {
namespace {

// Where two hold the same key, the later wins.
constexpr std::array kOptionFields = {"parameters", "mutable_parameters", "volume_context"};
constexpr std::array kContextFields = {"volume_context", "publish_context"};

bool IsOwnKey(const core::Context::value_type& entry) {
  return entry.first.starts_with(core::kOwnKeyPrefix);
}

}  // namespace

core::Context OwnKeysIn(const Message& message) {
  core::Context keys;
  for (const char* field : kContextFields)
    std::ranges::copy_if(MapIn(message, field), std::inserter(keys, keys.end()), IsOwnKey);
  return keys;
}

bool RemoveOwnKeys(Message& message) {
  bool changed = false;
  for (const char* field : kContextFields) {
    core::Context map = MapIn(message, field);
    if (std::erase_if(map, IsOwnKey) > 0) changed |= SetMap(message, field, map);
  }
  return changed;
}

core::Context OptionKeysIn(const Message& message) {
  core::Context keys;
  for (const char* field : kOptionFields) {
    core::Context map = MapIn(message, field);
    TakeOptionKeys(map, keys);
  }
  return keys;
}

bool RemoveOptionKeys(Message& message) {
  core::Context keys;
  for (const char* field : kOptionFields) {
    core::Context map = MapIn(message, field);
    TakeOptionKeys(map, keys);
    SetMap(message, field, map);
  }
  return !keys.empty();
}

bool ApplyMountOptions(const Options& own, const Options& defaults, Message& message) {
  bool changed = false;
  for (v1::VolumeCapability* capability : MutableCapabilities(message)) {
    if (!capability->has_mount()) continue;
    v1::VolumeCapability::MountVolume& mount = *capability->mutable_mount();
    const std::string& usual = mount.fs_type().empty() ? defaults.fs_type : mount.fs_type();
    changed |= SetText(mount, {"fs_type"}, own.fs_type.empty() ? usual : own.fs_type);

    const auto& flags = mount.mount_flags();
    const bool unset = own.mount_flags.empty() && flags.empty();
    for (const std::string& flag : unset ? defaults.mount_flags : own.mount_flags) {
      if (std::find(flags.begin(), flags.end(), flag) != flags.end()) continue;
      mount.add_mount_flags(flag);
      changed = true;
    }
  }
  return changed;
}

bool MendSwarmRequest(Message& message) {
  using Mode = v1::VolumeCapability::AccessMode;
  bool changed = false;
  for (v1::VolumeCapability* capability : MutableCapabilities(message)) {
    if (!capability->has_access_mode() || capability->access_mode().mode() != Mode::UNKNOWN)
      continue;
    capability->mutable_access_mode()->set_mode(Mode::MULTI_NODE_SINGLE_WRITER);
    changed = true;
  }
  if (auto* create = dynamic_cast<v1::CreateVolumeRequest*>(&message)) {
    if (create->has_capacity_range() && create->capacity_range().ByteSizeLong() == 0) {
      create->clear_capacity_range();
      changed = true;
    }
    if (create->has_accessibility_requirements() &&
        create->accessibility_requirements().ByteSizeLong() == 0) {
      create->clear_accessibility_requirements();
      changed = true;
    }
  }
  if (auto* publish = dynamic_cast<v1::NodePublishVolumeRequest*>(&message)) {
    const Mode::Mode mode = publish->volume_capability().access_mode().mode();
    if (!publish->readonly() &&
        (mode == Mode::SINGLE_NODE_READER_ONLY || mode == Mode::MULTI_NODE_READER_ONLY)) {
      publish->set_readonly(true);
      changed = true;
    }
  }
  return changed;
}

bool AddMissingSecrets(const core::Context& secrets, Message& message) {
  if (secrets.empty()) return false;
  core::Context all = MapIn(message, "secrets");
  all.insert(secrets.begin(), secrets.end());
  return SetMap(message, "secrets", all);
}

RootAccess RootAccessFor(const Options& own, const Options& defaults, const Message& publish) {
  const auto capabilities = CapabilitiesIn(publish);
  if (capabilities.empty() || !capabilities.front()->has_mount() || FlagIn(publish, "readonly")) {
    return {};
  }
  RootAccess root = own.root.user || own.root.group ? own.root : defaults.root;
  root.mode = own.root.mode ? own.root.mode : defaults.root.mode;
  return root;
}

Hidden HiddenIn(const Message& message) {
  Hidden hidden;
  for (const char* field :
       {"volume_context", "publish_context", "parameters", "mutable_parameters"}) {
    HideTokens(field, MapIn(message, field), hidden);
  }
  // Contexts often repeat these, which are in the trace anyway and say what an error is about.
  for (const char* field : {"volume_id", "name", "node_id"})
    Reveal(TextIn(message, {field}), hidden);
  HideSecrets(MapIn(message, "secrets"), hidden);
  for (const v1::VolumeCapability* capability : CapabilitiesIn(message)) {
    for (const std::string& flag : capability->mount().mount_flags()) HideMountFlag(flag, hidden);
  }
  return hidden;
}

}  // namespace shim::csi
