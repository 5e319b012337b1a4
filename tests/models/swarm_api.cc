#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engines/swarm/calls/mount_links.h"
#include "models/swarm.h"

namespace shim::sim {

// Under faults it is slow, fails before or after doing the work, and leaves things out of lists.
class SwarmApi : public swarm::Api {
 public:
  SwarmApi(Swarm& model, Swarm::Host& host) : swarm_(model), sim_(model.sim_), host_(host) {}

  Reply<bool> HasEvents() override {
    const std::string before = std::exchange(objects_, Objects());
    const bool any = before != objects_;
    return Later<absl::StatusOr<bool>>(kLocal, [any] { return any; });
  }

  // As if each event were lost, which is the slower case.
  Reply<bool> AwaitQuery() override { return {}; }

  Reply<swarm::Self> Identify() override {
    return Later<absl::StatusOr<swarm::Self>>(kLocal, [&host = host_] {
      const std::string folder = swarm::kPublishedFolder;
      if (host.standalone)
        return swarm::Self{.name = host.node.name, .driver = "model", .published_folder = folder};
      const swarm::Node& node = host.node;
      return swarm::Self{node.id, node.name, "28", "model", node.manager, {"a"}, folder};
    });
  }

  Reply<std::vector<swarm::Container>> Containers(const std::string& /*driver*/) override {
    return Later<absl::StatusOr<std::vector<swarm::Container>>>(kLocal, [&model = swarm_,
                                                                         &host = host_] {
      std::vector<swarm::Container> containers;
      containers.reserve(host.containers.size());
      for (const auto& [task, one] : host.containers) {
        const swarm::Task& its = model.tasks.at(task);
        containers.push_back({.id = task,
                              .name = task,
                              .volume_ids = {one.volume_id},
                              .started = one.phase == Swarm::Container::kRunning,
                              .task_id = task,
                              .holder = its.holder || its.named_holder,
                              .named_holder = model.holder_labels_[its.service_id]});
      }
      std::ranges::move(NamedContainers(host, ""), std::back_inserter(containers));
      for (const auto& [id, query] : model.queries) {
        if (query.by_task && query.node_id == host.node.id && host.has_image && host.node.active)
          containers.push_back({.id = id + "#" + std::to_string(model.queries_made[id]),
                                .query = true,
                                .requests = query.requests,
                                .task_id = id});
      }
      return containers;
    });
  }

  Reply<std::vector<swarm::Container>> UsersOf(const std::string& name) override {
    return Later<absl::StatusOr<std::vector<swarm::Container>>>(
        kLocal, [&host = host_, name] { return NamedContainers(host, name); });
  }

  // The model's own restarts stand for it.
  Reply<bool> StartAgain(const std::string& /*id*/, const std::string& /*words*/) override {
    return Reply<bool>::Ready(false);
  }

  Reply<bool> Runs(const std::string& id) override {
    return Later<absl::StatusOr<bool>>(kLocal, [&host = host_, id]() -> absl::StatusOr<bool> {
      auto phase = Swarm::Container::kCreated;
      if (host.containers.contains(id)) phase = host.containers.at(id).phase;
      if (host.named_containers.contains(id)) phase = host.named_containers.at(id).phase;
      if (phase == Swarm::Container::kStarting) return absl::DeadlineExceededError("no answer");
      return phase == Swarm::Container::kRunning;
    });
  }

  Reply<bool> FindsPath(const std::string& path) override {
    return Reply<bool>::Ready(host_.machine->HostFinds(path));
  }

  Done Kill(const std::string& id) override {
    return Later<absl::Status>(kLocal, [&model = swarm_, &host = host_, id] {
      if (host.named_containers.contains(id)) return model.KillNamed(host, id);
      if (!host.containers.contains(id)) return absl::NotFoundError(id);
      swarm::Task& task = model.tasks.at(id);
      const bool lost = !task.wanted && !model.volumes.contains(task.mounts.front().volume_id);
      if (!model.shared_.contains(id) && !lost)
        model.sim_.Fail("killing " + id + " takes it from its user");
      model.restart_at_[task.service_id + host.node.id] = model.sim_.Now() + absl::Seconds(5);
      model.End(host, task);
      model.Changed();
      return absl::OkStatus();
    });
  }

