#include "commands/mover/docker_platform.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/mover/config_store.h"
#include "commands/tasks/docker_tasks.h"
#include "engines/swarm/api/session.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/named/volumes.h"
#include "engines/swarm/state/named_users.h"
#include "lib/base/text.h"

namespace shim::mover {
namespace {

using http::Json;

// A database may take long to shut down.
constexpr absl::Duration kStopTimeout = absl::Minutes(30);
constexpr char kMending[] = "the shim is mending its record";
constexpr absl::Duration kMendingPatience = absl::Seconds(5);
constexpr absl::Duration kMendingPoll = absl::Milliseconds(250);

core::Context OptionsOf(const NewVolume& volume) {
  core::Context options = volume.options;
  if (!volume.snapshot.empty()) {
    options["csi-shim.from-snapshot"] = volume.snapshot;
  } else if (!volume.source.empty()) {
    options["csi-shim.from-volume"] = volume.source;
  }
  return options;
}

// What a swarm and a host have in common.
class DockerPlatform : public Platform {
 public:
  DockerPlatform(const http::Endpoint& docker, std::optional<swarm_api::HostStore> host)
      : docker_(docker), host_(std::move(host)) {}

  const Store& store() const override { return store_; }
  void Cancel() const override { docker_.Cancel(); }
  std::string FullName(const std::string& volume) const override { return volume; }

  absl::StatusOr<Volume> Find(const std::string& name) const override {
    ASSIGN_OR_RETURN(const Record record, RecordOf(name));
    const swarm::Volume& one = record.volume;
    return Volume{name,
                  record.driver,
                  one.csi_id,
                  record.cluster_id + " " + one.csi_id,
                  one.block,
                  !one.topology.empty(),
                  one.sharing == swarm::Sharing::kAll,
                  {.volume = name, .claims_as_reader = one.sharing == swarm::Sharing::kReadOnly},
                  one.options};
  }

  absl::StatusOr<std::vector<Snapshot>> Snapshots(const std::string& driver) const override {
    ASSIGN_OR_RETURN(const swarm::Cluster store, SessionFor(driver).PollConfigs());
    std::vector<Snapshot> all = *store.snapshots;
    std::ranges::sort(all, {}, &Snapshot::created);
    return all;
  }

  absl::StatusOr<Snapshot> Take(const Volume& volume, const Snapshot& wanted) const override {
    ASSIGN_OR_RETURN(const std::vector<Snapshot> all, Snapshots(volume.driver));
    if (const auto known = std::ranges::find(all, wanted.name, &Snapshot::name); known != all.end())
      return *known;
    ASSIGN_OR_RETURN(const Record record, RecordOf(volume.name));
    Snapshot asked = wanted;
    asked.secrets = record.volume.secrets;
    asked.absent = true;
    RETURN_IF_ERROR(SessionFor(volume.driver).Store(asked));
    return wanted;
  }

  // The leader's shim goes on with one that the plugin does not let it delete, and lists it.
  absl::StatusOr<bool> RemoveSnapshot(const std::string& driver, const std::string& name,
                                      bool /*force*/) const override {
    swarm_api::Session session = SessionFor(driver);
    ASSIGN_OR_RETURN(const swarm::Cluster store, session.PollConfigs());
    const auto known = std::ranges::find(*store.snapshots, name, &Snapshot::name);
    if (known == store.snapshots->end()) return true;
    if (known->removed) return known->csi_id.empty() && !known->error.empty();
    Snapshot removed = *known;
    removed.removed = true;
    if (!removed.given_up) removed.error.clear();
    RETURN_IF_ERROR(session.Store(removed));
    return false;
  }

 protected:
  struct Record {
    swarm::Volume volume;
    std::string driver;
    std::string cluster_id;
  };

  virtual absl::StatusOr<Record> RecordOf(const std::string& name) const = 0;

  swarm_api::Session SessionFor(const std::string& driver) const {
    return {docker_.endpoint(), driver, host_};
  }

