// "start calls": the scenario is the engine, and sends each call itself to the shim on node a. With
// the word "swarm", the shim has Swarm's rules and no API.
//
//   > NodeStageVolume vol-1 staging=/s [node=] [target=] [secret=] [deadline=15s] [times=1] [&]
//
// A call ends before the next order, unless it has "&". With "retry=5s" it is sent again and again.
#include "engines/swarm/engine.h"
#include "scenarios/stage.h"

namespace shim::sim {
namespace {

class Calls final : public Stage {
 public:
  Calls(Sim& sim, Storage& storage, const core::Policy& policy, const Order& start)
      : sim_(sim), machine_(sim, storage, "a", policy, RulesFor(start)) {
    storage.mounts_hidden = start.Has("mounts-hidden");
    for (int i = 1; i <= std::stoi(start.Value("volumes", "0")); ++i) {
      storage.disks["vol-" + std::to_string(i)].name = "made-before";
    }
    machine_.Start();
  }

  Machine* FindMachine(const std::string& /*name*/) override { return &machine_; }

  bool Do(const Order& order) override {
    const std::optional<core::Method> method = core::MethodNamed(order.verb);
    if (!method) return false;
    const bool by_name =
        *method == core::Method::kCreate || *method == core::Method::kDeleteSnapshot;
    const core::Request request = {
        .method = *method,
        .volume_id = by_name ? "" : order.Word(0),
        .name = by_name ? order.Word(0) : order.Value("name"),
        .node_id = order.Value("node"),
        .staging_path = order.Value("staging"),
        .target_path = order.Value("target"),
        .access = order.Has("single") ? core::Access::kSingleNodeWriter : core::Access::kUnknown,
        .has_publish_context = true,
        .digest = order.Value("secret")};
    const int before = calling_;
    for (int i = std::stoi(order.Value("times", "1")); i > 0; --i, ++calling_) {
      sim_.Spawn(Call(request, order));
    }
    sim_.Run(absl::ZeroDuration());
    while (!order.Has("&") && calling_ > before && sim_.failure().empty()) {
      sim_.Run(absl::Milliseconds(20));
    }
    return true;
  }

 private:
  static core::EngineFactory RulesFor(const Order& start) {
    if (!start.Has("swarm")) return {};
    return [](const core::Services& core) { return swarm::MakeEngine(core, nullptr, {}); };
  }

  async::Task<> Call(core::Request request, Order order) {
    const absl::Time end = sim_.Now() + order.Span("retry", absl::ZeroDuration());
    core::Answer answer;
    do {
      answer = co_await machine_.Call(request, order.Span("deadline", absl::Seconds(15)));
    } while (!answer.ok() && sim_.Now() < end);
    sim_.Tell("the engine gets " + Describe(answer) +
              (answer.volume.id.empty() ? "" : " " + answer.volume.id));
    --calling_;
  }

  Sim& sim_;
  Machine machine_;
  int calling_ = 0;
};

const bool kCalls = RegisterStage(
    "calls", [](auto&&... arguments) { return std::make_unique<Calls>(arguments...); });

}  // namespace
}  // namespace shim::sim