  Done ProvideImage() override {
    if (host_.has_image) return Done::Ready(absl::OkStatus());
    return Later<absl::Status>(kLocal, [&host = host_] {
      host.has_image = true;
      return absl::OkStatus();
    });
  }

  Done AnswerInContainer(const std::string& container, const swarm::NodeAnswer& answer) override {
    return Change([id = container.substr(0, container.find('#')), answer](Swarm& model) {
      if (!model.queries.contains(id)) return absl::NotFoundError(id);
      model.queries[id].answer = answer;
      return absl::OkStatus();
    });
  }

  Reply<swarm::NodeAnswer> ReadAnswer(const std::string& id) override {
    return Later<absl::StatusOr<swarm::NodeAnswer>>(
        kCluster, [&model = swarm_, id]() -> absl::StatusOr<swarm::NodeAnswer> {
          if (!model.queries.contains(id) || !model.queries[id].answer)
            return absl::NotFoundError(id);
          return *model.queries[id].answer;
        });
  }

  Done TouchNode(const std::string& id) override {
    return Change([id](Swarm& model) {
      Swarm::Host* host = model.FindHost(id);
      if (host == nullptr) return absl::NotFoundError(id);
      host->known_to_leader = true;
      return absl::OkStatus();
    });
  }

  Done PauseNode(const swarm::Node& node, bool paused) override {
    return Change([node, paused](Swarm& model) {
      Swarm::Host* host = model.FindHost(node.id);
      if (host == nullptr) return absl::NotFoundError(node.id);
      if (host->node.version != node.version) return absl::AbortedError("update out of sequence");
      host->node.paused_by_shim = paused;
      host->node.version = ++model.index_;
      ++model.updates_;
      return absl::OkStatus();
    });
  }

  Reply<swarm::Cluster> Poll() override {
    return Later<absl::StatusOr<swarm::Cluster>>(kRead, [&model = swarm_, &host = host_] {
      swarm::Cluster cluster = host.stale ? *host.stale : model.Lists();
      const auto thin = [&](auto&... lists) { (Thin(model.sim_, lists), ...); };
      thin(cluster.volumes, cluster.tasks, cluster.services, cluster.saved, cluster.nodes,
           cluster.disks, cluster.snapshots, cluster.handovers, cluster.failovers, cluster.claims);
      return cluster;
    });
  }

  Reply<bool> HasGlobalUser(const swarm::Volume& volume) override {
    return Later<absl::StatusOr<bool>>(kCluster, [&model = swarm_, name = volume.name] {
      return std::ranges::any_of(model.services, [&](const auto& one) {
        return one.second.spec.global && one.second.mount.source == name;
      });
    });
  }

  Reply<swarm::Volume> InspectVolume(const std::string& id) override {
    return Inspect(swarm_.volumes, &swarm::Cluster::volumes, id);
  }
  Reply<swarm::Task> InspectTask(const std::string& id) override {
    return Inspect(swarm_.tasks, &swarm::Cluster::tasks, swarm_.deleted_.contains(id) ? "" : id);
  }
  Reply<swarm::Node> InspectNode(const std::string& id) override {
    return Later<absl::StatusOr<swarm::Node>>(
        kRead, [&model = swarm_, &own = host_, id]() -> absl::StatusOr<swarm::Node> {
          if (own.stale) return Find(*own.stale->nodes, id);
          if (const Swarm::Host* host = model.FindHost(id)) return host->node;
          return absl::NotFoundError(id);
        });
  }

  Done Store(const swarm::OwnObject& object) override {
    return Change([object](Swarm& model) {
      return std::visit([&](const auto& one) { return Put(model, one); }, object);
    });
  }

  Done Remove(swarm::Kind kind, const std::string& id) override {
    return Change([kind, id](Swarm& model) {
      for (const auto& [task_id, task] : model.tasks) {
        if (kind == swarm::Kind::kVolume && task.mounts.front().volume_id == id &&
            task.progress != swarm::Progress::kEnded && !IsLeftBehind(model, task))
          model.sim_.Fail(absl::StrCat("the record ", id, " was removed under task ", task_id));
      }
      if (model.services.contains(id)) model.RemoveService(id);
      if (kind == swarm::Kind::kVolume) model.removed_.insert(model.volumes.extract(id));
      model.queries.erase(id);
      if (kind == swarm::Kind::kConfig) model.saved.erase(id);
      model.disks.erase(id);
      model.snapshots.erase(id);
      model.handovers.erase(id);
      model.failovers.erase(id);
      model.claims.erase(id);
      return absl::OkStatus();
    });
  }

