#include <absl/strings/str_cat.h>

#include <algorithm>

#include "models/swarm.h"

namespace shim::sim {

// Under faults it is slow, fails before or after doing the work, and leaves things out of lists.
class SwarmApi final : public swarm::Api {
 public:
  SwarmApi(Swarm& model, Swarm::Host& host) : swarm_(model), sim_(model.sim_), host_(host) {}

  Reply<bool> HasEvents() override {
    const std::string before = std::exchange(objects_, Objects());
    const bool any = before != objects_;
    return Later<absl::StatusOr<bool>>(kLocal, [any] { return any; });
  }

  Reply<swarm::Self> Identify() override {
    return Later<absl::StatusOr<swarm::Self>>(kLocal, [&host = host_] {
      return swarm::Self{host.node.id, host.node.name, "28", "model", host.node.manager, {"a"}};
    });
  }

  Reply<std::vector<swarm::Container>> Containers(const std::string& /*driver*/) override {
    return Later<absl::StatusOr<std::vector<swarm::Container>>>(
        kLocal, [&model = swarm_, &host = host_] {
          std::vector<swarm::Container> containers;
          containers.reserve(host.containers.size());
          for (const auto& [task, one] : host.containers) {
            containers.push_back(
                {task, task, {one.volume_id}, one.phase == Swarm::Container::kRunning});
          }
          for (const auto& [id, query] : model.queries) {
            if (query.by_task && query.node_id == host.node.id && host.has_image)
              containers.push_back({.id = id + "#" + std::to_string(model.queries_made[id]),
                                    .query = true,
                                    .requests = query.requests});
          }
          return containers;
        });
  }

  Reply<bool> Runs(const std::string& id) override {
    return Later<absl::StatusOr<bool>>(kLocal, [&host = host_, id]() -> absl::StatusOr<bool> {
      const auto found = host.containers.find(id);
      if (found == host.containers.end()) return false;
      const auto phase = found->second.phase;
      if (phase == Swarm::Container::kStarting) return absl::DeadlineExceededError("no answer");
      return phase == Swarm::Container::kRunning;
    });
  }

  Done ProvideHolderImage() override {
    if (host_.has_image) return Done::Ready(absl::OkStatus());
    return Later<absl::Status>(kLocal, [&host = host_] {
      host.has_image = true;
      return absl::OkStatus();
    });
  }

