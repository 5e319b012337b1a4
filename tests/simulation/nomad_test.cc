// Nomad's rules on several controllers, while jobs come and go and nodes die.
#include "models/nomad.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "core/model/report.h"
#include "simulation/advice.h"
#include "simulation/runs.h"

namespace shim::sim {
namespace {

class NomadOperator {
 public:
  NomadOperator(Sim& sim, const core::Policy& policy, bool has_api,
                Fencing fencing = Fencing::kNone)
      : sim_(sim),
        fencing_(fencing),
        storage_(sim, AnyPlugin(sim, fencing)),
        nomad_(sim, storage_,
               {.current = sim.Percent(50),
                .shaky_api = sim.Percent(40),
                .one_csi_id = !storage_.kind.attaches && sim.Percent(30),
                .policy = policy}),
        has_api_(has_api) {
    storage_.switch_off = [this](const std::string& name) { sim_.Spawn(SwitchOff(name)); };
  }
  ~NomadOperator() { sim_.Stop(); }

  // Gives the number of its failovers.
  size_t Run() {
    for (const char* name : {"a", "b", "c"}) nomad_.AddNode(name).has_api = has_api_;
    nomad_.CreateVolume({"default", "db"}, /*single_node=*/true, /*secret=*/false);
    nomad_.CreateVolume({"team", "zookeeper[0]"}, /*single_node=*/true, /*secret=*/true);
    nomad_.CreateVolume({"team", "shared"}, /*single_node=*/false, /*secret=*/false);
    originals_ = nomad_.volumes;
    sim_.Run(absl::Seconds(5));

    sim_.faults = true;
    storage_.mounts_hidden = sim_.Percent(10);
    for (Nomad::Host& host : nomad_.hosts) {
      sim_.Spawn(host.machine->Misbehave());
      sim_.Spawn(host.machine->ReleaseAtRandom());
    }
    sim_.Spawn(Deploy());
    for (const int chance : {70, 40}) {
      if (sim_.Percent(chance)) sim_.Spawn(BreakNodes());
    }
    for (int minute = 0; minute < 4; ++minute) {
      sim_.Run(absl::Minutes(1));
      ExpectWaitsExplained();
    }
    sim_.faults = false;
    // Without the mount table, a doubtful publish of a collected allocation is kept for ten
    // minutes.
    const absl::Duration calm = absl::Minutes(storage_.mounts_hidden ? 15 : 5);
    sim_.Run(calm);
    ExpectWaitsExplained();
    ExpectJobsRun();
    if (has_api_ && sim_.failure().empty()) MakeJobsWait();
    if (dead_ != nullptr) nomad_.PowerOn(*dead_);
    while (!nomad_.jobs.empty()) nomad_.Stop(std::string(nomad_.jobs.begin()->first));
    sim_.Run(calm);
    if (sim_.failure().empty()) ExpectAllFree();
    return failovers_;
  }

 private:
  template <typename Container>
  auto& AnyOf(Container& all) {
    return *std::next(all.begin(), sim_.Below(all.size()));
  }

  async::Task<> Deploy() {
    for (int serial = 1; sim_.faults; ++serial) {
      const auto& [name, volume] = AnyOf(originals_);
      std::vector<std::string> users;
      for (const auto& [job_name, job] : nomad_.jobs) {
        if (job.volume == name) users.push_back(job_name);
      }
      const size_t room = volume.single_node ? 1 : 3;
      if (users.size() == room || (!users.empty() && sim_.Percent(40))) {
        sim_.Tell("operator: stops " + users.front());
        nomad_.Stop(users.front());
      }
      if (sim_.Percent(70)) {
        const absl::Duration linger = sim_.UpTo(absl::Seconds(sim_.Percent(30) ? 25 : 1));
        nomad_.Run(absl::StrCat(name.id, "-", serial), {.volume = name, .linger = linger});
      }
      if (sim_.Percent(10)) nomad_.Collect();
      if (sim_.Percent(10)) nomad_.RestartClient(AnyOf(nomad_.hosts));
      co_await async::Sleep(sim_.UpTo(absl::Seconds(sim_.Percent(50) ? 1 : 20)));
    }
  }