  Done Steer(const swarm::Service& service, const std::set<std::string>& avoided) override {
    return Change([service, avoided](Swarm& model) {
      const auto stored = model.services.find(service.id);
      if (stored == model.services.end()) return absl::NotFoundError(service.id);
      swarm::Service& spec = stored->second.spec;
      if (spec.version != service.version) return absl::AbortedError("update out of sequence");
      ++spec.version;
      spec.steered_by = avoided.empty() ? "" : "model";
      stored->second.avoided = avoided;
      stored->second.steered = model.sim_.Now();
      model.StopTasks([&](const swarm::Task& task) {
        return task.service_id == service.id && avoided.contains(task.node_id);
      });
      return absl::OkStatus();
    });
  }

  Done SetAvailability(const swarm::Volume& volume, swarm::Availability availability) override {
    return Change([volume, availability](Swarm& model) {
      swarm::Volume* stored = model.FindVolume(volume.id);
      if (stored == nullptr) return absl::NotFoundError(volume.id);
      if (stored->version != volume.version) return absl::AbortedError("update out of sequence");
      ++stored->version;
      stored->availability = availability;
      for (auto& [id, task] : model.tasks) {
        Swarm::Host* host = model.FindHost(task.node_id);
        if (availability != swarm::Availability::kDrain || host == nullptr ||
            task.mounts.front().volume_id != volume.id || !task.wanted)
          continue;
        // Only a new record frees the one writer's place, so the readers have to stop for that.
        const auto is_old_writer = [&](const auto& other) {
          return other.second.mounts.front().volume_id == volume.id &&
                 other.second.progress != swarm::Progress::kEnded &&
                 IsLeftBehind(model, other.second);
        };
        const bool makes_way = (task.holder || !task.mounts.front().writes) &&
                               std::ranges::any_of(model.tasks, is_old_writer);
        if (task.progress == swarm::Progress::kRunning && host->containers.contains(id) &&
            !makes_way) {
          model.sim_.Fail("a drain of " + volume.name + " takes it from its user, " + id);
        }
        model.End(*host, task);
      }
      return absl::OkStatus();
    });
  }
  // The old record, which the model keeps aside, stands in for the saved text.
  Done Save(const std::string& id) override {
    return Change([id](Swarm& model) {
      const swarm::Volume* volume = model.FindVolume(id);
      if (volume == nullptr) return absl::NotFoundError(id);
      if (model.saved.contains(id)) return absl::AlreadyExistsError(id);
      model.saved[id] = {id, volume->name, true, id, volume->availability, {volume->csi_id}};
      model.specs_[id] = {.name = volume->name,
                          .single_node = volume->single_node,
                          .sharing = volume->sharing,
                          .topology = volume->topology};
      return absl::OkStatus();
    });
  }
  Done CheckRestorable(const swarm::Saved& saved) override {
    return Change([id = saved.config_id](Swarm& model) {
      return model.saved.contains(id) ? absl::OkStatus() : absl::NotFoundError(id);
    });
  }
  Done Restore(const swarm::Saved& saved) override {
    return Change([id = saved.config_id](Swarm& model) {
      swarm::Volume restored = model.specs_.at(id);
      restored.replacement = true;
      return AddVolume(model, restored);
    });
  }

 private:
  // Of that volume, or with an empty name of any.
  static std::vector<swarm::Container> NamedContainers(const Swarm::Host& host,
                                                       const std::string& name) {
    std::vector<swarm::Container> containers;
    for (const auto& [id, one] : host.named_containers) {
      if (!name.empty() && one.mount.name != name) continue;
      containers.push_back(
          {.id = id,
           .name = id,
           .started = one.phase == Swarm::Container::kRunning,
           .task_id = one.is_task ? id : "",
           .named = {{.name = one.mount.name, .writes = one.mount.writes, .driver = "model"}}});
    }
    return containers;
  }

  static bool IsLeftBehind(Swarm& model, const swarm::Task& task) {
    const Swarm::Host* host = model.FindHost(task.node_id);
    return !task.wanted && host != nullptr &&
           (host->unreported_ends.contains(task.id) || model.storage_.was_down(host->node.name));
  }

