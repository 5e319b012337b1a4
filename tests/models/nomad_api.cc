#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "engines/nomad/engine.h"
#include "engines/nomad/state/names.h"
#include "models/nomad.h"

namespace shim::sim {

// Where it is shaky, it is slow, fails before or after doing the work, does the work long after it
// has failed, and leaves things out of lists.
class NomadApi final : public nomad::Api {
 public:
  template <typename T>
  using Reply = nomad::Reply<T>;
  using Done = nomad::Done;
  using Name = nomad::VolumeName;

  NomadApi(Nomad& model, Nomad::Host& host) : nomad_(model), host_(host) {}

  bool IsSetUp() const override { return host_.has_api; }

  Reply<nomad::VolumeList> Volumes(const std::string& /*plugin*/, const std::string& csi_id,
                                   nomad::Block block) override {
    const bool waits = block.index == nomad_.volumes_index_;
    return Later<absl::StatusOr<nomad::VolumeList>>(
        [csi_id](Nomad& model) {
          nomad::VolumeList list = {model.volumes_index_};
          for (const auto& [name, volume] : model.volumes) {
            if ((!csi_id.empty() && volume.csi_id != csi_id) || Omits(model)) continue;
            list.volumes.push_back({name, volume.csi_id, volume.created, volume.modified,
                                    !volume.holders.empty(), volume.one_writer, "model",
                                    volume.single_node});
          }
          return list;
        },
        waits ? block.limit : absl::ZeroDuration());
  }

  Reply<std::optional<nomad::Volume>> ReadVolume(const Name& name) override {
    return Later<absl::StatusOr<std::optional<nomad::Volume>>>([name](Nomad& model) {
      std::optional<nomad::Volume> volume;
      if (!model.volumes.contains(name)) return volume;
      volume = model.volumes[name];
      for (const auto& [id, begun] : model.volumes[name].holders) {
        const Nomad::Allocation& holder = model.allocations[id];
        const nomad::Allocation collected = {.id = id, .state = "collected", .ended = true};
        volume->claims.push_back(holder.collected ? collected : holder);
      }
      return volume;
    });
  }

  Reply<std::vector<nomad::Node>> Nodes() override {
    return Later<absl::StatusOr<std::vector<nomad::Node>>>([](Nomad& model) {
      std::vector<nomad::Node> nodes;
      for (const Nomad::Host& host : model.hosts) {
        if (host.listed && !Omits(model)) nodes.push_back(host.node);
      }
      return nodes;
    });
  }

  Reply<std::optional<nomad::Node>> ReadNode(const std::string& id, const std::string& /*plugin*/,
                                             nomad::Block block) override {
    return Later<absl::StatusOr<std::optional<nomad::Node>>>(
        [id](Nomad& model) {
          const Nomad::Host* host = model.FindHost(id);
          return host != nullptr && host->listed ? std::optional(host->node) : std::nullopt;
        },
        block.limit,
        [id, block](Nomad& model) { return model.FindHost(id)->node.modified != block.index; });
  }

  Reply<std::vector<nomad::Allocation>> LiveAllocations() override { return AllocationsOn(""); }

  Reply<std::vector<nomad::Allocation>> AllocationsOn(const std::string& node_id) override {
    return Later<absl::StatusOr<std::vector<nomad::Allocation>>>([node_id](Nomad& model) {
      std::vector<nomad::Allocation> live = {{.id = "the plugin's", .state = "running"}};
      for (auto& [id, allocation] : model.allocations) {
        if (node_id.empty() ? allocation.ended
                            : allocation.node_id != node_id || allocation.collected)
          continue;
        if (Omits(model)) {
          allocation.omitted = model.sim_.Now();
        } else {
          live.push_back(allocation);
        }
      }
      return live;
    });
  }

  Reply<nomad::OwnTask> ReadOwnTask() override {
    return Later<absl::StatusOr<nomad::OwnTask>>([id = host_.node.id](Nomad&) {
      return nomad::OwnTask{id, "model", Nomad::kKillTimeout};
    });
  }

  Reply<std::vector<nomad::Unstarted>> UnstartedAllocations() override {
    return Later<absl::StatusOr<std::vector<nomad::Unstarted>>>([](Nomad& model) {
      using State = nomad::Unstarted::State;
      std::vector<nomad::Unstarted> all;
      for (const auto& [name, job] : model.jobs) {
        const auto last = model.allocations.find(job.allocation);
        if (job.blocked) {
          const nomad::Allocation none = {
              .id = name, .job = {job.volume.space, name}, .since = job.placed};
          all.push_back({State::kBlocked, none, "app", "no writer claim is free"});
        } else if (last != model.allocations.end() && !last->second.collected &&
                   (last->second.state == "pending" || !last->second.error.empty())) {
          all.push_back({last->second.ended ? State::kFailed : State::kPending, last->second, "app",
                         last->second.error, last->second.replaces});
        }
      }
      return all;
    });
  }