  // One after the other. Two of these fail two nodes at once.
  async::Task<> BreakNodes() {
    while (true) {
      co_await async::Sleep(sim_.UpTo(absl::Seconds(50)));
      if (!sim_.faults) co_return;
      Nomad::Host& host = AnyOf(nomad_.hosts);
      if (!host.listed || !host.machine->powered() || !broken_.insert(&host).second) continue;
      co_await Break(host);
      broken_.erase(&host);
    }
  }

  async::Task<> Break(Nomad::Host& host) {
    if (sim_.Percent(25)) {
      co_await nomad_.ForceDrain(host);
      co_await async::Sleep(sim_.UpTo(absl::Seconds(40)));
      nomad_.EndDrain(host);
      co_return;
    }
    const bool dies = sim_.Percent(50);
    if (dies && sim_.Percent(25)) nomad_.Register(host, /*with_plugin=*/false);
    dies ? nomad_.PowerOff(host) : nomad_.CutOff(host, true);
    const bool fails_over = fencing_ != Fencing::kNone;
    co_await async::Sleep(sim_.UpTo(absl::Seconds(dies && !fails_over ? 40 : 80)));
    if (fails_over && dies && dead_ == nullptr && sim_.Percent(30)) {
      dead_ = &host;
    } else if (dies && sim_.Percent(fails_over ? 20 : 60)) {
      nomad_.Purge(host);
      if (sim_.Percent(50)) nomad_.Collect();
      Nomad::Host& heir = nomad_.AddNode(absl::StrCat("n", nomad_.hosts.size()));
      heir.has_api = has_api_;
      sim_.Spawn(heir.machine->Misbehave());
    } else {
      host.machine->powered() ? nomad_.CutOff(host, false) : nomad_.PowerOn(host);
    }
  }

  async::Task<> SwitchOff(std::string name) {
    Nomad::Host& host = *nomad_.FindHost(name);
    if (!host.machine->powered() || fencing_ == Fencing::kFalseService) co_return;
    nomad_.PowerOff(host);
    co_await async::Sleep(sim_.UpTo(absl::Seconds(40)));
    if (!host.machine->powered() && host.listed && &host != dead_) nomad_.PowerOn(host);
  }

  // By each shim to which the API has told the truth for long enough.
  void ExpectWaitsExplained() {
    if (!has_api_ || (nomad_.options.shaky_api && sim_.faults)) return;
    for (Nomad::Host& host : nomad_.hosts) {
      if (!host.machine->shim() || host.cut_off || host.node.draining ||
          host.machine->Uptime() < absl::Seconds(15) ||
          sim_.Now() - host.api_failed < absl::Seconds(30)) {
        continue;
      }
      const core::Report report = host.machine->shim()->Describe();
      for (const auto& [name, job] : nomad_.jobs) {
        const auto last = nomad_.allocations.find(job.allocation);
        const bool pending = last != nomad_.allocations.end() && last->second.state == "pending";
        if ((!job.blocked && !pending) || sim_.Now() - job.placed < absl::Seconds(15)) continue;
        if (std::ranges::count(report.waits, name, &core::Wait::service) == 0)
          sim_.Fail(name + " waits, and the shim on " + host.node.name + " does not say so");
      }
    }
  }

  // Why that one volume may stay held, and keep a job waiting.
  std::string ExcuseToBlock(const std::string& id) const {
    if (nomad_.HasLostAttachment(id)) return kLostNote;
    if (absl::StrContains(storage_.Held(id), "mounted")) return storage_.ExcuseToKeep(id);
    // Without the mount table, a node that has lost writes cannot know that nothing is mounted.
    const auto may_doubt = [&](const Nomad::Host& host) {
      const auto before = host.losses_before.find(id);
      return host.listed && before != host.losses_before.end() &&
             host.machine->losses > before->second;
    };
    return storage_.mounts_hidden && std::ranges::any_of(nomad_.hosts, may_doubt) ? kHiddenMounts
                                                                                  : "";
  }

