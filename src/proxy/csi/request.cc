#include "proxy/csi/request.h"

#include "core/model/places.h"
#include "lib/os/file.h"
#include "proxy/csi/amend.h"
#include "proxy/csi/seal.h"

namespace shim::csi {
namespace {

const Names kStagingPath = {"staging_target_path"};
const Names kTargetPath = {"target_path", "volume_path"};

bool SetPath(Message& message, Names field, const std::string& path) {
  return os::CleanPath(TextIn(message, field)) != path && SetText(message, field, path);
}

core::Access AccessIn(const Message& message) {
  const auto capabilities = CapabilitiesIn(message);
  if (capabilities.empty()) return core::Access::kUnknown;
  const int mode = capabilities.front()->access_mode().mode();
  return v1::VolumeCapability::AccessMode::Mode_IsValid(mode) ? static_cast<core::Access>(mode)
                                                              : core::Access::kUnknown;
}

bool SetAccess(Message& message, core::Access access) {
  if (access == core::Access::kUnknown || access == AccessIn(message)) return false;
  if (CapabilitiesIn(message).empty()) {
    v1::VolumeCapability mounted;
    mounted.mutable_mount();
    AddCapability(message, mounted);
  }
  const auto capabilities = MutableCapabilities(message);
  for (v1::VolumeCapability* capability : capabilities) {
    capability->mutable_access_mode()->set_mode(
        static_cast<v1::VolumeCapability::AccessMode::Mode>(access));
  }
  return !capabilities.empty();
}

void ReduceCreate(const v1::CreateVolumeRequest& create, core::Request& request) {
  const auto& source = create.volume_content_source();
  if (source.has_volume()) request.source_volumes = {source.volume().volume_id()};
  if (source.has_snapshot()) request.source_snapshots = {source.snapshot().snapshot_id()};
  request.capacity = create.capacity_range().required_bytes();
  request.provision = ParseOptions(OptionKeysIn(create)).value_or(Options()).provision;
  request.parameters = MapIn(create, "parameters");
  DropProvisionKeys(request.parameters);
  if (request.provision.import.empty()) return;
  for (const v1::Topology& place : create.accessibility_requirements().requisite())
    request.topology.push_back(MapIn(place, "segments"));
}

template <typename Sized>
bool SetCapacity(Message& message, int64_t bytes) {
  auto* sized = dynamic_cast<Sized*>(&message);
  if (sized == nullptr || bytes <= sized->capacity_range().required_bytes()) return false;
  sized->mutable_capacity_range()->set_required_bytes(bytes);
  return true;
}

bool SetSource(Message& message, const core::Request& request) {
  auto* create = dynamic_cast<v1::CreateVolumeRequest*>(&message);
  if (create == nullptr || create->has_volume_content_source()) return false;
  for (const std::string& id : request.source_volumes)
    create->mutable_volume_content_source()->mutable_volume()->set_volume_id(id);
  for (const std::string& id : request.source_snapshots)
    create->mutable_volume_content_source()->mutable_snapshot()->set_snapshot_id(id);
  return create->has_volume_content_source();
}

bool SetPreferred(Message& message, const core::Topology& preferred) {
  auto* create = dynamic_cast<v1::CreateVolumeRequest*>(&message);
  if (create == nullptr || create->accessibility_requirements().ByteSizeLong() > 0) return false;
  for (const core::Segments& place : preferred)
    SetMap(*create->mutable_accessibility_requirements()->add_preferred(), "segments", place);
  return !preferred.empty();
}

void SetRequisite(Message& message, const core::Topology& requisite) {
  auto* create = dynamic_cast<v1::CreateVolumeRequest*>(&message);
  if (create == nullptr) return;
  for (const core::Segments& place : requisite)
    SetMap(*create->mutable_accessibility_requirements()->add_requisite(), "segments", place);
}

// Without it, a plugin looks for a file system to grow.
void AddBlockCapability(Message& message) {
  v1::VolumeCapability block;
  block.mutable_block();
  block.mutable_access_mode()->set_mode(v1::VolumeCapability::AccessMode::SINGLE_NODE_WRITER);
  AddCapability(message, block);
}

void Borrow(const Message& from, Message& to) {
  for (const char* field : {"secrets", "volume_context", "publish_context", "parameters"}) {
    SetMap(to, field, MapIn(from, field));
  }
  // It is optional there, and the request that has the secrets may be another volume's.
  if (dynamic_cast<v1::ControllerExpandVolumeRequest*>(&to) != nullptr) return;
  for (const v1::VolumeCapability* one : CapabilitiesIn(from)) AddCapability(to, *one);
}

std::optional<core::Context> ContextFor(const core::Request& request) {
  if (request.volume_context || request.sealed_answer.empty()) return request.volume_context;
  const std::optional<std::string> opened = Unseal(KeyOf(request), request.sealed_answer);
  v1::CreateVolumeResponse created;
  if (!opened || !Parse(*opened, created)) return std::nullopt;
  return MapIn(created.volume(), "volume_context");
}

}  // namespace

core::Request Reduce(core::Method method, const Message& message) {
  core::Request request{
      .method = method,
      .volume_id = VolumeIn(message),
      .name = TextIn(message, {"name", "snapshot_id", "group_snapshot_id"}),
      .node_id = TextIn(message, {"node_id"}),
      .staging_path = os::CleanPath(TextIn(message, kStagingPath)),
      .target_path = os::CleanPath(TextIn(message, kTargetPath)),
      .access = AccessIn(message),
      .source_volumes = ListIn(message, "source_volume_ids"),
      .source_snapshots = ListIn(message, "snapshot_ids"),
      .has_publish_context = !MapIn(message, "publish_context").empty(),
      .topology = core::ParseTopology(MapIn(message, "volume_context")[core::kTopologyKey]),
      .own_keys = OwnKeysIn(message),
  };
  if (method == core::Method::kAttach) {
    for (const auto& secret : MapIn(message, "secrets"))
      request.secret_names.push_back(secret.first);
  }
  if (const auto* create = dynamic_cast<const v1::CreateVolumeRequest*>(&message))
    ReduceCreate(*create, request);
  return request;
}

Built Build(const core::Request& request) {
  const MethodFacts& method = MethodCalled(core::Name(request.method));
  const RequestWire* wire = WireOf(request);
  const bool own_wire = wire != nullptr && wire->method == &method;
  std::unique_ptr<Message> built = ParseRequest(method, own_wire ? wire->body : std::string());
  Message& message = *built;
  if (wire != nullptr && !own_wire) Borrow(*ParseRequest(*wire->method, wire->body), message);

  if (request.block) AddBlockCapability(message);
  const bool creates =
      request.method == core::Method::kCreateSnapshot || request.method == core::Method::kCreate;
  if (creates && !own_wire) {
    SetMap(message, "parameters", request.parameters);
    SetRequisite(message, request.topology);
  }

  bool changed = SetText(message, {"volume_id", "source_volume_id"}, request.volume_id);
  changed |= SetText(message, {"name", "snapshot_id", "group_snapshot_id"}, request.name);
  changed |= SetText(message, {"node_id"}, request.node_id);
  changed |= SetPath(message, kStagingPath, request.staging_path);
  changed |= SetPath(message, kTargetPath, request.target_path);
  changed |= SetAccess(message, request.access);
  changed |= SetCapacity<v1::CreateVolumeRequest>(message, request.capacity);
  changed |= SetCapacity<v1::ControllerExpandVolumeRequest>(message, request.capacity);
  changed |= SetCapacity<v1::NodeExpandVolumeRequest>(message, request.capacity);
  changed |= SetSource(message, request);
  changed |= SetPreferred(message, request.preferred);
  if (request.publish_context) {
    changed |= SetMap(message, "publish_context", *request.publish_context);
  }
  if (const auto context = ContextFor(request)) {
    changed |= SetMap(message, "volume_context", *context);
  }
  auto* attach = dynamic_cast<v1::ControllerPublishVolumeRequest*>(&message);
  if (request.clear_read_only && attach != nullptr && attach->readonly()) {
    attach->set_readonly(false);
    changed = true;
  }
  return {std::move(built), own_wire && !changed};
}

std::string KeyOf(const core::Request& request) {
  const RequestWire* wire = WireOf(request);
  return wire == nullptr ? "" : Canonical(*ParseRequest(*wire->method, wire->body));
}

}  // namespace shim::csi
