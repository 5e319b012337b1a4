#include "engines/swarm/named/adoption.h"

#include "core/model/places.h"
#include "core/model/report.h"
#include "engines/swarm/disks/provisioning.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// An import takes its options for the volume's context.
VolumeSpec ImportOf(const Volume& volume) {
  VolumeSpec spec = {.sharing = volume.sharing,
                     .single_node = volume.single_node,
                     .topology = volume.topology,
                     .parameters = volume.context};
  std::erase_if(spec.parameters,
                [](const auto& entry) { return entry.first.starts_with(core::kOwnKeyPrefix); });
  spec.parameters["csi-shim.import"] = volume.csi_id;
  return spec;
}

}  // namespace

void Adoption::Reconcile() {
  if (busy_ || !swarm_.view() || !host_.view() || host_.view()->cluster.volumes->empty()) return;
  busy_ = true;
  core_.executor.Spawn(Adopt(swarm_.view(), host_.view()));
}

// Whatever fails is tried again after the next poll.
async::Task<> Adoption::Adopt(std::shared_ptr<const ClusterView> swarm,
                              std::shared_ptr<const ClusterView> host) {
  for (const Volume* volume : host->volumes()) {
    const Volume* record = swarm->VolumeNamed(volume->name);
    if (!volume->publications.empty() || (record != nullptr && record->csi_id != volume->csi_id))
      continue;
    absl::Status done;
    if (record == nullptr) {
      done = co_await swarm_.api().Store(NewRecord{volume->name, ImportOf(*volume)});
    } else {
      done = co_await HandOver(*host, *volume);
    }
    core_.tracer.Repaired(
        volume->csi_id,
        {"provision", "handing this host's volume " + volume->name + " to the swarm"}, done);
  }
  co_await host_.Fresh();
  busy_ = false;
}

async::Task<absl::Status> Adoption::HandOver(const ClusterView& host, const Volume& volume) const {
  std::vector<std::pair<std::string, OwnObject>> entries;
  Disk disk = {.csi_id = volume.csi_id, .size = host.SizeOf(volume)};
  if (const Disk* own = host.FindDisk(volume.csi_id)) disk.file_system_due = own->file_system_due;
  disk.asked = disk.size;
  for (VolumeSnapshot snapshot : *host.cluster.snapshots) {
    if (snapshot.source_id != volume.csi_id || snapshot.state != VolumeSnapshot::State::kReady)
      continue;
    const std::string id = std::exchange(snapshot.config_id, "");
    entries.emplace_back(id, snapshot);
  }
  entries.emplace_back(volume.id, disk);
  for (const auto& [id, entry] : entries) {
    absl::Status moved = co_await swarm_.api().Store(entry);
    if (moved.ok() || absl::IsAlreadyExists(moved))
      moved = co_await store_.Remove(Kind::kConfig, id);
    if (!moved.ok()) co_return moved;
  }
  co_return absl::OkStatus();
}

std::string Adoption::Advice(const Volume& volume) const {
  if (!volume.publications.empty()) return "stop the containers that have it on this host";
  const ClusterView* swarm = swarm_.view().get();
  const Volume* record = swarm == nullptr ? nullptr : swarm->VolumeNamed(volume.name);
  if (swarm != nullptr && (record == nullptr || record->csi_id.empty()))
    return "see csi-shim explain " + base::Quoted(volume.name);
  std::string options;
  for (const auto& [key, value] : ImportOf(volume).parameters) {
    if (key != "csi-shim.import" && volume.options.contains(key))
      absl::StrAppend(&options, " --opt ", base::Quoted(absl::StrCat(key, "=", value)));
  }
  return "on a manager, remove any other volume of that name, and run: " +
         ImportCommand(swarm_.self().driver, volume, options);
}

async::Task<std::optional<std::string>> Adoption::Check(std::string name, std::string record) {
  const std::shared_ptr<const ClusterView> host = host_.view();
  const Volume* volume = host ? host->VolumeNamed(name) : nullptr;
  if (volume == nullptr) co_return std::nullopt;
  const auto is_record = [&](const core::Step& step) { return VolumeAt(step.place) == record; };
  if (!volume->publications.empty() ||
      std::ranges::none_of(core_.ledger.Steps(volume->csi_id, core::Level::kPublished),
                           is_record)) {
    co_return "this host has it from before the swarm; " + Advice(*volume);
  }
  // A worker cannot hand its snapshots over.
  if (!swarm_.self().manager) (co_await store_.Remove(Kind::kVolume, volume->id)).IgnoreError();
  co_return std::nullopt;
}

void Adoption::Describe(core::Report& report) const {
  if (!host_.view() || swarm_.self().node_id.empty()) return;
  for (const Volume* volume : host_.view()->volumes()) {
    report.notices.push_back(
        {"provision",
         "the volume " + volume->name + " is from before the swarm, and no task can have it yet",
         Advice(*volume)});
  }
}

}  // namespace shim::swarm