  core::Core& AnyShim() {
    const auto runs = [](const Nomad::Host& host) { return host.listed && host.machine->shim(); };
    return *std::ranges::find_if(nomad_.hosts, runs)->machine->shim();
  }

  // All jobs run by now, so this gives one a reason to wait: a rival, a call that fails, or the
  // death of its node.
  void MakeJobsWait() {
    const nomad::VolumeName db = {"default", "db"};
    const std::string id = originals_[db].csi_id;
    const bool used = std::ranges::any_of(
        nomad_.jobs, [&db](const auto& job) { return job.second.volume == db; });
    if (!used && sim_.Percent(50)) storage_.broken[id] = core::Method::kPublish;
    nomad_.Run("late", {.volume = db});
    sim_.Run(absl::Minutes(2));
    if (!sim_.failure().empty()) return;
    const auto late = nomad_.allocations.find(nomad_.jobs["late"].allocation);
    if (dead_ == nullptr && late != nomad_.allocations.end() && late->second.state == "running" &&
        fencing_ == Fencing::kNone) {
      dead_ = late->second.host;
      nomad_.PowerOff(*dead_);
      sim_.Run(absl::Minutes(3));
    }
    using Wait = core::Wait;
    const auto is_broken = [this](const Wait& wait) {
      return !storage_.broken.empty() && !wait.error.empty();
    };
    const auto names_dead = [this](const Wait& wait) {
      return dead_ != nullptr && absl::StrContains(wait.text, " " + dead_->node.name);
    };
    const auto release = [this](const Wait& wait, const std::string& node) {
      for (const auto& [name, volume] : originals_) {
        if (name.id == wait.volume) AnyShim().Release({volume.csi_id, node});
      }
    };
    FollowAdvice(sim_,
                 {.waits = [this] { return AnyShim().Describe().waits; },
                  .causes = {{"mount", is_broken},
                             {"busy", [used](const Wait&) { return used; }},
                             {"node-down", names_dead}},
                  .remedies = {{"^fix what the error names",
                                [this](const auto&, const auto&) { storage_.broken.clear(); }},
                               {"nomad job stop -namespace default (.*)",
                                [this](const auto&, const auto& job) { nomad_.Stop(job); }},
                               {"release .*--node-gone (.*)", release},
                               // The wait then has to end by itself.
                               {"^none needed", [](const auto&, const auto&) {}}},
                  .excuse = [=, this](const Wait&) { return ExcuseToBlock(id); },
                  .patience = absl::Minutes(3)});
    storage_.broken.clear();
  }

  void ExpectJobsRun() {
    for (const auto& [name, job] : nomad_.jobs) {
      if (job.allocation.empty() || nomad_.allocations[job.allocation].state != "running") {
        sim_.Fail(name + " never runs", ExcuseToBlock(originals_[job.volume].csi_id));
      }
    }
  }

  void ExpectAllFree() {
    if (nomad_.volumes.size() != originals_.size())
      sim_.Fail("a registration is lost, or left over");
    for (const auto& [name, original] : originals_) {
      const Nomad::Volume& volume = nomad_.volumes[name];
      if (volume.spec != original.spec || volume.secret != original.secret) {
        sim_.Fail(name.id + " is not registered as it was");
      }
      const std::string& id = original.csi_id;
      if (!volume.holders.empty()) sim_.Fail(name.id + " is still claimed", ExcuseToBlock(id));
      if (const std::string held = storage_.Held(id); !held.empty())
        sim_.Fail(name.id + " is unused, but " + held, ExcuseToBlock(id));
      for (Nomad::Host& host : nomad_.hosts) {
        if (host.listed) host.machine->ExpectNothingRecorded(id);
      }
    }
    // A lease that is in use is renewed or returned meanwhile.
    const std::map<std::string, nomad::Variable> left = nomad_.variables;
    sim_.Run(absl::Seconds(10));
    for (const auto& [path, variable] : left) {
      const auto now = nomad_.variables.find(path);
      if (variable.items.contains("proof") && variable.items.at("state") == "over") {
        ++failovers_;
      } else if (const auto id = variable.items.find("volume_id"); id != variable.items.end()) {
        sim_.Fail("the Variable " + path + " is left over", ExcuseToBlock(id->second));
      } else if (now != nomad_.variables.end() && now->second.index == variable.index) {
        sim_.Fail("the lease " + path + " is left over");
      }
    }
  }