  const docker::Client docker_;
  const std::optional<swarm_api::HostStore> host_;
  const ConfigStore store_{docker_, host_};
};

class SwarmPlatform final : public DockerPlatform {
 public:
  SwarmPlatform(const http::Endpoint& docker, const std::string& driver)
      : DockerPlatform(docker, std::nullopt), tasks_(docker_, driver) {}

  const tasks::Tasks& tasks() const override { return tasks_; }

  absl::StatusOr<std::string> FindDriver(const std::string& driver) const override {
    std::string tagged = swarm_api::Tagged(driver);
    RETURN_IF_ERROR(docker_.Get("/plugins/" + http::Escape(tagged) + "/json").status());
    return tagged;
  }

  absl::StatusOr<Node> FindNode(const std::string& name) const override {
    ASSIGN_OR_RETURN(const Json node, docker_.Get("/nodes/" + http::Escape(name)));
    // A manager may list itself as 0.0.0.0.
    const std::string manager = http::Text(node, {"ManagerStatus", "Addr"});
    return Node{http::Text(node, {"ID"}), http::Text(node, {"Description", "Hostname"}),
                manager.empty() ? http::Text(node, {"Status", "Addr"})
                                : manager.substr(0, manager.rfind(':'))};
  }

  absl::Status Create(const NewVolume& volume) const override {
    // Dockerd gives no code that tells a name in use from another failure.
    if (absl::Status known = RecordOf(volume.name).status(); !absl::IsNotFound(known)) return known;
    ASSIGN_OR_RETURN(swarm::VolumeSpec spec, swarm::ParseSpec(OptionsOf(volume)));
    if (!volume.source.empty()) {
      ASSIGN_OR_RETURN(const Record source, RecordOf(volume.source));
      spec.secrets = source.volume.secrets;
      spec.topology = source.volume.topology;
    }
    return SessionFor(volume.driver).Store(swarm::NewRecord{volume.name, spec});
  }

  absl::StatusOr<bool> Delete(const std::string& name, bool failed) const override {
    const absl::StatusOr<Record> record = RecordOf(name);
    if (absl::IsNotFound(record.status())) return true;
    RETURN_IF_ERROR(record.status());
    const swarm::Volume& volume = record->volume;
    // Only force removes a volume that the plugin has not made. A create under way may yet make it.
    if (!volume.publications.empty() || (volume.csi_id.empty() && !failed)) return false;
    const auto kind = volume.csi_id.empty() ? swarm::Kind::kVolume : swarm::Kind::kVolumeAndDisk;
    SessionFor(record->driver).Remove(kind, volume.id).IgnoreError();
    return false;
  }

  absl::StatusOr<std::vector<User>> UsersOf(const Volume& volume) const override {
    ASSIGN_OR_RETURN(const swarm::Cluster polled, SessionFor(volume.driver).Poll());
    const swarm::Cluster cluster = swarm::WithNamedUsers(polled);
    const auto record = std::ranges::find(*cluster.volumes, volume.name, &swarm::Volume::name);
    if (record == cluster.volumes->end()) return absl::UnavailableError("its record is missing");
    std::vector<User> users;
    for (const swarm::Task& task : *cluster.tasks) {
      const std::optional<bool> writes = Writes(cluster, task, *record);
      const auto service =
          std::ranges::find(*cluster.services, task.service_id, &swarm::Service::id);
      const bool listed = service != cluster.services->end();
      if (!writes || (listed && service->name.starts_with(kOwnPrefix))) continue;
      User& user = users.emplace_back();
      user.name = listed ? service->name : task.container.empty() ? task.id : task.container;
      user.writes = *writes || record->sharing == swarm::Sharing::kNone;
      user.workload.set_name(user.name);
      user.workload.set_id(task.service_id);
      if (listed) user.workload.set_count(static_cast<int32_t>(service->replicas));
      user.leaving = !task.wanted;
    }
    return users;
  }

  absl::Status Stop(const pb::Workload& workload) const override { return Scale(workload, 0); }
  absl::Status Resume(const pb::Workload& workload) const override {
    return Scale(workload, workload.count());
  }

