#include "engines/swarm/engine.h"

#include "core/generic_engine.h"
#include "core/model/report.h"
#include "core/ports/plugin.h"
#include "engines/swarm/calls/attach_calls.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/calls/node_calls.h"
#include "engines/swarm/calls/volume_calls.h"
#include "engines/swarm/explain/report.h"
#include "engines/swarm/failover/failovers.h"
#include "engines/swarm/failover/old_mounts.h"
#include "engines/swarm/named/driver.h"
#include "engines/swarm/repairs/detaches.h"
#include "engines/swarm/repairs/release.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Method;
using core::Request;

core::Traits TraitsFor(const core::Policy& policy) {
  return {
      .name = "swarm",
      .layouts = {kLayout},
      .defers = true,
      .claims_attach = policy.repairs.guard != core::Mode::kOff,
      .asks_once = true,
      .advice = {
          .never_called =
              "if the plugin was removed and created again under the same name, restart dockerd",
          .node_without_plugin = "install and enable the plugin there, under the same name",
          .no_propagation = "set \"propagatedMount\" to \"/data/published\" in the plugin's "
                            "config.json, as `csi-shim wrap` does",
          .plugin_log = "the plugin's lines in Docker's own log",
          .controllers_need_plugin = true}};
}

class SwarmEngine final : public core::GenericEngine {
 public:
  SwarmEngine(const core::Services& services, Apis apis, absl::Duration watch_interval)
      : GenericEngine(services, TraitsFor(services.policy)),
        api_(std::move(apis.swarm)),
        host_api_(std::move(apis.host)),
        watcher_(api_ ? std::make_unique<Watcher>(services, *api_, watch_interval) : nullptr) {
    if (!watcher_) return;
    driver_ = std::make_unique<VolumeDriver>(core_, *watcher_, *host_api_, watch_interval, *named_,
                                             guard_, node_calls_);
    watcher_->on_requests = [this](const Requests& requests) {
      old_mounts_.Reconcile(requests);
      driver_->AfterPoll();
    };
  }

  async::Task<absl::StatusOr<core::DriverReply>> ServeDriver(core::DriverCall call) override {
    if (driver_) co_return co_await driver_->Serve(std::move(call));
    if (call.kind == core::DriverCall::Kind::kList) co_return core::DriverReply();
    co_return absl::NotFoundError(
        "named volumes need Docker's socket, so wrap the plugin again, with the socket");
  }

  async::Task<std::optional<Answer>> Precheck(const Request& request) override {
    if (watcher_ && !IsNodeCall(request.method)) watcher_->Connected();
    if (watcher_) watcher_->Stir();
    if (watcher_ && request.method == Method::kAttach) watcher_->KnowsCapabilities();
    if (core::IsAttachOrDetach(request.method) && request.volume_id.empty()) {
      co_return core_.tracer.Refused(request, core::Code::kInvalidArgument,
                                     {"bad-request", "the request names no volume"});
    }
    if (watcher_ && !IsNodeCall(request.method)) co_return watcher_->deferrals().Screen(request);
    if (request.method != Method::kUnpublish) co_return std::nullopt;
    const std::optional<Answer> refusal = co_await guard_.BeforeUnpublish(request);
    if (refusal) watcher_->reconnect().Saw(request, *refusal);
    co_return refusal;
  }

  async::Task<Answer> Handle(core::Operation& operation, Request request) override {
    switch (request.method) {
      case Method::kCreate:
        return volume_calls_.Create(operation, std::move(request));
      case Method::kDelete:
        return Delete(operation, std::move(request));
      case Method::kAttach:
        return attach_calls_.Attach(operation, std::move(request));
      case Method::kDetach:
        return attach_calls_.Detach(operation, std::move(request));
      case Method::kStage:
        return Watched(request, node_calls_.Stage(operation, request));
      case Method::kPublish:
        return Watched(request, Publish(operation, request));
      case Method::kUnpublish:
        return Watched(request, node_calls_.Unpublish(operation, request));
      case Method::kUnstage:
        return Watched(request, GenericEngine::Handle(operation, request));
      default:
        return GenericEngine::Handle(operation, std::move(request));
    }
  }

