// "start calls": the scenario is the engine, and sends each call itself to the shim on node a. With
// the word "swarm", the shim has Swarm's rules and no API.
//
//   > NodeStageVolume vol-1 staging=/s [node=] [target=] [secret=] [deadline=15s] [times=1] [&]
//
// A call ends before the next command, unless it has "&". With "retry=5s" it is sent again and
// again.
#include "engines/swarm/engine.h"
#include "scenarios/fixture.h"

namespace shim::sim {
namespace {

class Calls final : public Fixture {
 public:
  Calls(Sim& sim, Storage& storage, const core::Policy& policy, const Command& start)
      : sim_(sim), machine_(sim, storage, "a", policy, RulesFor(start)) {
    storage.mounts_hidden = start.Has("mounts-hidden");
    for (int i = 1; i <= std::stoi(start.Value("volumes", "0")); ++i) {
      storage.disks["vol-" + std::to_string(i)].name = "made-before";
    }
    machine_.Start();
  }

  Machine* FindMachine(const std::string& /*name*/) override { return &machine_; }

  bool Do(const Command& command) override {
    const std::optional<core::Method> method = core::MethodNamed(command.verb);
    if (!method) return false;
    const bool by_name =
        *method == core::Method::kCreate || *method == core::Method::kDeleteSnapshot;
    const core::Request request = {
        .method = *method,
        .volume_id = by_name ? "" : command.Word(0),
        .name = by_name ? command.Word(0) : command.Value("name"),
        .node_id = command.Value("node"),
        .staging_path = command.Value("staging"),
        .target_path = command.Value("target"),
        .access = command.Has("single") ? core::Access::kSingleNodeWriter : core::Access::kUnknown,
        .has_publish_context = true,
        .digest = command.Value("secret")};
    const int before = calling_;
    for (int i = std::stoi(command.Value("times", "1")); i > 0; --i, ++calling_) {
      sim_.Spawn(Call(request, command));
    }
    sim_.Run(absl::ZeroDuration());
    while (!command.Has("&") && calling_ > before && sim_.failure().empty()) {
      sim_.Run(absl::Milliseconds(20));
    }
    return true;
  }

 private:
  static core::EngineFactory RulesFor(const Command& start) {
    if (!start.Has("swarm")) return {};
    return [](const core::Services& core) { return swarm::MakeEngine(core, {}, {}); };
  }

  async::Task<> Call(core::Request request, Command command) {
    const absl::Time end = sim_.Now() + command.Span("retry", absl::ZeroDuration());
    core::Answer answer;
    do {
      answer = co_await machine_.Call(request, command.Span("deadline", absl::Seconds(15)));
    } while (!answer.ok() && sim_.Now() < end);
    sim_.Tell("the engine gets " + Describe(answer) +
              (answer.volume.id.empty() ? "" : " " + answer.volume.id));
    --calling_;
  }

  Sim& sim_;
  Machine machine_;
  int calling_ = 0;
};

const bool kCalls = RegisterFixture(
    "calls", [](auto&&... arguments) { return std::make_unique<Calls>(arguments...); });

}  // namespace
}  // namespace shim::sim
