#include "engines/swarm/named/swarm_volumes.h"

#include "core/ports/plugin.h"
#include "engines/swarm/named/holders.h"
#include "engines/swarm/named/records.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// A create that is under way would leave a disk behind.
constexpr absl::Duration kCreatePatience = absl::Seconds(5);
constexpr absl::Duration kDeletePoll = absl::Milliseconds(200);

// The view has the other plugins' volumes too.
const Volume* OwnVolume(const ClusterView& view, const std::string& name) {
  const Volume* volume = view.VolumeNamed(name);
  return volume != nullptr && volume->ours ? volume : nullptr;
}

// The name of a task that has it or is about to, or an empty one.
std::string UserOf(const ClusterView& view, const Volume& volume) {
  const auto name = [&](const Task& task) {
    return view.NameOf(task) + " on node " + view.NodeName(task.node_id);
  };
  for (const NamedUse& use : view.NamedUsesOf(volume.name)) {
    // Docker has checked this node's own containers, whose claim outlasts them for a moment.
    const bool own = !use.task->container.empty() && use.task->node_id == view.self.node_id;
    if (use.task->wanted && !own) return name(*use.task);
  }
  for (const Use& use : view.UsesOf(volume.id)) {
    if (use.task->wanted && !use.task->holder && !use.task->named_holder) return name(*use.task);
  }
  return "";
}

}  // namespace

async::Task<absl::Status> SwarmVolumes::Create(std::string name, core::Context options) {
  const absl::StatusOr<VolumeSpec> spec = CheckOptions(core_.plugin, options);
  if (!spec.ok() || !watcher_.self().manager) co_return spec.status();
  const std::shared_ptr<const ClusterView> view = co_await watcher_.Fresh();
  if (!view) co_return NoApi();
  // The leader sees to a task's volume, and explains what stands in its way.
  if (OwnVolume(*view, name) != nullptr || view->IsSaved(name) || !view->NamedUsesOf(name).empty())
    co_return absl::OkStatus();
  if (view->VolumeNamed(name) != nullptr)
    co_return absl::AlreadyExistsError("another plugin has a cluster volume of that name");
  if (const absl::Status free = CheckNameFree(core_.ledger, *view, name); !free.ok())
    co_return free;
  NewRecord record = {name, *spec};
  if (!core_.policy.ignore_topology)
    record.preferred = (co_await core_.plugin.NodeTopology()).value_or(core::Segments());
  const absl::Status stored = co_await watcher_.api().Store(record);
  core_.tracer.Repaired("", {"provision", "creating the cluster volume " + name + ", for Docker"},
                        stored);
  const std::shared_ptr<const ClusterView> after = co_await watcher_.Fresh();
  co_return after && after->VolumeNamed(name) != nullptr ? absl::OkStatus() : stored;
}

async::Task<absl::StatusOr<Volume>> SwarmVolumes::AwaitUnused(std::string name,
                                                              absl::Time deadline) {
  const absl::Time created_by = core_.executor.Now() + kCreatePatience;
  while (true) {
    const std::shared_ptr<const ClusterView> view = co_await watcher_.Fresh();
    if (!view) co_return NoApi();
    const Volume* volume = OwnVolume(*view, name);
    const bool mending = view->IsSaved(name);
    if (volume == nullptr && !mending) co_return absl::NotFoundError(name);
    if (const std::string user = volume == nullptr ? "" : UserOf(*view, *volume); !user.empty())
      co_return absl::FailedPreconditionError("it is in use by " + user);
    if (!mending && volume->publications.empty() && view->UsesOf(volume->id).empty() &&
        (!volume->csi_id.empty() || view->asked >= created_by)) {
      co_return *volume;
    }
    if (core_.executor.Now() >= deadline) {
      co_return absl::FailedPreconditionError("a node has yet to let go of it: csi-shim explain " +
                                              base::Quoted(name));
    }
  }
}

