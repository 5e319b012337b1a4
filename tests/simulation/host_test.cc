// Named volumes on a host without a swarm, while containers come and go and the host fails.
#include <gtest/gtest.h>

#include "models/swarm.h"
#include "simulation/runs.h"

namespace shim::sim {
namespace {

class Owner {
 public:
  Owner(Sim& sim, const core::Policy& policy)
      : sim_(sim),
        storage_(sim, PluginKind::Any(sim)),
        docker_(sim, storage_, {.policy = policy}) {}
  ~Owner() { sim_.Stop(); }

  void Run() {
    host_.standalone = true;
    sim_.faults = true;
    sim_.Spawn(host_.machine->Misbehave());
    sim_.Spawn(host_.machine->ReleaseAtRandom());
    sim_.Spawn(Deploy());
    sim_.Spawn(Break());
    sim_.Run(absl::Minutes(4));
    sim_.faults = false;
    sim_.Run(absl::Minutes(3) + storage_.kind.backlog());
    if (!sim_.failure().empty()) return;
    ExpectContainersRun();
    while (!docker_.services.empty())
      docker_.RemoveService(std::string(docker_.services.begin()->first));
    sim_.Run(absl::Minutes(6) + storage_.kind.backlog());
    if (sim_.failure().empty()) ExpectAllReleased();
  }

 private:
  async::Task<> Deploy() {
    while (sim_.faults) {
      std::map<std::string, Swarm::Service>& own = docker_.services;
      if (own.size() < 4 && sim_.Percent(50)) {
        const swarm::NamedMount mount = {sim_.Percent(50) ? "one" : "two", sim_.Percent(70)};
        const std::string name = docker_.NewId(mount.name + (mount.writes ? "-" : "-reader-"));
        sim_.Tell("operator: creates " + name);
        docker_.CreateService({.spec = {.name = name}, .named = mount, .plain = true});
      } else if (!own.empty()) {
        const std::string id = std::next(own.begin(), sim_.Below(own.size()))->first;
        sim_.Percent(50) ? docker_.RemoveService(id) : docker_.ReplaceTasks(id);
      }
      co_await async::Sleep(sim_.UpTo(absl::Seconds(sim_.Percent(30) ? 2 : 20)));
    }
  }

  async::Task<> Break() {
    while (true) {
      co_await async::Sleep(sim_.UpTo(absl::Seconds(90)));
      if (!sim_.faults) co_return;
      if (sim_.Percent(30)) {
        host_.machine->LoseMounts();
        continue;
      }
      docker_.PowerOff(host_);
      co_await async::Sleep(sim_.UpTo(absl::Seconds(20)));
      docker_.PowerOn(host_);
    }
  }

  // Every reader, and one writer of each volume.
  void ExpectContainersRun() {
    for (const auto& [id, service] : docker_.services) {
      const swarm::NamedMount& mount = *service.named;
      const auto stands_for_it = [&](const auto& one) {
        const swarm::Task& task = one.second;
        return task.progress == swarm::Progress::kRunning &&
               (task.service_id == id || (mount.writes && task.named.front().writes &&
                                          task.named.front().name == mount.name));
      };
      if (std::ranges::none_of(docker_.named_tasks, stands_for_it)) {
        sim_.Fail(service.spec.name + " never runs",
                  storage_.ExcuseToBlock(host_.own_volumes["h-" + mount.name].csi_id));
      }
    }
  }

  void ExpectAllReleased() {
    for (const auto& [id, volume] : host_.own_volumes) {
      const std::string excuse = storage_.ExcuseToKeep(volume.csi_id);
      if (!volume.publications.empty()) sim_.Fail(volume.name + " is still in use", excuse);
      if (const std::string held = storage_.Held(volume.csi_id); !held.empty())
        sim_.Fail(volume.name + " is unused, but " + held, excuse);
    }
  }

  Sim& sim_;
  Storage storage_;
  Swarm docker_;
  Swarm::Host& host_ = docker_.AddNode("a", /*manager=*/false);
};

Run Owning(const core::Policy& policy) {
  return [policy](Sim& sim) { Owner(sim, policy).Run(); };
}

TEST(Host, EveryVolumeIsReleased) {
  ExpectNoFailure(Owning({}), 1'500'000, {{kLostRecords, 2}, {kFalseError, 2}});
}

TEST(HostWithout, Unstage) {
  ExpectCaught(Owning({.repairs = {.unstage = core::Mode::kOff}}), Owning({}), "out of order");
}

}  // namespace
}  // namespace shim::sim
