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
            .asks_once = true,
            .vouches = api_ != nullptr};
  }

  async::Task<std::optional<Answer>> Screen(const Request& request) override {
    if (watcher_ && !IsNodeCall(request.method)) watcher_->Connected();
    if ((request.method == Method::kAttach || request.method == Method::kDetach) &&
        request.volume_id.empty()) {
      const core::Why why("bad-request", "the request names no volume");
      co_return steward().Say(
          request, core::Refusal(core::Code::kInvalidArgument, "csi-shim: " + why.reason), why);
    }
    if (request.method != Method::kUnpublish) co_return std::nullopt;
    co_return co_await Guard(steward(), api_.get(), request);
  }

  async::Task<Answer> Carry(core::Operation& operation, Request request) override {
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
        return Publish(operation, std::move(request));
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

  // The ledger may have missed a delete or a create that another leader made.
  async::Task<std::string> OtherNameOf(std::string volume_id, std::string name) override {
    const auto listed_in = [&](const ClusterSnapshot& snapshot) -> std::string {
      for (const Volume* record : snapshot.RecordsOf(volume_id)) {
        if (record->name != name) return record->name;
      }
      for (const Saved& saved : *snapshot.cluster.saved) {
        if (saved.answer.id == volume_id && saved.name != name) return saved.name;
      }
      return "";
    };
    std::string other = co_await Engine::OtherNameOf(volume_id, name);
    if (other.empty() && watcher_ && watcher_->snapshot()) other = listed_in(*watcher_->snapshot());
    if (other.empty() || !watcher_) co_return other;
    const std::shared_ptr<const ClusterSnapshot> fresh = co_await watcher_->Fresh();
    co_return fresh ? listed_in(*fresh) : other;
  }

  // Swarm asks once in each leader's term.
  void Greeted() override {
    if (watcher_) watcher_->Connected();
    steward().AnotherControllerMayHaveActed();
    if (!steward().ledger.opened().ready()) steward().world.executor.Spawn(DoubtStoredRecords());
  }

  void Describe(core::Report& report) const override {
    report.advice = {
        .never_called =
            "if the plugin was removed and created again under the same name, restart dockerd",
        .node_without_plugin = "install and enable the plugin there, under the same name",
        .no_propagation =
            "set \"propagatedMount\" to \"/data/published\" in the plugin's config.json, as "
            "`csi-shim wrap` does",
        .plugin_log = "the plugin's lines in Docker's own log",
        .controllers_need_plugin = true};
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
                                "it is tried again at the next publish"});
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
  // The holders' image may have been pruned, and Swarm looks for it once the volume is published.
  async::Task<Answer> Publish(core::Operation& operation, Request request) {
    const async::Future<> image = watcher_ ? watcher_->ProvideImage() : async::Future<>::Ready({});
    const Answer answer = co_await node_calls_.Take(operation, std::move(request));
    if (answer.ok() && watcher_ && watcher_->trouble().ok())
      co_await image.Within(absl::Seconds(3));
    co_return answer;
  }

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
