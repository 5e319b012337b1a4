// The core alone, under an engine that means well but is impatient: it leaves calls, sends them
// twice, gives up on attaches and stages, and unstages too early.
#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "core/generic_engine.h"
#include "core/model/report.h"
#include "engines/nomad/state/names.h"
#include "models/machine.h"
#include "simulation/runs.h"

namespace shim::sim {
namespace {

using core::Answer;
using core::Method;
using core::Request;

constexpr char kLostAnswer[] = "a power cut or a failing disk took the record of a create's answer";

// Takes out the rules for one method.
class Without final : public core::GenericEngine {
 public:
  Without(const core::Services& services, Method method)
      : GenericEngine(services, {.layouts = {nomad::kLayout}}), method_(method) {}

  async::Task<Answer> Handle(core::Operation& operation, Request request) override {
    if (request.method != method_) co_return co_await GenericEngine::Handle(operation, request);
    if (method_ == Method::kAttach || method_ == Method::kDetach)
      co_return co_await core_.plugin.Send(request, absl::Minutes(10));
    co_return co_await core_.caller.Send(operation, request);
  }

 private:
  Method method_;
};

struct Sabotage {
  std::optional<Method> rules_for;
  core::Policy policy;
  bool forgetful = false;
  absl::Duration faults_for = absl::Minutes(5);
};

class ImpatientEngine {
 public:
  ImpatientEngine(Sim& sim, const Sabotage& sabotage)
      : sim_(sim),
        sabotage_(sabotage),
        storage_(sim, PluginKind::Any(sim)),
        machine_(sim, storage_, "a", sabotage.policy, RulesFor(sabotage)) {}
  ~ImpatientEngine() { sim_.Stop(); }

  void Run() {
    sim_.faults = true;
    storage_.mounts_hidden = sim_.Percent(10);
    machine_.Start();
    sim_.Spawn(machine_.Misbehave());
    sim_.Spawn(machine_.ReleaseAtRandom());
    sim_.Spawn(Reboot());
    for (; living_ < 4; ++living_) sim_.Spawn(Live("name-" + std::to_string(living_)));
    sim_.Run(sabotage_.faults_for);
    sim_.faults = false;
    sim_.Run(absl::Minutes(20));
    if (!sim_.failure().empty()) return;
    // A stage that the shim may not undo holds back its detach.
    const auto is_blocked = [&](const auto& disk) {
      return storage_.ExcuseToBlock(disk.first) == kHiddenMounts;
    };
    if (living_ > 0)
      sim_.Fail("the engine is still retrying",
                living_ <= std::ranges::count_if(storage_.disks, is_blocked) ? kHiddenMounts : "");
    for (const auto& [id, disk] : storage_.disks) {
      const std::string held = storage_.Held(id);
      if (!held.empty())
        sim_.Fail(absl::StrCat(id, " is unused, but ", held), storage_.ExcuseToKeep(id));
      machine_.ExpectNothingRecorded(id);
      if (!given_.contains(id) && !IsListedAsOrphan(disk.name)) {
        sim_.Fail(absl::StrCat(id, " was made for ", disk.name, ", and nobody knows of it"),
                  disk.unrecorded ? kLostRecords : "");
      }
    }
  }

 private:
  static core::EngineFactory RulesFor(const Sabotage& sabotage) {
    if (!sabotage.rules_for) return {};
    return [method = *sabotage.rules_for](const core::Services& core) {
      return std::make_unique<Without>(core, method);
    };
  }

  bool IsListedAsOrphan(const std::string& name) {
    for (const core::Creation& orphan : machine_.shim()->Describe().orphans) {
      if (orphan.name == name) return true;
    }
    return false;
  }

  async::Task<> Reboot() {
    while (sim_.faults) {
      co_await async::Sleep(sim_.UpTo(absl::Minutes(sabotage_.forgetful ? 1 : 6)));
      if (!sim_.faults) break;
      if (sabotage_.forgetful) {
        machine_.Crash();
        machine_.disk.Wipe();
      } else {
        machine_.PowerOff();
        ++boots_;
      }
      machine_.Start();
    }
  }

  async::Task<> Repeat(Request request) { co_await machine_.Call(request, absl::Milliseconds(1)); }

  // Retries until it succeeds, or for `tries` under faults.
  async::Task<Answer> Ask(Request request, int tries = 0) {
    while (true) {
      if (sim_.Fault(10)) sim_.Spawn(Repeat(request));
      const absl::Duration deadline =
          sim_.Fault(20) ? sim_.UpTo(absl::Milliseconds(400)) : absl::Seconds(15);
      const Answer answer = co_await machine_.Call(request, deadline);
      if (answer.ok() || --tries == 0) co_return answer;
      co_await async::Sleep(sim_.UpTo(absl::Seconds(1)));
    }
  }