  Reply<std::optional<std::string>> ReadSetupFailure(const nomad::JobName& /*job*/,
                                                     const std::string& id) override {
    return Later<absl::StatusOr<std::optional<std::string>>>([id](Nomad& model) {
      const auto found = model.allocations.find(id);
      return found == model.allocations.end() || found->second.collected
                 ? std::nullopt
                 : std::optional(found->second.error);
    });
  }

  Reply<std::optional<nomad::Job>> ReadJob(const nomad::JobName& name) override {
    return Later<absl::StatusOr<std::optional<nomad::Job>>>([name](Nomad& model) {
      std::optional<nomad::Job> job;
      if (model.jobs.contains(name.id))
        job.emplace().groups["app"].sources = {model.jobs[name.id].volume.id};
      return job;
    });
  }

  Reply<std::map<std::string, uint64_t>> Variables(const std::string& prefix) override {
    return Later<absl::StatusOr<std::map<std::string, uint64_t>>>(
        [prefix, omits = host_.api_omits](Nomad& model) {
          std::map<std::string, uint64_t> indexes;
          for (const auto& [path, variable] : model.variables) {
            if (!omits.empty() && path.find(omits) != std::string::npos) continue;
            if (path.starts_with(prefix) && !Omits(model)) indexes[path] = variable.index;
          }
          return indexes;
        });
  }

  Reply<nomad::Variable> ReadVariable(const std::string& path, nomad::Block block) override {
    return Later<absl::StatusOr<nomad::Variable>>(
        [path](Nomad& model) { return VariableAt(model, path); }, block.limit,
        [path, block](Nomad& model) {
          return block.index == 0 || VariableAt(model, path).index != block.index;
        });
  }

  Reply<uint64_t> WriteVariable(const std::string& path, const nomad::Items& items,
                                uint64_t expected) override {
    return Later<absl::StatusOr<uint64_t>>(
        [path, items, expected](Nomad& model) -> absl::StatusOr<uint64_t> {
          if (VariableAt(model, path).index != expected) return absl::AbortedError("conflict");
          model.variables[path] = {++model.index_, items, path};
          if (items.contains("settled"))
            model.unrecorded_.erase({items.at("volume_id"), items.at("node")});
          model.written_.Notify();
          return model.index_;
        });
  }

  Done DeleteVariable(const std::string& path, uint64_t expected) override {
    return Later<absl::Status>([path, expected](Nomad& model) {
      if (VariableAt(model, path).index != expected) return absl::AbortedError("conflict");
      model.variables.erase(path);
      model.written_.Notify();
      return absl::OkStatus();
    });
  }

  Done MayRegister() override {
    return Later<absl::Status>([](Nomad&) { return absl::OkStatus(); });
  }

  absl::Status CheckAtHand(const nomad::Withheld& withheld) const override {
    const bool none = withheld.secret_names && withheld.secret_names->empty();
    if (none || nomad_.secrets_file || HasSeenSecrets(withheld.csi_id)) return absl::OkStatus();
    return absl::FailedPreconditionError("the secrets file lacks its secrets");
  }

  bool HasSeenSecrets(const std::string& /*csi_id*/) const override {
    return nomad_.saw_secrets == host_.node.name;
  }

  Done Register(const Name& name, const std::string& spec,
                const nomad::Withheld& withheld) override {
    if (const absl::Status at_hand = CheckAtHand(withheld); !at_hand.ok())
      return Done::Ready(at_hand);
    const bool none = withheld.secret_names && withheld.secret_names->empty();
    // Where nobody saw the secrets, the operator's file is right about them.
    const auto original = nomad_.secret_.find(withheld.volume);
    const bool secret = withheld.secret_names ? !none : original != nomad_.secret_.end();
    return Later<absl::Status>([name, spec, secret](Nomad& model) {
      if (model.volumes.contains(name)) return absl::OkStatus();
      Nomad::Volume& volume = model.volumes[name];
      volume.name = name;
      volume.spec = spec;
      volume.csi_id = spec.substr(0, spec.find(' '));
      volume.plugin = "model";
      volume.single_node = volume.one_writer = spec.ends_with("single");
      volume.secret = secret;
      model.Wrote(&volume);
      volume.created = volume.modified;
      return absl::OkStatus();
    });
  }

