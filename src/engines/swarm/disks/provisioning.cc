#include "engines/swarm/disks/provisioning.h"

#include <absl/strings/str_cat.h>

#include "core/ledger/creation_change.h"
#include "core/model/places.h"
#include "core/ports/plugin.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Request;

absl::Status Lacks(const std::string& what, const std::string& capability) {
  return absl::InvalidArgumentError("the plugin cannot " + what + ", as it lacks " + capability);
}

// What a new volume is filled from.
struct Source {
  std::string volume_id;
  std::string snapshot_id;  // Empty for a clone.
  int64_t size = 0;
  core::Topology topology;  // Of a clone's source. A snapshot is seldom bound to a zone.
};

absl::StatusOr<Source> SnapshotNamed(const ClusterView& cluster, const std::string& name) {
  const std::vector<VolumeSnapshot>& all = *cluster.cluster.snapshots;
  const auto found = std::ranges::find(all, name, &VolumeSnapshot::name);
  if (found == all.end() || found->removed)
    return absl::NotFoundError("this plugin has no snapshot " + name +
                               ": see csi-shim snapshot list");
  if (found->state != VolumeSnapshot::State::kReady)
    return absl::FailedPreconditionError("the snapshot " + name + " is not ready");
  return Source{found->source_id, found->csi_id, found->size};
}

absl::StatusOr<Source> VolumeNamed(const ClusterView& cluster, const std::string& name) {
  const auto found = std::ranges::find(cluster.volumes(), name, &Volume::name);
  if (found == cluster.volumes().end())
    return absl::NotFoundError("this plugin has created no volume " + name + " to clone");
  return Source{.volume_id = (*found)->csi_id,
                .size = cluster.SizeOf(**found),
                .topology = (*found)->topology};
}

absl::StatusOr<Source> FindSource(const ClusterView* cluster, const core::PluginFacts& facts,
                                  const Request& request) {
  const core::Provision& asked = request.provision;
  const bool clones = asked.from_snapshot.empty();
  if (clones && !facts.clones) return Lacks("clone", "CLONE_VOLUME");
  if (!clones && !facts.snapshots) return Lacks("restore", "CREATE_DELETE_SNAPSHOT");
  if (cluster == nullptr) return NoApi();
  absl::StatusOr<Source> source = clones ? VolumeNamed(*cluster, asked.from_volume)
                                         : SnapshotNamed(*cluster, asked.from_snapshot);
  if (!source.ok() || request.capacity == 0 || request.capacity >= source->size) return source;
  return absl::OutOfRangeError("its source has " + base::SizeText(source->size) +
                               ", so leave --required-bytes out, or ask for at least that");
}

std::string ImportOption(const std::string& csi_id) {
  return "--opt " + base::Quoted("csi-shim.import=" + csi_id);
}

}  // namespace

std::string ImportCommand(const std::string& driver, const Volume& record,
                          const std::string& options) {
  std::string command = "docker volume create --driver " + base::Quoted(driver);
  const std::string scope = ScopeWord(record.single_node);
  const std::string sharing = SharingWord(record.sharing);
  if (record.on_host) {
    absl::StrAppend(&command, " --opt ", core::kScopeOption, "=", scope, " --opt ",
                    core::kSharingOption, "=", sharing);
    if (!record.topology.empty()) {
      absl::StrAppend(&command, " --opt ", core::kTopologyOption, "=",
                      base::Quoted(core::TopologyText(record.topology)));
    }
  } else {
    absl::StrAppend(&command, " --type ", record.block ? "block" : "mount", " --scope ", scope,
                    " --sharing ", sharing);
  }
  for (const auto& [key, id] : record.secrets)
    absl::StrAppend(&command, " --secret ", base::Quoted(absl::StrCat(key, "=", id)));
  return absl::StrCat(command, options, " ", ImportOption(record.csi_id), " ",
                      base::Quoted(record.name));
}

Answer Provisioning::Refuse(const Request& request, const absl::Status& why) const {
  const Answer refusal = core_.tracer.Refused(request, why.code(), {"provision", base::Why(why)});
  core_.history.Record(request, refusal);
  return refusal;
}