  // All that Docker has events for.
  std::string Objects() const {
    std::string text = absl::StrCat(host_.has_image);
    for (const auto& [task, container] : host_.containers) text += task;
    for (const auto& [id, query] : swarm_.queries) {
      if (host_.node.manager || query.node_id == host_.node.id)
        absl::StrAppend(&text, id, swarm_.queries_made[id], query.version);
    }
    if (!host_.node.manager) return text;
    absl::StrAppend(&text, " ", swarm_.term_, " ", swarm_.updates_);
    for (const Swarm::Host& host : swarm_.hosts) absl::StrAppend(&text, host.listed, host.node.up);
    for (const auto& [id, service] : swarm_.services)
      absl::StrAppend(&text, id, service.spec.version);
    for (const auto& [id, saved] : swarm_.saved) text += id;
    for (const auto& [id, handover] : swarm_.handovers) text += id;
    for (const auto& [id, claim] : swarm_.claims) absl::StrAppend(&text, id, claim.version);
    for (const auto& [id, one] : swarm_.failovers) absl::StrAppend(&text, id, one.version);
    for (const auto& [id, disk] : swarm_.disks) absl::StrAppend(&text, id, disk.version);
    for (const auto& [id, one] : swarm_.snapshots) absl::StrAppend(&text, id, one.version);
    return text;
  }

  // A leader that is cut off goes on reading its own store.
  enum Reach { kLocal, kRead, kCluster };

  template <typename T>
  static void Thin(Sim& sim, swarm::Cluster::List<T>& list) {
    if (!sim.Fault(2)) return;
    auto fewer = std::make_shared<std::vector<T>>(*list);
    std::erase_if(*fewer, [&](const T&) { return sim.Percent(50); });
    list = fewer;
  }

  static absl::Status Put(Swarm& model, const swarm::NewHolder& one) {
    const swarm::Holder& holder = one.holder;
    const std::string name =
        (holder.writer ? "writer-" : "holder-") + holder.volume_id + "-" + holder.node_id;
    return Add(model, {{.name = name, .holder = holder},
                       {one.volume_name, "", holder.writer},
                       holder.node_id})
        .status();
  }
  static absl::Status Put(Swarm& model, const swarm::NamedHolder& holder) {
    const std::string name = (holder.writer ? "rw-" : "ro-") + holder.volume + "-" + holder.node_id;
    return Add(model, {{.name = name, .named_holder = holder},
                       {holder.volume, "", holder.writer},
                       holder.node_id})
        .status();
  }
  static absl::Status Put(Swarm& model, const swarm::NewRecord& record) {
    swarm::Volume volume = {.name = record.name,
                            .single_node = record.spec.single_node,
                            .sharing = record.spec.sharing,
                            .options = record.spec.parameters,
                            .named = true};
    if (!record.preferred.empty()) volume.topology = {record.preferred};
    return AddVolume(model, volume);
  }
  static absl::Status Put(Swarm& model, const swarm::ContainerClaim& claim) {
    return Update(model.claims, "claim-" + claim.volume + "-" + claim.node_id, claim);
  }
  static absl::Status Put(Swarm& /*model*/, const swarm::Volume& /*volume*/) {
    return absl::InvalidArgumentError("only a host's own store takes that");
  }
  static absl::Status Put(Swarm& model, const swarm::Query& query) {
    const std::string id = "query-" + query.node_id;
    if (!query.service_id.empty()) {
      if (!model.queries.contains(id)) return absl::NotFoundError(id);
      model.queries[id].answer = query.answer;
      return absl::OkStatus();
    }
    if (!model.queries.emplace(id, query).second) return absl::AlreadyExistsError(query.node_id);
    ++model.queries_made[id];
    return absl::OkStatus();
  }
  static absl::Status Put(Swarm& model, const swarm::Sentinel& /*sentinel*/) {
    return AddVolume(model, {.name = swarm::kSentinelPrefix});
  }
  static absl::Status Put(Swarm& model, const swarm::Nudge& /*nudge*/) {
    return Add(model, {{.name = "nudge", .nudge = true}, {}, "none"}).status();
  }
  static absl::Status Put(Swarm& model, const swarm::Disk& disk) {
    return Update(model.disks, "disk-" + disk.csi_id, disk);
  }
  static absl::Status Put(Swarm& model, const swarm::VolumeSnapshot& snapshot) {
    return Update(model.snapshots, "of-" + snapshot.name, snapshot);
  }
  static absl::Status Put(Swarm& model, swarm::Handover handover) {
    const std::string id = handover.config_id =
        "handover-" + handover.csi_id + "-" + handover.csi_node;
    return model.handovers.emplace(id, handover).second ? absl::OkStatus()
                                                        : absl::AlreadyExistsError(id);
  }

