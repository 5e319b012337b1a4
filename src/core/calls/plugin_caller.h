#pragma once

#include "core/calls/crash_guard.h"
#include "core/calls/detach_gate.h"
#include "core/calls/history.h"
#include "core/calls/tracer.h"

namespace shim::core {

struct Failover;

struct SendOptions {
  Reason why;  // Empty for the engine's own call.
  // Asked just before the call is sent. Not for detaches, which the gate decides.
  std::function<bool()> wanted;
  const ReleaseRequest* release = nullptr;  // Set if the operator asks for it.
  const Failover* failover = nullptr;       // Set if it is that one's detach.
};

// The one way to the plugin.
class PluginCaller {
 public:
  PluginCaller(const World& world, const Policy& policy, Ledger& ledger, OperationTable& operations,
               CallHistory& history, Tracer& tracer, const std::unique_ptr<Engine>& engine)
      : world_(world),
        policy_(policy),
        ledger_(ledger),
        queue_(operations.queue),
        history_(history),
        tracer_(tracer),
        engine_(engine),
        gate_{ledger, world.plugin, operations, engine},
        crashes_(world, ledger) {}

  // Sends one call within `operation`, which must be ready. It waits out the call's back-off, its
  // node's queue and lease, passes the gate if it is a detach, makes the intent durable, and
  // records the outcome. CANCELLED if it was no longer wanted.
  async::Task<Answer> Send(Operation& operation, Request request, Reason why = Reason());
  async::Task<Answer> SendWith(Operation& operation, Request request, SendOptions options);

  CrashGuard& crashes() { return crashes_; }

  std::function<void(const Operation&, const Request&)> before_call;
  std::function<void(const std::string& volume_id)> after_call;

 private:
  async::Task<> QueueFor(Operation& operation, const Request& request,
                         std::list<KeyedQueue::Ticket>& tickets);
  async::Task<std::optional<Answer>> PassGate(Operation& operation, const Request& request,
                                              const Detach& detach);
  std::optional<Answer> Screen(const Request& request, bool stored);
  async::Task<std::optional<Reason>> WhyEmulate(const Request& request);
  async::Task<Answer> Call(Operation& operation, const Request& request, const Reason& why,
                           const std::optional<Reason>& emulated);
  async::Task<Answer> AwaitPlugin(Operation& operation, const Request& request);
  async::Task<Answer> AcceptIfGone(const Request& request, Answer answer);

  const World world_;
  const Policy& policy_;
  Ledger& ledger_;
  KeyedQueue& queue_;
  CallHistory& history_;
  Tracer& tracer_;
  const std::unique_ptr<Engine>& engine_;
  const DetachGate gate_;
  CrashGuard crashes_;
  std::set<std::string> slow_sources_;  // Of the copies that have outlasted call-timeout.
};

}  // namespace shim::core