  std::optional<Answer> Defer(core::Operation& operation, absl::Duration waited) override {
    return watcher_ ? watcher_->deferrals().Defer(operation, waited) : std::nullopt;
  }

  void OnDeferredEnd(const core::Operation& operation) override {
    watcher_->deferrals().Ended(operation);
  }

  async::Task<bool> MayReplay(const Request& request) override {
    watcher_->deferrals().Collected(request);
    co_return true;
  }

  async::Task<absl::Status> CheckDetach(const core::Operation& operation,
                                        const core::Detach& detach) override {
    if (detach.asker == core::Detach::Asker::kEngine && IsFromFormerLeader(operation))
      co_return absl::UnavailableError("it has waited, and this node is no longer known to lead");
    if (detach.asker == core::Detach::Asker::kFailover)
      co_return co_await CheckStillDown(*api_, detach.node_gone, std::nullopt);
    if (detach.asker != core::Detach::Asker::kShim)
      co_return co_await GenericEngine::CheckDetach(operation, detach);
    if (!watcher_) co_return absl::UnavailableError("there is no Docker API to ask");
    if (driver_->host().Find(detach.volume_id) != nullptr)
      co_return driver_->host().CheckDetach(detach.volume_id);
    std::shared_ptr<const ClusterView> view = watcher_->view();
    if (view && view->leads() &&
        (core_.executor.Now() - view->asked > core::kEvidenceLife / 4 ||
         !core_.history.QuietSince(detach.volume_id, detach.node_id, view->asked))) {
      view = co_await watcher_->Fresh();
    }
    const Candidate candidate = {detach.volume_id, detach.node_id};
    co_return co_await swarm::CheckDetach(core_.ledger, watcher_->state(), *api_, view, candidate);
  }

  std::optional<std::string> StillMountedOn(const core::Detach& detach) const override {
    const ClusterView* view = watcher_ ? watcher_->view().get() : nullptr;
    if (view == nullptr) return GenericEngine::StillMountedOn(detach);
    // Swarm detaches a node that it still lists only on its report, which the view may lack.
    if (detach.asker == core::Detach::Asker::kEngine &&
        view->NodeWithCsiId(detach.node_id) != nullptr)
      return std::nullopt;
    return AbsentUser(core_.ledger, *view, {detach.volume_id, detach.node_id});
  }

  bool HasEvidence() const override { return api_ != nullptr; }

  async::Task<absl::Status> CheckUnstage(const Request& unstage) override {
    return AskGuard(unstage.staging_path);
  }

  std::vector<std::string> NamesOf(const std::string& volume_id) const override {
    std::vector<std::string> names;
    if (watcher_ && watcher_->view()) {
      for (const Volume* record : watcher_->view()->RecordsOf(volume_id))
        names.insert(names.end(), {record->id, record->name});
    }
    if (const ClusterView* host = driver_ ? driver_->host_watcher().view().get() : nullptr) {
      for (const Volume& record : *host->cluster.volumes) {
        if (record.csi_id == volume_id || record.NameInStorage() == volume_id)
          names.push_back(record.name);
      }
    }
    for (const core::Level level : {core::Level::kStaged, core::Level::kPublished}) {
      for (const core::Step& step : core_.ledger.Steps(volume_id, level))
        names.push_back(VolumeAt(step.place));
    }
    return names;
  }

  // The ledger may have missed a delete or a create that another leader made.
  async::Task<absl::StatusOr<std::string>> OtherNameOf(std::string volume_id,
                                                       std::string name) override {
    const auto recorded = co_await GenericEngine::OtherNameOf(volume_id, name);
    if (!watcher_) co_return recorded;
    std::shared_ptr<const ClusterView> view = views().view();
    if (!view || !recorded->empty() || !view->OtherNameOn(volume_id, name).empty())
      view = co_await views().Fresh();
    if (!view) co_return NoApi();
    co_return view->OtherNameOn(volume_id, name);
  }