// After an OK, `docker volume rm --force` removes any record that is left, and leaves its disk.
async::Task<absl::Status> SwarmVolumes::Remove(std::string name) {
  if (!watcher_.self().manager) co_return absl::OkStatus();
  const absl::Time deadline = core_.executor.Now() + kDockersPatience;
  const absl::StatusOr<Volume> volume = co_await AwaitUnused(name, deadline - kCreatePatience);
  if (absl::IsNotFound(volume.status())) co_return absl::OkStatus();
  if (!volume.ok()) co_return volume.status();
  Api& api = watcher_.api();
  const absl::Status asked = co_await api.Remove(
      volume->csi_id.empty() ? Kind::kVolume : Kind::kVolumeAndDisk, volume->id);
  if (!asked.ok()) co_return asked;
  while (core_.executor.Now() < deadline) {
    const absl::StatusOr<Volume> left = co_await api.InspectVolume(volume->id);
    if (absl::IsNotFound(left.status())) {
      co_await watcher_.Fresh();
      co_return absl::OkStatus();
    }
    co_await async::Sleep(kDeletePoll);
  }
  co_return absl::UnavailableError(
      "the plugin has not deleted it yet, and Swarm goes on asking: "
      "csi-shim explain " +
      base::Quoted(name));
}

// Every manager knows a volume that was made this way, so that each refuses to remove it in use.
async::Task<bool> SwarmVolumes::Exists(std::string name, bool known) {
  std::shared_ptr<const ClusterView> view = watcher_.view();
  if (!view) co_return known;
  if (const Volume* volume = OwnVolume(*view, name)) co_return known || volume->named;
  if (!known) co_return false;
  view = co_await watcher_.Fresh();
  co_return !view || OwnVolume(*view, name) != nullptr || view->IsSaved(name) ||
      !view->NamedUsesOf(name).empty();
}

bool SwarmVolumes::MayClaim(const std::string& name) const {
  const ClusterView* view = watcher_.view().get();
  if (view != nullptr) return Claims::Find(*view, name) != nullptr;
  return watcher_.self().manager || watcher_.self().node_id.empty();
}

Hindrance SwarmVolumes::WhyNotHere(const NamedMounts::Waiter& mount) const {
  const auto& refusals = watcher_.requests().refusals;
  if (const auto told = refusals.find(mount.name); told != refusals.end())
    return {told->second.at_once ? Hindrance::kFailed : Hindrance::kArriving, told->second.text};
  const std::string explain = "csi-shim explain " + base::Quoted(mount.name);
  const ClusterView* view = watcher_.view().get();
  if (!watcher_.self().manager) {
    return {Hindrance::kArriving,
            "it has not reached this worker. For a service, run this on a manager: " + explain +
                ". A container that is no task gets a volume only on a manager, so start it "
                "there, or make it a service"};
  }
  if (view != nullptr && view->asked > mount.since && !view->FindNode(view->self.node_id)->active)
    return {Hindrance::kFailed, "this node is drained or paused, so Swarm gives it no volume"};
  return {Hindrance::kArriving, "it has not reached this node yet: " + explain};
}

async::Task<Outlook> SwarmVolumes::LookFor(const NamedMounts::Waiter& mount) {
  // The leader's requests come with a poll.
  if (watcher_.last_asked() <= mount.since) watcher_.Hurry();
  watcher_.Stir();
  const absl::StatusOr<std::vector<Container>> containers = co_await watcher_.api().Containers("");
  if (!containers.ok())
    co_return Hindrance{.text = "Docker's API fails: " + base::Why(containers.status())};
  std::optional<Offer> offer;
  for (const Container& one : *containers) {
    if (!one.started || !one.named_holder || one.named_holder->volume != mount.name ||
        one.volume_ids.empty() || (offer && offer->to_writer)) {
      continue;
    }
    const NamedHolder& holder = *one.named_holder;
    offer = {.volume = {.id = one.volume_ids.front(),
                        .name = mount.name,
                        .single_node = holder.single_node,
                        .sharing = holder.sharing},
             .to_writer = holder.writer};
    if (NeedsWritersName(holder.sharing, holder.single_node))
      offer->writers = watcher_.requests().writers;
  }
  if (!offer) co_return WhyNotHere(mount);
  std::ranges::copy_if(*containers, std::back_inserter(offer->others), [&](const Container& one) {
    return !one.holder && one.Uses(offer->volume.id);
  });
  co_return *offer;
}

}  // namespace shim::swarm