async::Task<Answer> Provisioning::Create(core::Operation& operation, Request request) {
  const core::Provision asked = request.provision;
  if (asked.keep || !asked.import.empty()) request.added_context[core::kKeepKey] = "true";
  Answer answer;
  if (!asked.import.empty()) {
    answer = co_await Import(operation, request);
  } else if (!asked.from_snapshot.empty() || !asked.from_volume.empty()) {
    answer = co_await Copy(operation, request);
  } else {
    request.provision = {};
    answer = co_await core_.creates.Create(operation, request);
  }
  if (!answer.ok()) co_return answer;
  const std::string& id = answer.volume.id;
  // A plugin gives the same name the same disk, and this volume's removal would delete it.
  const Disk* disk = watcher_.view() ? watcher_.view()->FindDisk(id) : nullptr;
  if (asked.import.empty() &&
      ((disk != nullptr && disk->kept) || (!asked.keep && kKept.Has(core_.ledger, id)))) {
    std::string why = absl::StrCat("the plugin answered with ", id,
                                   ", which was kept; choose another name, or get it back with ",
                                   ImportOption(id));
    if (disk != nullptr) why += "; if you have deleted it: docker config rm " + disk->config_id;
    co_return Refuse(request, absl::AlreadyExistsError(why));
  }
  for (const auto& [key, value] : request.added_context) answer.volume.context[key] = value;
  if (request.added_context.contains(core::kKeepKey)) {
    kKept.Set(core_.ledger, id);
    co_await core_.ledger.Commit(/*sync=*/true);
  }
  co_return answer;
}

async::Task<Answer> Provisioning::Copy(core::Operation& operation, Request request) const {
  const absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
  if (!facts.ok()) co_return Refuse(request, facts.status());
  const std::shared_ptr<const ClusterView> cluster = co_await watcher_.Fresh();
  const absl::StatusOr<Source> source = FindSource(cluster.get(), *facts, request);
  if (!source.ok()) co_return Refuse(request, source.status());
  request.provision = {};
  request.capacity = std::max(request.capacity, source->size);
  if (source->snapshot_id.empty()) {
    request.source_volumes = {source->volume_id};
  } else {
    request.source_snapshots = {source->snapshot_id};
  }
  if (!source->topology.empty()) request.preferred = source->topology;
  // The create joined its queues before its source was known.
  operation.Join(request);
  co_await operation.Wait();
  co_return co_await core_.creates.Create(operation, std::move(request));
}

async::Task<absl::StatusOr<core::NewVolume>> Provisioning::FindDisk(const Request& request) const {
  const std::string& id = request.provision.import;
  core::NewVolume volume = {.id = id};
  bool kept = false;  // The plugin has said where it lies then.
  // Twice, because one list may leave a volume out.
  for (int look = 0; look < 2; ++look) {
    const std::shared_ptr<const ClusterView> cluster = co_await watcher_.Fresh();
    if (cluster == nullptr) co_return NoApi();
    if (const std::string other = cluster->OtherNameOn(id, request.name); !other.empty())
      co_return absl::AlreadyExistsError(
          absl::StrCat("the disk ", id, " is the volume ", other, " already"));
    if (const Disk* disk = cluster->FindDisk(id); disk != nullptr && disk->kept) {
      kept = true;
      volume = *disk->kept;
      volume.capacity = std::max(volume.capacity, disk->size);
    }
  }
  std::erase_if(volume.context,
                [](const auto& entry) { return entry.first.starts_with(core::kOwnKeyPrefix); });
  for (const auto& [key, value] : request.parameters) volume.context[key] = value;
  if (!request.topology.empty()) volume.topology = request.topology;
  if (kept || !volume.topology.empty() || core_.policy.ignore_topology) co_return volume;
  const absl::StatusOr<core::Segments> here = co_await core_.plugin.NodeTopology();
  if (!here.ok()) co_return here.status();
  if (here->empty()) co_return volume;
  co_return absl::InvalidArgumentError(
      "say where the disk lies with --topology-required or csi-shim.topology, or a task could "
      "start "
      "without it; the leader is in " +
      core::TopologyText({*here}));
}

