#include "engines/swarm/named/host_calls.h"

#include "core/model/places.h"
#include "core/ports/plugin.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Method;
using core::Request;

constexpr char kStagedFolder[] = "/data/staged/";

absl::Status StatusOf(Method method, const Answer& answer) {
  if (answer.ok()) return absl::OkStatus();
  return {answer.code, Name(method) + " failed: " + core::Describe(answer)};
}

}  // namespace

// Docker has asked for it, so to the core it is the engine's call.
async::Task<Answer> HostCalls::Send(Request request) {
  core::Operation operation(core_.operations, request, core::Origin::kEngine);
  operation.awaited = true;
  co_await operation.Wait();
  co_await core_.ledger.Read();
  co_return co_await Carry(operation, std::move(request));
}

async::Task<Answer> HostCalls::Carry(core::Operation& operation, Request request) {
  std::optional<Answer> instead;
  switch (request.method) {
    case Method::kCreate:
      co_return co_await provisioning_.Create(operation, request);
    case Method::kStage:
      co_return co_await node_calls_.Stage(operation, request);
    case Method::kPublish:
      co_return co_await node_calls_.Publish(operation, request);
    case Method::kUnpublish:
      instead = co_await guard_.BeforeUnpublish(request);
      if (instead) co_return *instead;
      co_return co_await node_calls_.Unpublish(operation, request);
    case Method::kDetach:
      co_return co_await core_.attaches.Detach(operation, request);
    case Method::kDelete:
      instead = co_await provisioning_.ScreenDelete(request);
      if (instead) co_return *instead;
      instead = co_await core_.caller.Send(operation, request);
      if (instead->ok()) co_await provisioning_.ForgetDisk(request.volume_id);
      co_return *instead;
    default:
      co_return co_await core_.caller.Send(operation, request);
  }
}

async::Task<absl::Status> HostCalls::NoteHeld(std::string id, bool held) const {
  absl::StatusOr<Volume> volume = co_await store_.InspectVolume(id);
  if (!volume.ok() || volume->publications.empty() != held) co_return volume.status();
  volume->publications.resize(held ? 1 : 0);
  co_return co_await store_.Store(*volume);
}

async::Task<absl::Status> HostCalls::Create(Volume volume) {
  const absl::StatusOr<VolumeSpec> spec = ParseSpec(volume.options);
  if (!spec.ok()) co_return spec.status();
  Request request = core_.plugin.AsReceived(spec->RequestFor(volume.NameInStorage()));
  const core::Segments here = (co_await core_.plugin.NodeTopology()).value_or(core::Segments());
  if (!here.empty() && !core_.policy.ignore_topology) request.preferred = {here};
  const Answer answer = co_await Send(request);
  if (!answer.ok()) co_return StatusOf(request.method, answer);
  const core::NewVolume made = core_.plugin.VolumeIn(request, answer);
  volume.csi_id = made.id;
  volume.capacity = made.capacity;
  volume.context = made.context;
  volume.topology = made.topology;
  co_return co_await store_.Store(volume);
}

async::Task<absl::Status> HostCalls::Mount(Volume volume) {
  const absl::StatusOr<std::string> here = co_await core_.plugin.NodeId();
  if (!here.ok()) co_return here.status();
  const absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
  if (!facts.ok()) co_return facts.status();
  if (const absl::Status noted = co_await NoteHeld(volume.id, true); !noted.ok()) co_return noted;

  Request request = {.method = Method::kAttach,
                     .volume_id = volume.csi_id,
                     .node_id = *here,
                     .access = volume.access(),
                     .volume_context = volume.context};
  Answer answer = co_await Send(request);
  if (!answer.ok()) {
    // Some plugins answer a detach by taking the volume from whichever host has it.
    if (core_.ledger.Steps(volume.csi_id, core::Level::kAttached).empty() &&
        volume.publications.empty()) {
      (co_await NoteHeld(volume.id, false)).IgnoreError();
    }
    co_return StatusOf(request.method, answer);
  }
  request.node_id.clear();
  request.topology = volume.topology;
  request.publish_context = answer.publish_context;
  request.own_keys[core::kGrantKey] = Grant::Token(0, core_.executor.Now());
  if (facts->stages) {
    request.method = Method::kStage;
    request.staging_path = kStagedFolder + volume.id;
    answer = co_await Send(request);
    if (!answer.ok()) co_return StatusOf(request.method, answer);
  }
  request.method = Method::kPublish;
  request.target_path = kPublishedFolder + volume.id;
  co_return StatusOf(request.method, co_await Send(request));
}

async::Task<absl::Status> HostCalls::Release(Volume volume) {
  const absl::StatusOr<std::string> here = co_await core_.plugin.NodeId();
  if (!here.ok()) co_return here.status();
  for (const Request& request :
       {core::UnpublishRequest(volume.csi_id, kPublishedFolder + volume.id),
        core::DetachRequest(volume.csi_id, *here)}) {
    const Answer answer = co_await Send(request);
    if (!answer.ok()) co_return StatusOf(request.method, answer);
  }
  co_return co_await NoteHeld(volume.id, false);
}

async::Task<absl::Status> HostCalls::Delete(Volume volume) {
  if (!volume.csi_id.empty()) {
    const Answer answer = co_await Send({.method = Method::kDelete, .volume_id = volume.csi_id});
    if (!answer.ok()) co_return StatusOf(Method::kDelete, answer);
  }
  co_return co_await store_.Remove(Kind::kVolume, volume.id);
}

}  // namespace shim::swarm
