#include "proxy/csi/translator.h"

#include <absl/strings/match.h>

#include "core/model/places.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "proxy/csi/amend.h"
#include "proxy/csi/request.h"
#include "proxy/csi/seal.h"

namespace shim::csi {
namespace {

using core::Code;
using core::Method;

struct AnswerWire : core::Wire {
  rpc::Response response;
  Code code = Code::kOk;  // As the core was told.
};

bool IsOwnCall(const core::Request& request) {
  const RequestWire* wire = WireOf(request);
  return wire == nullptr || wire->method->change != request.method;
}

absl::Status Undecodable() { return absl::DataLossError("the request does not decode"); }

// gRPC reports some broken calls with codes that otherwise mean that the plugin said no.
Code CodeFor(const rpc::Status& status) {
  for (const char* broken : {"Stream removed", "Received RST_STREAM", "more than one answer"}) {
    if (!status.ok() && !core::IsUncertain(status.code) &&
        absl::StartsWith(status.message, broken)) {
      return Code::kUnavailable;
    }
  }
  const bool known = status.code >= Code::kOk && status.code <= Code::kUnauthenticated;
  return known ? status.code : Code::kUnknown;
}

// Applies the volume's options and the secrets that are missing. The options are valid or ignored.
Outgoing Prepare(const MethodFacts& method, Message& message, const Options& defaults,
                 const core::Context& from_file) {
  Outgoing out{.request = {.method = method.path},
               .option_keys = OptionKeysIn(message),
               .secrets = MapIn(message, "secrets"),
               .volume_id = VolumeIn(message)};
  const Options own = ParseOptions(out.option_keys).value_or(Options());
  out.amended = !out.option_keys.empty() && RemoveOptionKeys(message);
  out.amended |= RemoveOwnKeys(message);
  out.amended |= ApplyMountOptions(own, defaults, message);
  out.amended |= AddMissingSecrets(from_file, message);
  if (method.change == Method::kPublish) out.root = RootAccessFor(own, defaults, message);
  out.hidden = HiddenIn(message);
  return out;
}

core::Topology TopologyOf(const v1::Volume& volume) {
  core::Topology topology;
  for (const v1::Topology& place : volume.accessible_topology())
    topology.push_back(MapIn(place, "segments"));
  return topology;
}

// Returns whether the volume has one.
bool PutTopologyInContext(v1::Volume& volume) {
  const std::string text = core::TopologyText(TopologyOf(volume));
  if (!text.empty()) (*volume.mutable_volume_context())[core::kTopologyKey] = text;
  return !text.empty();
}

// Only for Swarm, whose record of a volume the shim replaces.
std::string EncodeVolume(const core::NewVolume& from) {
  v1::CreateVolumeResponse response;
  v1::Volume& volume = *response.mutable_volume();
  volume.set_volume_id(from.id);
  volume.set_capacity_bytes(from.capacity);
  SetMap(volume, "volume_context", from.context);
  for (const core::Context& segments : from.topology) {
    SetMap(*volume.add_accessible_topology(), "segments", segments);
  }
  PutTopologyInContext(volume);
  return Canonical(response);
}

void ReadCreated(const core::Request& request, const Outgoing& sent, bool for_swarm,
                 rpc::Response& response, core::Answer& answer, Hidden& hidden) {
  v1::CreateVolumeResponse created;
  if (!response.body || !Parse(*response.body, created) || created.volume().volume_id().empty()) {
    answer = core::Refusal(Code::kUnavailable, "the plugin answered OK, but named no volume");
    return;
  }
  // The shim added the source, so nobody else would notice a plugin that ignores it.
  if (for_swarm && !created.volume().has_content_source() &&
      !(request.source_volumes.empty() && request.source_snapshots.empty())) {
    // This code lists the disk as a possible orphan.
    const std::string& id = created.volume().volume_id();
    answer = core::Refusal(
        Code::kAborted,
        "csi-shim: the plugin answered with " + id +
            ", but does not say that it filled that from the source, so it may be empty; if an "
            "earlier try has filled it, remove this volume and import the disk with --opt " +
            base::Quoted("csi-shim.import=" + id));
    response = rpc::Failure(answer.code, answer.message);
    return;
  }
  answer.volume.id = created.volume().volume_id();
  core::Context context = MapIn(created.volume(), "volume_context");
  HideTokens("volume_context", context, hidden);
  core::Context added = sent.option_keys;
  DropProvisionKeys(added);
  added.insert(request.added_context.begin(), request.added_context.end());
  if (!added.empty()) {
    for (const auto& [key, value] : added) context[key] = value;
    SetMap(*created.mutable_volume(), "volume_context", context);
    response.body = Canonical(created);
  }
  if (for_swarm && PutTopologyInContext(*created.mutable_volume()))
    response.body = Canonical(created);
  answer.sealed = Seal(KeyOf(request), *response.body);
}

// The answers to the calls that the shim makes for an operator.
void ReadOwn(Method method, const std::string& body, const Hidden& hidden, core::Answer& answer) {
  if (v1::ControllerExpandVolumeResponse grown;
      method == Method::kControllerExpand && Parse(body, grown)) {
    answer.volume.capacity = grown.capacity_bytes();
    answer.node_expansion_required = grown.node_expansion_required();
  } else if (v1::ValidateVolumeCapabilitiesResponse checked;
             method == Method::kValidate && Parse(body, checked)) {
    answer.confirmed = checked.has_confirmed();
    answer.message = Scrub(checked.message(), hidden);
  } else if (v1::CreateSnapshotResponse taken; method == Method::kCreateSnapshot) {
    const v1::Snapshot& snapshot =
        Parse(body, taken) ? taken.snapshot() : v1::Snapshot::default_instance();
    answer.snapshot = {snapshot.snapshot_id(), snapshot.size_bytes(), snapshot.ready_to_use()};
    if (snapshot.snapshot_id().empty())
      answer = core::Refusal(Code::kUnavailable, "the plugin answered OK, but named no snapshot");
  }
}

}  // namespace

absl::StatusOr<core::Request> Translator::Decode(const MethodFacts& method, std::string& body,
                                                 const rpc::Metadata& metadata) const {
  if (HasTooManyFields(body, *method.request)) {
    return absl::ResourceExhaustedError("the request has more than " + std::to_string(kMaxFields) +
                                        " fields");
  }
  const std::unique_ptr<Message> message = ParseRequest(method, body);
  if (message == nullptr) return Undecodable();
  RETURN_IF_ERROR(CheckLengths(*message));
  const absl::StatusOr<Options> options = ParseOptions(OptionKeysIn(*message));
  if (method.change != Method::kCreate) {
    RETURN_IF_ERROR(options.status());
    if (options->provision != core::Provision())
      return absl::InvalidArgumentError(
          "a source, or csi-shim.keep, can be given only to a create");
  }
  core::Request request = Reduce(*method.change, *message);
  request.wrong_option = base::Why(options.status());
  request.digest = Digest(method.name, Canonical(*message));
  // Now and not when it is sent, because the core may answer it alone or act for it first.
  keyring_.Remember(request.volume_id, MapIn(*message, "secrets"), HiddenIn(*message));
  auto wire = std::make_shared<RequestWire>();
  wire->method = &method;
  wire->body = std::move(body);
  wire->metadata = metadata;
  request.wire = std::move(wire);
  return request;
}

Outgoing Translator::Encode(const core::Request& request,
                            const std::vector<std::string>& other_names) const {
  const MethodFacts& method = MethodCalled(core::Name(request.method));
  const RequestWire* wire = WireOf(request);
  Built built = Build(request);
  // Nomad leaves them out of a detach. Where an engine leaves them out of other calls, it means to.
  if ((IsOwnCall(request) || request.method == Method::kDetach) &&
      MapIn(*built.message, "secrets").empty() &&
      AddMissingSecrets(keyring_.LastSeen(request.volume_id), *built.message)) {
    built.as_received = false;
  }
  if (from_swarm_ && MendSwarmRequest(*built.message)) built.as_received = false;
  std::vector<std::string> names = {request.method == Method::kCreate ? request.name
                                                                      : request.volume_id};
  names.insert(names.end(), other_names.begin(), other_names.end());
  Outgoing out = Prepare(method, *built.message, defaults_, keyring_.FromFile(names));
  out.amended |= !built.as_received;
  out.request.body = out.amended ? Canonical(*built.message) : wire->body;
  if (wire != nullptr) out.request.metadata = wire->metadata;
  return out;
}

core::Answer Translator::Read(const core::Request& request, const Outgoing& sent,
                              rpc::Response response) const {
  core::Answer answer{.code = CodeFor(response.status)};
  Hidden hidden = sent.hidden;
  if (!answer.ok()) {
    keyring_.AddHidden(request.volume_id, hidden);
    answer.message = Scrub(response.status.message, hidden);
  } else if (request.method == Method::kCreate) {
    ReadCreated(request, sent, from_swarm_, response, answer, hidden);
    Reveal(answer.volume.id, hidden);
    Reveal(request.name, hidden);
    keyring_.Remember(answer.volume.id, sent.secrets, hidden);
  } else if (request.method == Method::kAttach) {
    v1::ControllerPublishVolumeResponse attached;
    if (response.body && Parse(*response.body, attached)) {
      answer.publish_context = MapIn(attached, "publish_context");
    }
    HideTokens("publish_context", answer.publish_context, hidden);
    Reveal(request.volume_id, hidden);
    Reveal(request.node_id, hidden);
    keyring_.Remember(request.volume_id, {}, hidden);
  } else if (IsOwnCall(request)) {
    keyring_.AddHidden(request.volume_id, hidden);
    ReadOwn(request.method, response.body.value_or(""), hidden, answer);
  }
  if (request.method == Method::kDelete && (answer.ok() || answer.code == Code::kNotFound)) {
    keyring_.Forget(request.volume_id);
  }
  auto wire = std::make_shared<AnswerWire>();
  wire->response = std::move(response);
  wire->code = answer.code;
  answer.wire = std::move(wire);
  return answer;
}

rpc::Response Translator::Reply(const core::Request& request, const core::Answer& answer) {
  const auto* wire = static_cast<const AnswerWire*>(answer.wire.get());
  if (wire != nullptr && wire->code == answer.code) return wire->response;
  if (!answer.ok()) return rpc::Failure(answer.code, answer.message);
  if (request.method == Method::kAttach) {
    v1::ControllerPublishVolumeResponse attached;
    SetMap(attached, "publish_context", answer.publish_context);
    return rpc::Success(Canonical(attached));
  }
  if (request.method != Method::kCreate) return rpc::Success("");
  if (answer.sealed.empty()) return rpc::Success(EncodeVolume(answer.volume));
  std::optional<std::string> opened = Unseal(KeyOf(request), answer.sealed);
  if (opened) return rpc::Success(*std::move(opened));
  return rpc::Failure(Code::kInternal, "csi-shim: the recorded answer for the volume " +
                                           request.name + " is damaged");
}

core::Request Translator::AsReceived(const core::Request& create) const {
  std::string body = Canonical(*Build(create).message);
  const absl::StatusOr<core::Request> request =
      Decode(MethodCalled(core::Name(create.method)), body, {});
  return request.value_or(
      core::Request{.name = create.name, .wrong_option = base::Why(request.status())});
}

core::NewVolume Translator::NewVolumeIn(const core::Request& create, const core::Answer& answer) {
  v1::CreateVolumeResponse created;
  if (!Parse(Reply(create, answer).body.value_or(""), created)) return {};
  const v1::Volume& volume = created.volume();
  return {volume.volume_id(), volume.capacity_bytes(), MapIn(volume, "volume_context"),
          TopologyOf(volume)};
}

absl::StatusOr<Outgoing> Translator::Amend(const MethodFacts& method,
                                           const rpc::Request& request) const {
  const std::unique_ptr<Message> message = ParseRequest(method, request.body);
  if (message == nullptr) return Undecodable();
  RETURN_IF_ERROR(CheckLengths(*message));
  RETURN_IF_ERROR(ParseOptions(OptionKeysIn(*message)).status());
  Outgoing out = Prepare(method, *message, defaults_, keyring_.FromFile({VolumeIn(*message)}));
  keyring_.Remember(out.volume_id, out.secrets, out.hidden);
  out.request.body = out.amended ? Canonical(*message) : request.body;
  return out;
}

// Nomad compares what the plugin confirms with what it asked for.
void Translator::Restore(const rpc::Request& original, rpc::Response& response) {
  v1::ValidateVolumeCapabilitiesRequest asked;
  v1::ValidateVolumeCapabilitiesResponse validated;
  if (original.method != MethodCalled(core::Name(Method::kValidate)).path || !response.body ||
      !Parse(*response.body, validated) || !validated.has_confirmed() ||
      !Parse(original.body, asked)) {
    return;
  }
  auto& confirmed = *validated.mutable_confirmed();
  if (confirmed.volume_capabilities_size() == asked.volume_capabilities_size()) {
    *confirmed.mutable_volume_capabilities() = asked.volume_capabilities();
  }
  for (const char* field : {"parameters", "mutable_parameters", "volume_context"}) {
    core::Context sent = MapIn(asked, field);
    core::Context echoed = MapIn(confirmed, field);
    TakeOptionKeys(sent, echoed);
    SetMap(confirmed, field, echoed);
  }
  response.body = Canonical(validated);
}

Translator::Outline Translator::Describe(const MethodFacts* method, const std::string& body,
                                         const std::string& error) const {
  const std::unique_ptr<Message> message =
      method == nullptr ? nullptr : ParseRequest(*method, body);
  // What cannot be read cannot be taken out of an error, so the plugin's words stay out of files.
  if (message == nullptr || !CheckLengths(*message).ok()) return {};
  Outline outline{.volume_id = VolumeIn(*message)};
  if (error.empty() || (body.empty() && method->amendable)) return outline;
  Hidden hidden = HiddenIn(*message);
  keyring_.AddHidden(outline.volume_id, hidden);
  outline.error = Scrub(error, hidden);
  return outline;
}

}  // namespace shim::csi