  async::Task<> Live(std::string name) {
    const Request create = {.method = Method::kCreate, .name = name};
    while (sim_.faults) {
      const int losses = machine_.losses;
      const Answer made = co_await Ask(create);
      given_.insert(made.volume.id);
      // As if the answer had been lost on its way.
      const Answer again = co_await Ask(create);
      given_.insert(again.volume.id);
      if (again.volume.id != made.volume.id) {
        sim_.Fail(name + " was made twice", losses == machine_.losses ? "" : kLostAnswer);
      }
      if (!storage_.disks.contains(again.volume.id)) sim_.Fail(name + " is a deleted volume");
      do {
        co_await Use(again.volume.id);
      } while (sim_.Fault(80));
      if (!sim_.faults) break;
      const Request remove = {.method = Method::kDelete, .volume_id = again.volume.id};
      if (storage_.Held(remove.volume_id).empty()) co_await Ask(remove);
    }
    --living_;
  }

  async::Task<> Use(std::string id) {
    const std::string staging = storage_.kind.stages ? "/csi/staging/" + id + "/rw" : "";
    const Request attach = {.method = Method::kAttach, .volume_id = id, .node_id = "a"};
    const Request stage = {.method = Method::kStage,
                           .volume_id = id,
                           .staging_path = staging,
                           .has_publish_context = true};
    Answer answer;
    if (storage_.kind.attaches) answer = co_await Ask(attach, 1 + sim_.Below(3));
    if (answer.ok() && storage_.kind.stages) answer = co_await Ask(stage, 1 + sim_.Below(3));
    if (answer.ok()) co_await Share(stage);
    if (!storage_.kind.attaches) co_return;
    for (int rounds = 0; true; ++rounds) {
      answer = co_await Ask(core::DetachRequest(id, "a"), 5);
      if (answer.ok()) co_return;
      // An operator cleans up what the shim cannot know of.
      if (const std::string excuse = storage_.ExcuseToBlock(id);
          !excuse.empty() && storage_.kind.stages && rounds > 0) {
        sim_.Fail(id + " needs an unstage by hand", excuse);
        for (const char* user : {"1", "2", "3"})
          co_await Ask(
              core::UnpublishRequest(id, absl::StrCat("/csi/per-alloc/", user, "/", id, "/rw")));
        co_await Ask(core::UnstageRequest(id, staging));
      }
    }
  }

  async::Task<> Share(Request stage) {
    const std::string& id = stage.volume_id;
    std::vector<std::pair<std::string, bool>> users;
    for (int left = 1 + sim_.Below(3); left > 0; --left) {
      Request publish = stage;
      publish.method = Method::kPublish;
      publish.target_path = "/csi/per-alloc/" + std::to_string(left) + "/" + id + "/rw";
      const int boots = boots_;
      const Answer answer = co_await Ask(publish, 3);
      users.emplace_back(publish.target_path, answer.ok() && boots == boots_);
      if (!users.back().second) continue;
      if (!storage_.mounts["a"].contains(publish.target_path)) sim_.Fail("OK, but not published");
      storage_.StartUser("a", publish.target_path);
    }
    bool unstaged = !storage_.kind.stages;
    for (const auto& [path, started] : users) {
      if (!unstaged && sim_.Fault(30)) {
        const Answer early = co_await Ask(core::UnstageRequest(id, stage.staging_path), 20);
        unstaged = early.ok();
      }
      co_await async::Sleep(sim_.UpTo(absl::Seconds(8)));
      storage_.StopUser("a", path);
      co_await Ask(core::UnpublishRequest(id, path));
    }
    if (!unstaged) co_await Ask(core::UnstageRequest(id, stage.staging_path));
  }

  Sim& sim_;
  const Sabotage sabotage_;
  Storage storage_;
  Machine machine_;
  std::set<std::string> given_;
  int living_ = 0;
  int boots_ = 0;
};

Run Impatiently(const Sabotage& sabotage) {
  return [sabotage](Sim& sim) { ImpatientEngine(sim, sabotage).Run(); };
}

const Caps kCaps = {{kLostRecords, 20},
                    {kHiddenMounts, 12},
                    {kLostAnswer, 6},
                    {kFalseError, 5},
                    {kUnknownPublish, 1}};

void ExpectCaught(const Sabotage& sabotage, const std::string& reason) {
  sim::ExpectCaught(Impatiently(sabotage), Impatiently({.faults_for = sabotage.faults_for}),
                    reason);
}

TEST(Core, KeepsOrderAndReleasesEverything) { ExpectNoFailure(Impatiently({}), 1'000'000, kCaps); }

TEST(CoreWithout, OrderOfAttaches) { ExpectCaught({Method::kAttach}, "overlaps"); }
TEST(CoreWithout, PuttingOffAnUnstage) {
  ExpectCaught({Method::kUnstage}, "NodeUnstageVolume.*takes it from its user");
}
TEST(CoreWithout, MemoryOfCreates) { ExpectCaught({Method::kCreate}, "made twice"); }
TEST(CoreWithout, UnstagingBeforeADetach) {
  ExpectCaught({Method::kDetach}, "ControllerUnpublishVolume.*out of order");
}
TEST(CoreWithout, ALedger) { ExpectCaught({.forgetful = true}, "made twice|nobody knows"); }

// Only a volume's last attach can stay behind, so many short runs find it sooner.
TEST(CoreWithout, SettlingLostAttaches) {
  ExpectCaught({.policy = {.settle_time = absl::ZeroDuration()}, .faults_for = absl::Seconds(5)},
               "unused, but attached");
}

}  // namespace
}  // namespace shim::sim
