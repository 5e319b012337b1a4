#include "core/core.h"

#include "core/calls/forced.h"
#include "core/failover/fencer.h"
#include "core/ledger/creation_change.h"
#include "core/model/report.h"
#include "core/reconcile/cleanup_loop.h"
#include "core/reconcile/mount_monitor.h"
#include "core/rules/release.h"
#include "core/status.h"

namespace shim::core {
namespace {

constexpr absl::Duration kExpiryInterval = absl::Minutes(1);
// A node never hears that a volume was deleted, so it forgets one that it has let go.
constexpr absl::Duration kNodeMemory = absl::Hours(24);

}  // namespace

// Each part depends only on those above it, and on `engine`, which is made last.
struct Core::Parts {
  Parts(const World& outside, const Policy& limits, const EngineFactory& make_engine, Annotate more)
      : world(outside), policy(limits), annotate(std::move(more)) {
    caller.before_call = std::bind_front(&Dispatcher::ForgetAnswers, &dispatcher);
    caller.after_call = stages.on_owed = std::bind_front(&CleanupLoop::Consider, &cleanup);
    dispatcher.before_stage_reply = std::bind_front(&StageRule::Acknowledge, &stages);
    engine = make_engine({world.executor, world.plugin, world.host, policy, ledger, operations,
                          history, tracer, caller, creates, stages, attaches,
                          [this] { return status.DescribeLocal(""); }, mounts, fencer});
    world.executor.Spawn(Expire());
  }

  async::Task<> Expire() {
    while (true) {
      co_await async::Sleep(kExpiryInterval);
      ExpireCreations(ledger);
      ExpireForced(ledger);
      ledger.EraseIdle([this](const Volume& volume) {
        return volume.name.empty() && ledger.Now() - volume.changed > kNodeMemory;
      });
      tracer.Expire();
      history.Expire();
      dispatcher.Expire();
    }
  }

  async::Task<> Finish(async::Future<> finished) {
    co_await engine->Finish();
    operations.stopping = true;
    do {
      co_await operations.AwaitEmpty();
      co_await ledger.Commit(/*sync=*/true);
    } while (!operations.all().empty());
    finished.Resolve();
  }

  async::Task<> Survey(async::Future<> done) {
    co_await mounts.Measure();
    co_await engine->Survey();
    done.Resolve();
  }

  const World world;
  const Policy policy;
  const Annotate annotate;
  std::unique_ptr<Engine> engine;
  Ledger ledger{world, policy};
  OperationTable operations{ledger};
  CallHistory history{ledger};
  Tracer tracer{world.executor, world.trace};
  PluginCaller caller{world, policy, ledger, operations, history, tracer, engine};
  Dispatcher dispatcher{world.executor, policy, ledger, operations, tracer, engine};
  SharedDiskGuard shared_disks{world.plugin, policy, ledger, tracer, caller, engine};
  const CreateRule creates{policy, ledger, history, tracer, caller, shared_disks, engine};
  StageRule stages{world.host, policy, ledger, history, tracer, caller, engine};
  const AttachRule attaches{world.plugin, policy, ledger, operations, history,
                            tracer,       caller, stages, engine};
  const ReleaseRule releases{world.host, ledger, operations, history, caller, stages, engine};
  Fencer fencer{world, ledger, operations, tracer, caller};
  CleanupLoop cleanup{world.executor, world.host, ledger, operations, history, stages, attaches};
  MountMonitor mounts{world, policy, ledger, operations, history, tracer};
  const Status status{policy, ledger,           operations, history, stages,
                      mounts, caller.crashes(), annotate,   engine};
};

Core::Core(const World& world, const Policy& policy, const EngineFactory& engine, Annotate annotate)
    : parts_(std::make_unique<Parts>(world, policy, engine, std::move(annotate))) {}

Core::~Core() {
  parts_->world.executor.Stop();
  parts_->engine.reset();
}

CallerId Core::Accept(Request request, std::function<void(const Answer&)> reply) {
  return parts_->dispatcher.Accept(std::move(request), std::move(reply));
}

void Core::CallerLeft(CallerId caller) { parts_->dispatcher.CallerLeft(caller); }

async::Future<absl::StatusOr<DriverReply>> Core::ServeDriver(DriverCall call) {
  return Begin(parts_->world.executor, parts_->engine->ServeDriver(std::move(call)));
}

void Core::PluginLost() {
  parts_->dispatcher.PluginLost();
  parts_->caller.crashes().PluginLost();
}
void Core::ControllerConnected() { parts_->engine->OnConnect(); }
bool Core::ClaimsAttach() const { return parts_->engine->traits().claims_attach; }

async::Future<> Core::Finish() {
  async::Future<> finished;
  parts_->world.executor.Spawn(parts_->Finish(finished));
  return finished;
}

async::Future<> Core::Survey() {
  async::Future<> done;
  parts_->world.executor.Spawn(parts_->Survey(done));
  return done;
}

Standing Core::standing() const { return parts_->engine->standing(); }

Report Core::Describe(const std::string& volume_id) const {
  return parts_->status.Describe(volume_id);
}

std::vector<std::string> Core::NamesOf(const std::string& volume_id) const {
  std::vector<std::string> names = parts_->engine->NamesOf(volume_id);
  if (const Volume* volume = parts_->ledger.Find(volume_id)) names.push_back(volume->name);
  std::erase(names, "");
  return names;
}

async::Future<ReleaseResult> Core::Release(ReleaseRequest release) {
  return Begin(parts_->world.executor, parts_->releases.Release(std::move(release)));
}

}  // namespace shim::core