  static absl::Status Put(Swarm& model, core::Failover failover) {
    const std::string id = "failover-" + failover.name;
    const auto stored = model.failovers.find(id);
    if (stored == model.failovers.end() ? !failover.store_id.empty()
                                        : stored->second.version != failover.version) {
      return absl::AbortedError("update out of sequence");
    }
    failover.store_id = id;
    ++failover.version;
    model.failovers[id] = failover;
    return absl::OkStatus();
  }

  template <typename Entry>
  static absl::Status Update(std::map<std::string, Entry>& entries, const std::string& id,
                             Entry entry) {
    if (entries.contains(id) ? entries[id].version != entry.version : !entry.config_id.empty())
      return absl::AbortedError("update out of sequence");
    entry.config_id = id;
    ++entry.version;
    entries[id] = entry;
    return absl::OkStatus();
  }

  static absl::StatusOr<std::string> Add(Swarm& model, const Swarm::Service& service) {
    for (const auto& [id, known] : model.services) {
      if (known.spec.name == service.spec.name) return absl::AlreadyExistsError(service.spec.name);
    }
    return model.CreateService(service);
  }

  static absl::Status AddVolume(Swarm& model, const swarm::Volume& volume) {
    for (const auto& [id, known] : model.volumes) {
      if (known.name == volume.name) return absl::AlreadyExistsError(volume.name);
    }
    model.CreateVolume(volume);
    return absl::OkStatus();
  }

  template <typename T>
  static absl::StatusOr<T> Find(const std::vector<T>& list, const std::string& id) {
    const auto found = std::ranges::find(list, id, &T::id);
    if (found == list.end()) return absl::NotFoundError(id);
    return *found;
  }

  template <typename T>
  Reply<T> Inspect(const std::map<std::string, T>& map,
                   swarm::Cluster::List<T> swarm::Cluster::*list, const std::string& id) {
    return Later<absl::StatusOr<T>>(kRead, [&map, &host = host_, list, id]() -> absl::StatusOr<T> {
      if (host.stale) return Find(*((*host.stale).*list), id);
      if (!map.contains(id)) return absl::NotFoundError(id);
      return map.at(id);
    });
  }

  Done Change(const std::function<absl::Status(Swarm&)>& change) {
    return Later<absl::Status>(kCluster, [&model = swarm_, change] {
      model.Changed();
      return change(model);
    });
  }

  template <typename T>
  async::Future<T> Later(Reach reach, std::function<T()> work) {
    async::Future<T> reply;
    sim_.Spawn(Serve(swarm_, host_, reach, std::move(work), reply));
    return reply;
  }

  // It outlives the shim that asked.
  template <typename T>
  static async::Task<> Serve(Swarm& model, Swarm::Host& host, Reach reach, std::function<T()> work,
                             async::Future<T> reply) {
    Sim& sim = model.sim_;
    const auto delay = [&sim] {
      return sim.Fault(2) ? sim.UpTo(absl::Seconds(4)) : absl::Milliseconds(5);
    };
    co_await async::Sleep(delay() + (reach != kLocal ? host.api_delay : absl::ZeroDuration()));
    const bool silent = absl::IsDeadlineExceeded(model.api_trouble);
    if (silent) co_await async::Sleep(absl::Seconds(10));
    if (!model.api_trouble.ok()) reply.Resolve(model.api_trouble);
    const bool served = reach == kLocal || (host.reachable() && model.HasLeader()) ||
                        (reach == kRead && host.stale);
    if (silent || sim.Fault(2) || !served) {
      reply.Resolve(absl::UnavailableError("no answer"));
    }
    if (reply.ready()) co_return;
    T result = work();
    co_await async::Sleep(delay());
    reply.Resolve(sim.Fault(1) ? T(absl::UnavailableError("the answer was lost"))
                               : std::move(result));
  }