 private:
  // Nothing unless the task has the volume. One with a named volume has it only beside a holder.
  static std::optional<bool> Writes(const swarm::Cluster& cluster, const swarm::Task& task,
                                    const swarm::Volume& volume) {
    if (task.progress == swarm::Progress::kEnded) return std::nullopt;
    // Docker ignores "readonly" on a cluster mount.
    if (std::ranges::count(task.mounts, volume.id, &swarm::Mount::volume_id) > 0)
      return volume.sharing != swarm::Sharing::kReadOnly;
    const auto holds = [&](const swarm::Service& one) {
      return one.named_holder && one.named_holder->volume == volume.name &&
             one.named_holder->node_id == task.node_id;
    };
    std::optional<bool> writes;
    for (const swarm::NamedMount& mount : task.named) {
      if (mount.name == volume.name && std::ranges::any_of(*cluster.services, holds))
        writes = writes.value_or(false) || mount.writes;
    }
    return writes;
  }

  // By its name, a manager that has used it would inspect the named volume.
  absl::StatusOr<Record> RecordOf(const std::string& name) const override {
    const absl::Time end = absl::Now() + kMendingPatience;
    while (true) {
      absl::StatusOr<Record> record = LookUp(name);
      if (record.status().message() != kMending || absl::Now() > end) return record;
      absl::SleepFor(kMendingPoll);
    }
  }

  absl::StatusOr<Record> LookUp(const std::string& name) const {
    ASSIGN_OR_RETURN(const Json swarm, docker_.Get("/swarm"));
    // While the shim replaces a record, it is missing for a moment. Hence a look before and after.
    const auto check_not_saved = [&]() -> absl::Status {
      const std::string label = absl::StrCat(swarm_api::kVolumeLabel, "=", name);
      ASSIGN_OR_RETURN(const Json saved,
                       docker_.Get("/configs" + docker::Where({{"label", label}})));
      return http::Items(saved).empty() ? absl::OkStatus() : absl::UnavailableError(kMending);
    };
    const absl::Status before = check_not_saved();
    ASSIGN_OR_RETURN(const Json all, docker_.Get("/volumes" + docker::Where({{"name", name}})));
    for (const Json& json : http::Items(all, {"Volumes"})) {
      const std::string driver = swarm_api::Tagged(http::Text(json, {"Driver"}));
      ASSIGN_OR_RETURN(const std::optional<swarm::Volume> one, swarm_api::ReadVolume(json, driver));
      if (!one || one->name != name) continue;
      // The new record gets its disk a moment later.
      if (one->csi_id.empty()) RETURN_IF_ERROR(before.ok() ? check_not_saved() : before);
      return Record{*one, driver, http::Text(swarm, {"ID"})};
    }
    RETURN_IF_ERROR(before);
    RETURN_IF_ERROR(check_not_saved());
    if (const auto warnings = http::Texts(all, {"Warnings"}); !warnings.empty())
      return absl::UnavailableError(warnings.front());
    return absl::NotFoundError("there is no volume " + name + ": see docker volume ls --cluster");
  }

  absl::Status Scale(const pb::Workload& workload, int count) const {
    ASSIGN_OR_RETURN(const docker::Client docker, docker_.AtOwnVersion());
    const std::string target = "/services/" + http::Escape(workload.id());
    const absl::StatusOr<Json> service = docker.Get(target);
    if (!service.ok())
      return absl::IsNotFound(service.status()) ? absl::OkStatus() : service.status();
    Json spec = http::At(*service, {"Spec"});
    const bool stopped = http::Number(spec, {"Mode", "Replicated", "Replicas"}) == 0;
    if (stopped == (count == 0)) return absl::OkStatus();
    spec["Mode"]["Replicated"]["Replicas"] = count;
    const int64_t version = http::Number(*service, {"Version", "Index"});
    return docker.Post(absl::StrCat(target, "/update?version=", version), spec).status();
  }

  const tasks::SwarmTasks tasks_;
};

class HostPlatform final : public DockerPlatform {
 public:
  HostPlatform(const http::Endpoint& docker, std::string driver, const std::string& state_dir)
      : DockerPlatform(docker, swarm_api::HostStore(state_dir)), driver_(std::move(driver)) {}