  Done CreateQuery(const swarm::Query& query) override {
    return Change([query](Swarm& model) {
      const std::string id = "query-" + query.node_id;
      if (!model.queries.emplace(id, query).second) return absl::AlreadyExistsError(query.node_id);
      ++model.queries_made[id];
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

  Done AnswerInLabel(const swarm::Service& query, const swarm::NodeAnswer& answer) override {
    return AnswerInContainer(query.id, answer);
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

  Reply<swarm::Cluster> Poll() override {
    return Later<absl::StatusOr<swarm::Cluster>>(kCluster, [&model = swarm_] {
      const auto same = [](const auto& entry) { return entry.second; };
      std::map<std::string, swarm::Node> nodes;
      for (const Swarm::Host& host : model.hosts) {
        if (!host.listed) continue;
        nodes[host.node.id] = host.node;
        nodes[host.node.id].leader = &host == model.leader;
      }
      std::map<std::string, swarm::Service> services;
      for (const auto& [id, service] : model.services) services[id] = service.spec;
      for (const auto& [id, query] : model.queries) {
        services[id] = {.id = id, .name = id, .query = query};
        if (query.by_task) services[id].query->answer.reset();
      }
      auto volumes = model.volumes;
      std::erase_if(volumes, [&](const auto& one) { return one.second.name == model.unlisted; });
      std::erase_if(nodes, [&](const auto& one) { return one.second.name == model.unlisted; });
      auto tasks = model.tasks;
      std::erase_if(tasks, [&](const auto& one) {
        const auto service = services.find(one.second.service_id);
        return model.deleted_.contains(one.first) ||
               (service != services.end() && service->second.name == model.unlisted);
      });
      return swarm::Cluster{
          List(model.sim_, volumes, same),        List(model.sim_, tasks, same),
          List(model.sim_, services, same),       List(model.sim_, model.saved, same),
          List(model.sim_, nodes, same),          List(model.sim_, model.disks, same),
          List(model.sim_, model.snapshots, same)};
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
    return Inspect(swarm_.volumes, id);
  }
  Reply<swarm::Task> InspectTask(const std::string& id) override {
    return Inspect(swarm_.tasks, swarm_.deleted_.contains(id) ? "" : id);
  }
  Reply<swarm::Node> InspectNode(const std::string& id) override {
    return Later<absl::StatusOr<swarm::Node>>(
        kCluster, [&model = swarm_, id]() -> absl::StatusOr<swarm::Node> {
          if (const Swarm::Host* host = model.FindHost(id)) return host->node;
          return absl::NotFoundError(id);
        });
  }

  Done CreateHolder(const swarm::Holder& holder, const std::string& volume_name) override {
    return Change([holder, volume_name](Swarm& model) {
      const std::string name =
          (holder.writer ? "writer-" : "holder-") + holder.volume_id + "-" + holder.node_id;
      return Add(model, {{.name = name, .holder = holder},
                         {volume_name, "", holder.writer},
                         holder.node_id})
          .status();
    });
  }
  Done RemoveHolderNetwork() override {
    return Change([](Swarm& model) {
      return std::exchange(model.network, false) ? absl::OkStatus() : absl::NotFoundError("");
    });
  }
  Reply<std::string> CreateNudge() override {
    return Later<absl::StatusOr<std::string>>(kCluster, [&model = swarm_] {
      return Add(model, {{.name = "nudge", .nudge = true}, {}, "none"});
    });
  }
  Done RemoveService(const std::string& id) override {
    return Change([id](Swarm& model) {
      model.RemoveService(id);
      model.queries.erase(id);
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
      for (auto& [id, task] : model.tasks) {
        if (task.service_id != service.id || !avoided.contains(task.node_id)) continue;
        task.wanted = false;
      }
      return absl::OkStatus();
    });
  }
  Done Unsteer(const swarm::Service& service) override { return Steer(service, {}); }

  Done CreateSentinel() override {
    return Change([](Swarm& model) { return AddVolume(model, {.name = swarm::kSentinelPrefix}); });
  }
  Done CreateSentinelWith(const std::string& name, const swarm::SecretIds& /*secrets*/) override {
    return Change([name](Swarm& model) { return AddVolume(model, {.name = name}); });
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
            task.mounts.front().volume_id != volume.id)
          continue;
        if (task.progress == swarm::Progress::kRunning && host->containers.contains(id)) {
          model.sim_.Fail("a drain of " + volume.name + " takes it from its user, " + id);
        }
        model.End(*host, task);
      }
      return absl::OkStatus();
    });
  }
  Done RemoveRecord(const std::string& id) override {
    return Change([id](Swarm& model) {
      for (const auto& [task_id, task] : model.tasks) {
        if (task.mounts.front().volume_id == id && task.progress != swarm::Progress::kEnded) {
          model.sim_.Fail(absl::StrCat("the record ", id, " was removed under task ", task_id));
        }
      }
      model.volumes.erase(id);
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
                          .topology = volume->topology,
                          .topology_in_context = true};
      return absl::OkStatus();
    });
  }
  Done CheckRestorable(const swarm::Saved& saved) override {
    return Change([id = saved.config_id](Swarm& model) {
      return model.saved.contains(id) ? absl::OkStatus() : absl::NotFoundError(id);
    });
  }
  Done Restore(const swarm::Saved& saved) override {
    return Change(
        [id = saved.config_id](Swarm& model) { return AddVolume(model, model.specs_.at(id)); });
  }
  Done StoreDisk(const swarm::Disk& disk) override {
    return Change([disk](Swarm& model) { return Store(model.disks, "disk-" + disk.csi_id, disk); });
  }
  Done StoreSnapshot(const swarm::VolumeSnapshot& snapshot) override {
    return Change([snapshot](Swarm& model) {
      return Store(model.snapshots, "of-" + snapshot.name, snapshot);
    });
  }
  Done RemoveConfig(const std::string& id) override {
    return Change([id](Swarm& model) {
      model.saved.erase(id);
      model.disks.erase(id);
      model.snapshots.erase(id);
      return absl::OkStatus();
    });
  }

 private:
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
    for (const auto& [id, disk] : swarm_.disks) absl::StrAppend(&text, id, disk.version);
    for (const auto& [id, one] : swarm_.snapshots) absl::StrAppend(&text, id, one.version);
    return text;
  }

  enum Reach { kLocal, kCluster };

  template <typename Map, typename Get>
  static auto List(Sim& sim, const Map& map, Get get)
      -> std::shared_ptr<const std::vector<decltype(get(*map.begin()))>> {
    auto list = std::make_shared<std::vector<decltype(get(*map.begin()))>>();
    const bool partial = sim.Fault(2);
    for (const auto& entry : map) {
      if (!partial || sim.Percent(50)) list->push_back(get(entry));
    }
    return list;
  }

  template <typename Entry>
  static absl::Status Store(std::map<std::string, Entry>& entries, const std::string& id,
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
  Reply<T> Inspect(const std::map<std::string, T>& map, const std::string& id) {
    return Later<absl::StatusOr<T>>(kCluster, [&map, id]() -> absl::StatusOr<T> {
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
    co_await async::Sleep(delay() + (reach == kCluster ? host.api_delay : absl::ZeroDuration()));
    const bool silent = absl::IsDeadlineExceeded(model.api_trouble);
    if (silent) co_await async::Sleep(absl::Seconds(10));
    if (!model.api_trouble.ok()) reply.Resolve(model.api_trouble);
    if (silent || sim.Fault(2) || (reach == kCluster && !host.reachable())) {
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

std::unique_ptr<swarm::Api> Swarm::ApiOf(Host& host) {
  return std::make_unique<SwarmApi>(*this, host);
}

}  // namespace shim::sim