  Done RegisterSentinel(const Name& name, const std::string& /*plugin*/) override {
    for (const auto& [id, allocation] : nomad_.allocations) {
      const absl::Time knowable = std::max(allocation.told, allocation.omitted) + absl::Seconds(1);
      if (allocation.told_to_stop && !allocation.ended && !nomad_.options.current &&
          nomad_.sim_.Now() > knowable && nomad_.Claimed(allocation)) {
        nomad_.sim_.Fail("the shim wakes Nomad while " + allocation.name + " is stopping");
      }
    }
    return Register(name, nomad::kWakeVolume, {.secret_names = std::vector<std::string>()});
  }

  Done Deregister(const Name& name, bool force) override {
    return Later<absl::Status>([name, force](Nomad& model) {
      if (!model.volumes.contains(name)) return absl::UnavailableError("volume not found");
      for (const auto& [id, begun] : model.volumes[name].holders) {
        const Nomad::Allocation& holder = model.allocations[id];
        if (!force || !(holder.ended || holder.told_to_stop)) {
          return absl::UnavailableError("volume in use");
        }
      }
      for (const auto& [id, begun] : model.volumes[name].holders) {
        const Nomad::Allocation& holder = model.allocations[id];
        if (holder.host->listed &&
            model.storage_.disks[holder.csi_id].attached.contains(holder.host->node.name)) {
          model.sim_.Fail("the shim drops the claim of " + id + ", whose node is listed");
        }
      }
      model.volumes.erase(name);
      model.Wrote(nullptr);
      return absl::OkStatus();
    });
  }

  Done EvaluateBlocked(const std::string& space) override {
    return Later<absl::Status>([space](Nomad& model) {
      for (auto& [name, job] : model.jobs) {
        if (job.volume.space == space && std::exchange(job.blocked, false)) model.Place(name, job);
      }
      return absl::OkStatus();
    });
  }

  Done Reschedule(const nomad::JobName& name) override {
    return Later<absl::Status>([name](Nomad& model) {
      const auto job = model.jobs.find(name.id);
      if (job != model.jobs.end() && model.allocations.at(job->second.allocation).ended)
        model.Place(name.id, job->second);
      return absl::OkStatus();
    });
  }

 private:
  using Condition = std::function<bool(Nomad&)>;

  static bool Shakes(Nomad& model, int chance) {
    return model.options.shaky_api && model.sim_.Fault(chance);
  }
  static bool Omits(Nomad& model) { return Shakes(model, 1); }

  static nomad::Variable VariableAt(const Nomad& model, const std::string& path) {
    const auto found = model.variables.find(path);
    return found == model.variables.end() ? nomad::Variable() : found->second;
  }

  // Does the work after `wait`, or as soon as `enough` holds.
  template <typename T>
  async::Future<T> Later(std::function<T(Nomad&)> work, absl::Duration wait = {},
                         Condition enough = nullptr) {
    if (!host_.has_api) return async::Future<T>::Ready(absl::PermissionDeniedError("no token"));
    async::Future<T> answer;
    nomad_.sim_.Spawn(Serve(nomad_, host_, std::move(work), wait, std::move(enough), answer));
    return answer;
  }

  template <typename T>
  static async::Task<> Serve(Nomad& model, Nomad::Host& host, std::function<T(Nomad&)> work,
                             absl::Duration wait, Condition enough, async::Future<T> answer) {
    Sim& sim = model.sim_;
    const absl::Time limit = sim.Now() + wait;
    if (!enough) co_await async::Sleep(wait);
    while (enough && sim.Now() < limit && !enough(model)) {
      co_await model.written_.Wait(limit - sim.Now());
    }
    co_await async::Sleep(host.api_delay + sim.UpTo(absl::Milliseconds(sim.faults ? 20 : 2)));
    if (host.cut_off || host.api_down || Shakes(model, 1)) {
      const bool lands = !host.cut_off && !host.api_down && sim.Percent(50);
      model.FailRequest(host);
      co_await async::Sleep(absl::Seconds(5));
      answer.Resolve(absl::DeadlineExceededError("no answer"));
      if (!lands) co_return;
      co_await async::Sleep(sim.UpTo(absl::Seconds(5)));
    } else if (Shakes(model, 3)) {
      model.FailRequest(host);
      answer.Resolve(absl::UnavailableError("no leader"));
      if (sim.Percent(50)) co_return;
    }
    answer.Resolve(work(model));
  }

  Nomad& nomad_;
  Nomad::Host& host_;
};

core::EngineFactory Nomad::RulesFor(Host& host) {
  return [this, &host](const core::Services& core) {
    const nomad::Deployment site = {.plugin = "model",
                                    .role = nomad::Deployment::Role::kMonolith,
                                    .process = absl::StrCat(host.node.name, "/", ++index_)};
    return nomad::Factory(std::make_shared<NomadApi>(*this, host), site)(core);
  };
}

}  // namespace shim::sim