  async::Task<absl::StatusOr<core::NamedOptions>> OptionsInUse() override {
    core::NamedOptions options;
    const auto view = watcher_ ? views().view() : nullptr;
    if (!view) co_return NoApi();
    for (const Volume* volume : view->volumes()) {
      options.emplace(volume->name, volume->options)
          ->second.insert(volume->context.begin(), volume->context.end());
    }
    for (const Disk& disk : *view->cluster.disks) {
      if (disk.kept) options.emplace(disk.csi_id, disk.kept->context);
    }
    co_return options;
  }

  // Swarm asks once in each leader's term.
  void OnConnect() override {
    if (watcher_) {
      watcher_->Connected();
      watcher_->KnowsCapabilities();
      watcher_->Stir();
      // A new leader may not know the nodes that the last one asked to attach to.
      watcher_->state().attachments.ApplyToAll(AttachEvent::kNewTerm);
    }
    core_.ledger.AnotherControllerMayHaveActed();
    if (!core_.ledger.opened().ready()) core_.executor.Spawn(DoubtStoredRecords());
  }

  async::Task<> Survey() override {
    if (!watcher_) co_return;
    if (watcher_->IsStandalone() && watcher_->trouble().ok()) co_await watcher_->Fresh();
    if (watcher_->IsStandalone()) {
      co_await views().Fresh();
    } else {
      co_await watcher_->Survey();
    }
  }

  core::Standing standing() const override {
    if (!watcher_) return {};
    const bool standalone = watcher_->IsStandalone();
    const ClusterView* view = watcher_->view().get();
    return {watcher_->self().driver, standalone || view != nullptr,
            standalone || (view != nullptr && view->leads()), standalone};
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
    watcher_->Refresh();
    swarm::Describe(core_.ledger, *watcher_, report);
    driver_->Describe(report);
    if (propagation_->trouble()) report.notices.push_back(*propagation_->trouble());
    if (SwarmSkipsAttaches()) {
      report.notices.push_back(
          {core::kOldCapabilitiesTopic,
           "Swarm read this plugin's capabilities before it had the shim, and sends no attaches "
           "until its leader changes; until then, each mount waits a few seconds for its grant",
           "nothing is urgent; a restart of dockerd on the leader ends this"});
    }
    if (!watcher_->image().trouble().ok()) {
      report.notices.push_back({"holder",
                                "the holders' image cannot be made (" +
                                    base::Why(watcher_->image().trouble()) +
                                    "), so global tasks cannot start on this node",
                                "it is tried again at the next publish"});
    }
  }

  async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(
      core::ReleaseRequest release) override {
    if (!watcher_) return GenericEngine::PlanRelease(std::move(release));
    if (const Volume* on_host = driver_->host().Find(release.volume_id))
      return driver_->host().PlanRelease(*on_host);
    return swarm::PlanRelease(core_.ledger, *watcher_, guard_, std::move(release));
  }

  async::Task<absl::Status> Released(core::ReleaseRequest release) override {
    core::Ledger& ledger = core_.ledger;
    if (watcher_) watcher_->Hurry();
    if (driver_ && driver_->host().Find(release.volume_id) != nullptr)
      co_return driver_->host().Release(release.volume_id);
    if (release.node_gone.empty()) co_return absl::OkStatus();
    if (const std::shared_ptr<const ClusterView> view = watcher_ ? watcher_->view() : nullptr) {
      if (FailoverNamed(*view, release).first != nullptr)
        co_return co_await AskForFailover(ledger, *watcher_, release);
      NoteSettled(ledger, *view, {release.volume_id, GoneCsiNode(ledger, *view, release), true});
    } else {
      kNamelessSettled.Set(ledger, release.volume_id);
    }
    co_return absl::OkStatus();
  }