  Sim& sim_;
  const Fencing fencing_;
  Storage storage_;
  Nomad nomad_;
  const bool has_api_;
  std::map<nomad::VolumeName, Nomad::Volume> originals_;
  std::set<const Nomad::Host*> broken_;
  Nomad::Host* dead_ = nullptr;  // It stays off until its jobs should run elsewhere.
  size_t failovers_ = 0;
};

Run UnderNomad(const core::Policy& policy, bool has_api = true) {
  return [=](Sim& sim) { NomadOperator(sim, policy, has_api).Run(); };
}

using core::Mode;

const Caps kCaps = {{kNomadsOrder, 2}, {kNoLease, 20}, {kLostRecords, 10},  {kHiddenMounts, 4},
                    {kFalseError, 2},  {kLostNote, 2}, {kUnknownPublish, 1}};

void ExpectCaught(const core::Repairs& repairs, const std::string& reason) {
  sim::ExpectCaught(UnderNomad({.repairs = repairs}), UnderNomad({}), reason);
}

TEST(Nomad, EveryVolumeComesFree) { ExpectNoFailure(UnderNomad({}), 6'000'000, kCaps); }

Run FailingOver(Fencing fencing, size_t* failovers = nullptr) {
  return [=](Sim& sim) {
    const size_t made = NomadOperator(sim, PolicyFor(fencing), /*has_api=*/true, fencing).Run();
    if (failovers != nullptr) *failovers += made;
  };
}

void ExpectFailovers(Fencing fencing) {
  size_t failovers = 0;
  ExpectNoFailure(FailingOver(fencing, &failovers), 3'000'000, kCaps);
  std::cout << failovers << " failovers\n";
  if (std::getenv("SEED") == nullptr) EXPECT_GT(failovers, 10);
}

TEST(Nomad, FailsOverByDetach) { ExpectFailovers(Fencing::kDetach); }
TEST(Nomad, FailsOverByFenceService) { ExpectFailovers(Fencing::kService); }

TEST(NomadWithout, DetachThatFences) {
  sim::ExpectCaught(FailingOver(Fencing::kFalseDetach), FailingOver(Fencing::kDetach),
                    "two writers");
}
TEST(NomadWithout, ServiceThatFences) {
  sim::ExpectCaught(FailingOver(Fencing::kFalseService), FailingOver(Fencing::kService),
                    "two writers|takes it from");
}
TEST(NomadWithout, Leases) {
  sim::ExpectCaught(UnderNomad({}, /*has_api=*/false), UnderNomad({}), "overlaps");
}
TEST(NomadWithout, Hold) {
  sim::ExpectCaught(UnderNomad({.hold_down_node_detach = false}), UnderNomad({}),
                    "two writers|takes it from");
}
TEST(NomadWithout, Wake) { ExpectCaught({.wake = Mode::kOff}, "still claimed|never runs"); }
TEST(NomadWithout, Replace) { ExpectCaught({.replace = Mode::kOff}, "still claimed|never runs"); }
TEST(NomadWithout, Detach) { ExpectCaught({.detach = Mode::kOff}, "but attached|never runs"); }
TEST(NomadWithout, Guard) { ExpectCaught({.guard = Mode::kOff}, "lost its disk|takes it from"); }

}  // namespace
}  // namespace shim::sim