  const tasks::Tasks& tasks() const override { return tasks_; }

  absl::StatusOr<std::string> FindDriver(const std::string& driver) const override {
    if (swarm_api::Tagged(driver) == driver_) return driver_;
    return absl::NotFoundError("no shim of the plugin " + driver + " runs on this host");
  }

  absl::StatusOr<Node> FindNode(const std::string& name) const override {
    ASSIGN_OR_RETURN(const Json info, docker_.Get("/info"));
    const std::string own = http::Text(info, {"Name"});
    if (name == own || name == swarm::kHostId) return Node{swarm::kHostId, own, "127.0.0.1"};
    return absl::NotFoundError("this host is in no swarm, and its name is " + own);
  }

  absl::Status Create(const NewVolume& volume) const override {
    const Json spec = {
        {"Name", volume.name}, {"Driver", driver_}, {"DriverOpts", OptionsOf(volume)}};
    return docker_.Post("/volumes/create", spec, tasks::kDriverTimeout).status();
  }

  absl::StatusOr<bool> Delete(const std::string& name, bool /*failed*/) const override {
    if (absl::IsNotFound(RecordOf(name).status())) return true;
    const absl::Status removed = docker_.Delete("/volumes/" + name, tasks::kDriverTimeout);
    if (!tasks::IsTooSlow(removed)) RETURN_IF_ERROR(removed);
    return false;
  }

  absl::StatusOr<std::vector<User>> UsersOf(const Volume& volume) const override {
    ASSIGN_OR_RETURN(const Record record, RecordOf(volume.name));
    ASSIGN_OR_RETURN(const auto containers, SessionFor(driver_).UsersOf(volume.name));
    std::vector<User> users;
    for (const swarm::Container& container : containers) {
      if (!container.started || container.name.starts_with(kOwnPrefix)) continue;
      ASSIGN_OR_RETURN(const Json whole, docker_.Get("/containers/" + container.id + "/json"));
      const auto writes = [&](const auto& mount) {
        return mount.name == volume.name && mount.writes;
      };
      User& user = users.emplace_back(
          User{container.name, std::ranges::any_of(container.named, writes) ||
                                   record.volume.sharing == swarm::Sharing::kNone});
      user.workload.set_name(container.name);
      user.workload.set_id(container.id);
      user.workload.set_count(http::Flag(whole, {"HostConfig", "AutoRemove"}) ? 0 : 1);
    }
    return users;
  }

  absl::Status Stop(const pb::Workload& workload) const override { return Tell(workload, "stop"); }
  absl::Status Resume(const pb::Workload& workload) const override {
    return Tell(workload, "start");
  }

 private:
  absl::StatusOr<Record> RecordOf(const std::string& name) const override {
    ASSIGN_OR_RETURN(const swarm::Cluster store, host_->Read());
    const auto found = std::ranges::find(*store.volumes, name, &swarm::Volume::name);
    if (found != store.volumes->end()) return Record{*found, driver_, found->id};
    return absl::NotFoundError("there is no volume " + name + ": see csi-shim status");
  }

  absl::Status Tell(const pb::Workload& workload, const std::string& verb) const {
    const std::string target = "/containers/" + http::Escape(workload.id());
    const absl::StatusOr<Json> now = docker_.Get(target + "/json");
    if (!now.ok()) return absl::IsNotFound(now.status()) ? absl::OkStatus() : now.status();
    if (http::Flag(*now, {"State", "Running"}) == (verb == "start")) return absl::OkStatus();
    return docker_.Post(target + "/" + verb, {}, kStopTimeout).status();
  }

  const std::string driver_;
  const tasks::HostTasks tasks_{docker_, driver_};
};

}  // namespace

std::unique_ptr<Platform> MakeSwarmPlatform(const http::Endpoint& docker,
                                            const std::string& driver) {
  return std::make_unique<SwarmPlatform>(docker, driver);
}

std::unique_ptr<Platform> MakeHostPlatform(const http::Endpoint& docker, const std::string& driver,
                                           const std::string& state_dir) {
  return std::make_unique<HostPlatform>(docker, driver, state_dir);
}

}  // namespace shim::mover