 private:
  ViewSource& views() const {
    return watcher_->IsStandalone() ? static_cast<ViewSource&>(driver_->host_watcher()) : *watcher_;
  }

  bool SwarmSkipsAttaches() const {
    if (!traits().claims_attach || !watcher_->HasOldCapabilities()) return false;
    const auto facts = core_.plugin.Facts();
    return facts.ready() && facts.value().ok() && facts.value()->controller &&
           !facts.value()->attaches;
  }

  async::Task<absl::Status> AskGuard(std::string path) const {
    if (guard_.mode != core::Mode::kOn) co_return absl::OkStatus();
    co_return co_await guard_.CheckUnused(VolumeAt(path));
  }

  // Another leader may have given the volume to that node again while the call was queued.
  bool IsFromFormerLeader(const core::Operation& operation) const {
    if (!watcher_) return false;
    const ClusterView* view = watcher_->view().get();
    if (view == nullptr) return core_.executor.Now() - operation.since > core::kEvidenceLife;
    return view->asked > operation.since && !view->leads();
  }

  async::Task<Answer> Delete(core::Operation& operation, Request request) {
    std::optional<Answer> answer = volume_calls_.ScreenDelete(request);
    if (!answer && provisioning_) answer = co_await provisioning_->ScreenDelete(request);
    if (answer) co_return *answer;
    answer = co_await GenericEngine::Handle(operation, request);
    if (answer->ok() && provisioning_) co_await provisioning_->ForgetDisk(request.volume_id);
    co_return *answer;
  }

  async::Task<Answer> Watched(Request request, async::Task<Answer> call) {
    const Answer answer = co_await call;
    if (watcher_) watcher_->reconnect().Saw(request, answer);
    co_return answer;
  }

  // The holders' image may have been pruned, and Swarm looks for it once the volume is published.
  async::Task<Answer> Publish(core::Operation& operation, Request request) {
    const async::Future<> image =
        watcher_ ? watcher_->image().Provide() : async::Future<>::Ready({});
    const Answer answer = co_await node_calls_.Publish(operation, std::move(request));
    if (answer.ok() && watcher_ && watcher_->trouble().ok())
      co_await image.Within(absl::Seconds(3));
    co_return answer;
  }

  async::Task<> DoubtStoredRecords() {
    co_await core_.ledger.opened();
    core_.ledger.AnotherControllerMayHaveActed();
  }

  const std::unique_ptr<Api> api_;
  const std::unique_ptr<Api> host_api_;
  const std::unique_ptr<Watcher> watcher_;
  const std::unique_ptr<NamedMounts> named_ =
      api_ ? std::make_unique<NamedMounts>(core_, *watcher_) : nullptr;
  const std::unique_ptr<Provisioning> provisioning_ =
      api_ ? std::make_unique<Provisioning>(core_, *api_, *watcher_) : nullptr;
  const Guard guard_{
      core_.executor, core_.host,   api_ ? core_.policy.repairs.guard : core::Mode::kOff,
      core_.history,  core_.tracer, api_.get(),
      named_.get()};
  const VolumeCalls volume_calls_{core_, watcher_.get(), provisioning_.get()};
  const AttachCalls attach_calls_{core_, watcher_.get()};
  const std::unique_ptr<PropagationCheck> propagation_ =
      api_ ? std::make_unique<PropagationCheck>(core_, *api_, guard_, watcher_->self()) : nullptr;
  NodeCalls node_calls_{core_, guard_, watcher_.get(), propagation_.get()};
  OldMounts old_mounts_{core_, guard_, node_calls_};
  std::unique_ptr<VolumeDriver> driver_;
};

}  // namespace

std::unique_ptr<core::Engine> MakeEngine(const core::Services& services, Apis apis,
                                         absl::Duration watch_interval) {
  return std::make_unique<SwarmEngine>(services, std::move(apis), watch_interval);
}

}  // namespace shim::swarm