async::Task<Answer> Provisioning::Import(core::Operation& operation, Request request) const {
  const absl::StatusOr<core::NewVolume> disk = co_await FindDisk(request);
  if (!disk.ok()) co_return Refuse(request, disk.status());
  Request question = request;
  question.method = core::Method::kValidate;
  question.volume_id = disk->id;
  question.volume_context = disk->context;
  const core::ImportCheck check = core_.policy.confirm_imports;
  if (check == core::ImportCheck::kSingleNode) question.access = core::Access::kSingleNodeWriter;
  const core::Reason why("provision", "checking the disk that is to be imported");
  const Answer checked = check == core::ImportCheck::kNothing
                             ? Answer{.confirmed = true}
                             : co_await core_.caller.Send(operation, question, why);
  if (!checked.ok() || !checked.confirmed) {
    co_return Refuse(request,
                     {checked.ok() ? core::Code::kInvalidArgument : checked.code,
                      "the plugin does not confirm the disk " + disk->id + ": " + checked.message});
  }
  core_.ledger.Edit(disk->id).name = request.name;
  const Answer answer = core_.tracer.Answered(request, {.volume = *disk},
                                              {"provision", "it is the disk " + disk->id});
  core_.history.Record(request, answer);
  co_return answer;
}

async::Task<std::optional<Answer>> Provisioning::ScreenDelete(Request request) const {
  const std::string& id = request.volume_id;
  const auto is_listed = [&id](const std::shared_ptr<const ClusterView>& cluster) {
    return cluster != nullptr && !cluster->RecordsOf(id).empty();
  };
  const core::Volume* known = core_.ledger.Find(id);
  const core::Creation* made = known == nullptr ? nullptr : core_.ledger.FindCreation(known->name);
  const bool created_here = made != nullptr && made->volume_id == id && !made->hearsay;
  std::shared_ptr<const ClusterView> cluster = watcher_.view();
  const bool keeps = kKept.Has(core_.ledger, id);
  if (!keeps && (created_here || is_listed(cluster))) co_return std::nullopt;

  cluster = co_await watcher_.Fresh();
  if (!is_listed(cluster)) {
    co_return Refuse(request,
                     absl::UnavailableError("not deleted until Docker's API shows its record, "
                                            "which says whether the disk is to be kept"));
  }
  if (!kKept.Has(core_.ledger, id)) co_return std::nullopt;
  const Disk* disk = cluster->FindDisk(id);
  const Disk entry = disk == nullptr ? Disk{.csi_id = id} : *disk;
  co_return co_await Keep(request, cluster->self.driver, *cluster->RecordsOf(id).front(), entry);
}

// A plugin may need the context to mount it again, and that goes with Swarm's record.
async::Task<Answer> Provisioning::Keep(Request request, std::string driver, Volume record,
                                       Disk disk) const {
  disk.kept = {record.csi_id, record.capacity, record.context, record.topology};
  const absl::Status stored = co_await api_.Store(disk);
  if (!stored.ok())
    co_return Refuse(request, absl::UnavailableError("the disk that is kept cannot be noted: " +
                                                     base::Why(stored)));
  core::CreationChange(core_.ledger, core_.policy, request).End(Answer());
  core_.history.Record(request, Answer());
  watcher_.Hurry();
  const std::string command = ImportCommand(driver, record);
  co_return core_.tracer.Answered(request, Answer(),
                                  {"provision", "the disk is kept; to get it back: " + command});
}

async::Task<> Provisioning::ForgetDisk(std::string csi_id) const {
  const Disk* disk = watcher_.view() ? watcher_.view()->FindDisk(csi_id) : nullptr;
  if (disk != nullptr) (co_await api_.Remove(Kind::kConfig, disk->config_id)).IgnoreError();
}

}  // namespace shim::swarm
