#include "core/core.h"

#include "core/calls/dispatcher.h"
#include "core/engine.h"
#include "core/reconcile/cleanup_loop.h"
#include "core/rules/create.h"
#include "core/rules/release.h"
#include "core/status.h"

namespace shim::core {
namespace {

constexpr absl::Duration kTidyInterval = absl::Minutes(1);
constexpr absl::Duration kRecentMemory = absl::Minutes(15);
// A node never hears that a volume was deleted, so it forgets one that it has let go.
constexpr absl::Duration kVisitorMemory = absl::Hours(24);

void Forget(Steward& steward) {
  const absl::Time now = steward.Now();
  ExpireCreations(steward.ledger, now);
  std::vector<std::string> visitors;
  for (const auto& [id, volume] : steward.ledger.volumes()) {
    if (volume.name.empty() && volume.steps.empty() && now - volume.changed > kVisitorMemory) {
      visitors.push_back(id);
    }
  }
  for (const std::string& id : visitors) steward.ledger.Erase(id);
  const absl::Time old = now - kRecentMemory;
  std::erase_if(steward.said, [&](const auto& entry) { return entry.second.second < old; });
  std::erase_if(steward.recent, [&](const auto& entry) { return entry.second.touched < old; });
  for (auto& [line, lately] : steward.recent) {
    std::erase_if(lately.last_call, [&](const auto& call) { return call.second < old; });
    std::erase_if(lately.failures, [&](const auto& failure) {
      return !failure.second.call.IsRetried(now - kTidyInterval);
    });
  }
}

}  // namespace

struct Core::Parts {
  Parts(const World& world, const Policy& policy) : steward(world, policy) {}

  async::Task<> Tidy() {
    while (true) {
      co_await async::Sleep(kTidyInterval);
      Forget(steward);
      dispatcher.Expire();
    }
  }

  async::Task<> Finish(async::Future<> finished) {
    co_await engine->Finish();
    steward.finishing = true;
    do {
      while (!steward.operations.empty()) co_await steward.idle.Wait();
      co_await steward.ledger.Commit(/*sync=*/true);
    } while (!steward.operations.empty());
    finished.Resolve();
  }

  async::Task<> Release(ReleaseOrder order, async::Future<ReleaseResult> result) {
    ReleaseResult outcome = co_await core::Release(steward, std::move(order));
    result.Resolve(std::move(outcome));
  }

  Steward steward;
  Dispatcher dispatcher{steward};
  CleanupLoop cleanup{steward};
  std::unique_ptr<Engine> engine;
};

Core::Core(const World& world, const Policy& policy, const EngineFactory& engine)
    : parts_(std::make_unique<Parts>(world, policy)) {
  Steward& steward = parts_->steward;
  steward.on_change = [this](const Operation& operation) {
    parts_->dispatcher.ForgetAnswers(operation);
  };
  steward.on_debt = [this](const std::string& id) { parts_->cleanup.Consider(id); };
  parts_->engine = engine ? engine(steward) : std::make_unique<Engine>(steward);
  steward.engine = parts_->engine.get();
  world.executor.Spawn(parts_->Tidy());
}

Core::~Core() { parts_->steward.world.executor.Stop(); }

CallerId Core::Accept(Request request, std::function<void(const Answer&)> reply) {
  return parts_->dispatcher.Accept(std::move(request), std::move(reply));
}

void Core::CallerLeft(CallerId caller) { parts_->dispatcher.CallerLeft(caller); }

void Core::PluginLost() { parts_->dispatcher.PluginLost(); }

void Core::ControllerGreeted() { parts_->engine->Greeted(); }

bool Core::ClaimsAttach() const { return parts_->engine->traits().claims_attach; }

async::Future<> Core::Finish() {
  async::Future<> finished;
  parts_->steward.world.executor.Spawn(parts_->Finish(finished));
  return finished;
}

Report Core::Describe(const std::string& volume_id) const {
  return core::Describe(parts_->steward, volume_id);
}

async::Future<ReleaseResult> Core::Release(ReleaseOrder order) {
  async::Future<ReleaseResult> result;
  parts_->steward.world.executor.Spawn(parts_->Release(std::move(order), result));
  return result;
}

}  // namespace shim::core
