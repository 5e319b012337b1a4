#include "engines/swarm/engine.h"

#include "base/text.h"
#include "engines/swarm/attachments.h"
#include "engines/swarm/controller_calls.h"
#include "engines/swarm/guard.h"
#include "engines/swarm/node_calls.h"
#include "engines/swarm/release.h"
#include "engines/swarm/report.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Method;
using core::Request;

class SwarmEngine final : public core::Engine {
 public:
  SwarmEngine(core::Steward& owner, std::unique_ptr<Api> api, absl::Duration watch_interval)
      : Engine(owner),
        api_(std::move(api)),
        watcher_(api_ ? std::make_unique<Watcher>(owner, *api_, watch_interval) : nullptr),
        node_calls_(owner, api_.get()) {}

  core::Traits traits() const override {
    return {.name = "swarm",
            .claims_attach = steward().policy.repairs.guard != core::Mode::kOff,
            .vouches = api_ != nullptr};
  }

  async::Task<std::optional<Answer>> Screen(const Request& request) override {
    if (watcher_ && !IsNodeCall(request.method)) watcher_->Connected();
    if (request.method != Method::kUnpublish) co_return std::nullopt;
    co_return co_await Guard(steward(), api_.get(), request);
  }

  async::Task<Answer> Carry(core::Operation& operation, Request request) override {
    // The image may have been pruned. A global task's first sign on its node is one of these calls.
    if (watcher_ && (request.method == Method::kPublish || request.method == Method::kUnpublish)) {
      watcher_->ProvideImage();
    }
    switch (request.method) {
      case Method::kCreate:
        return Create(steward(), watcher_.get(), operation, std::move(request));
      case Method::kDelete:
        return Delete(steward(), watcher_.get(), operation, std::move(request));
      case Method::kAttach:
        return Attach(steward(), watcher_.get(), operation, std::move(request));
      case Method::kDetach:
        return Detach(steward(), watcher_.get(), operation, std::move(request));
      case Method::kStage:
        return node_calls_.Stage(operation, std::move(request));
      case Method::kPublish:
        return node_calls_.Take(operation, std::move(request));
      case Method::kUnpublish:
        return node_calls_.Unpublish(operation, std::move(request));
      default:
        return Engine::Carry(operation, std::move(request));
    }
  }

  async::Task<absl::Status> Unattached(std::string volume_id, std::string node_id) override {
    if (!watcher_) co_return absl::UnavailableError("there is no Docker API to ask");
    const std::shared_ptr<const ClusterSnapshot> snapshot = co_await watcher_->Fresh();
    if (!snapshot || !snapshot->leads() || !watcher_->memory().connected) {
      co_return absl::UnavailableError("this node is not known to lead the swarm");
    }
    const Attachment attachment = {volume_id, node_id};
    co_return co_await Confirm(steward().ledger, *api_, snapshot, attachment);
  }

  // Swarm asks once in each leader's term.
  void Greeted() override {
    if (watcher_) watcher_->Connected();
    steward().AnotherControllerMayHaveActed();
    if (!steward().ledger.opened().ready()) steward().world.executor.Spawn(DoubtStoredRecords());
  }

  void Describe(core::Report& report) const override {
    if (!watcher_) {
      report.notices.push_back(
          {"engine-api",
           "there is no Docker socket: the shim orders calls and unstages, but has no guard, no "
           "holders and no repairs for the cluster",
           "wrap the plugin again, with the socket"});
      return;
    }
    swarm::Describe(steward().ledger, *watcher_, report);
    if (!watcher_->image_trouble().ok()) {
      report.notices.push_back({"holder",
                                "the holders' image cannot be made (" +
                                    base::Why(watcher_->image_trouble()) +
                                    "), so global tasks cannot start on this node",
                                "it is tried again at the next publish or unpublish"});
    }
  }

  async::Task<absl::StatusOr<core::Clearance>> Clear(core::ReleaseOrder order) override {
    if (!watcher_) return Engine::Clear(std::move(order));
    return swarm::Clear(steward(), *watcher_, *api_, std::move(order));
  }

  async::Task<absl::Status> Released(core::ReleaseOrder order) override {
    core::Ledger& ledger = steward().ledger;
    if (watcher_) watcher_->Hurry();
    if (order.node_gone.empty()) co_return absl::OkStatus();
    if (const ClusterSnapshot* snapshot = watcher_ ? watcher_->snapshot().get() : nullptr) {
      NoteSettled(ledger, *snapshot,
                  {order.volume_id, GoneCsiNode(ledger, *snapshot, order), true});
    } else {
      NoteNamelessDetachSettled(ledger, order.volume_id);
    }
    co_return absl::OkStatus();
  }

 private:
  async::Task<> DoubtStoredRecords() {
    co_await steward().ledger.opened();
    steward().AnotherControllerMayHaveActed();
  }

  const std::unique_ptr<Api> api_;
  const std::unique_ptr<Watcher> watcher_;
  NodeCalls node_calls_;
};

}  // namespace

std::unique_ptr<core::Engine> MakeEngine(core::Steward& steward, std::unique_ptr<Api> api,
                                         absl::Duration watch_interval) {
  return std::make_unique<SwarmEngine>(steward, std::move(api), watch_interval);
}

}  // namespace shim::swarm