  Swarm& swarm_;
  Sim& sim_;
  Swarm::Host& host_;
  std::string objects_;
};

// The host's own store. It has no entries for disks or snapshots.
class HostApi final : public SwarmApi {
 public:
  HostApi(Swarm& model, Swarm::Host& host) : SwarmApi(model, host), volumes_(host.own_volumes) {}

  Reply<swarm::Cluster> Poll() override {
    auto volumes = std::make_shared<std::vector<swarm::Volume>>();
    for (const auto& [id, volume] : volumes_) volumes->push_back(volume);
    return Reply<swarm::Cluster>::Ready(
        swarm::Cluster{.volumes = volumes,
                       .tasks = std::make_shared<std::vector<swarm::Task>>(),
                       .services = std::make_shared<std::vector<swarm::Service>>(),
                       .saved = std::make_shared<std::vector<swarm::Saved>>()});
  }

  Reply<swarm::Volume> InspectVolume(const std::string& id) override {
    if (volumes_.contains(id)) return Reply<swarm::Volume>::Ready(volumes_.at(id));
    return Reply<swarm::Volume>::Ready(absl::NotFoundError(id));
  }

  Done Store(const swarm::OwnObject& object) override {
    swarm::Volume volume = std::get<swarm::Volume>(object);
    if (volume.id.empty() && volumes_.contains("h-" + volume.name))
      return Done::Ready(absl::AlreadyExistsError(volume.name));
    volume.id = "h-" + volume.name;
    volume.ours = volume.named = volume.on_host = true;
    for (swarm::Publication& mark : volume.publications)
      mark = {swarm::kHostId, swarm::Phase::kInUse};
    volumes_[volume.id] = volume;
    return Done::Ready(absl::OkStatus());
  }

  Done Remove(swarm::Kind /*kind*/, const std::string& id) override {
    volumes_.erase(id);
    return Done::Ready(absl::OkStatus());
  }

 private:
  std::map<std::string, swarm::Volume>& volumes_;
};

swarm::Cluster Swarm::Lists() const {
  const auto list = [](const auto& map, const auto& is_left_out) {
    auto all = std::make_shared<std::vector<typename std::decay_t<decltype(map)>::mapped_type>>();
    for (const auto& [id, one] : map) {
      if (!is_left_out(one)) all->push_back(one);
    }
    return all;
  };
  std::map<std::string, swarm::Node> nodes;
  for (const Host& host : hosts) {
    if (!host.listed) continue;
    nodes[host.node.id] = host.node;
    nodes[host.node.id].leader = &host == leader;
  }
  std::map<std::string, swarm::Service> specs;
  for (const auto& [id, service] : services) specs[id] = service.spec;
  for (const auto& [id, query] : queries) {
    specs[id] = {.id = id, .name = id, .query = query};
    specs[id].query->service_id = id;
    if (query.by_task) specs[id].query->answer.reset();
  }
  const auto none = [](const auto&) { return false; };
  const auto by_name = [this](const auto& one) { return one.name == unlisted; };
  const auto by_service = [&](const swarm::Task& task) {
    const auto service = specs.find(task.service_id);
    return deleted_.contains(task.id) || (service != specs.end() && by_name(service->second));
  };
  const auto all_tasks = list(tasks, by_service);
  for (const auto& [id, task] : named_tasks) {
    if (!IsPlain(task) && !by_service(task)) all_tasks->push_back(task);
  }
  for (swarm::Task& task : *all_tasks) {
    const auto hides_start = [&](const Host& one) {
      return one.unreported_starts.contains(task.id);
    };
    if (task.progress != swarm::Progress::kRunning || std::ranges::none_of(hosts, hides_start))
      continue;
    task.progress = swarm::Progress::kAssigned;
    task.state = "assigned";
  }
  return {.volumes = list(volumes, by_name),
          .tasks = all_tasks,
          .services = list(specs, none),
          .saved = list(saved, none),
          .nodes = list(nodes, by_name),
          .disks = list(disks, none),
          .snapshots = list(snapshots, none),
          .handovers = list(handovers, none),
          .failovers = list(failovers, none),
          .claims = list(claims, none)};
}

swarm::Apis Swarm::ApisOf(Host& host) {
  return {std::make_unique<SwarmApi>(*this, host), std::make_unique<HostApi>(*this, host)};
}

}  // namespace shim::sim
