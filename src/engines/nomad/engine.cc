#include "engines/nomad/engine.h"

#include "core/generic_engine.h"
#include "core/ledger/creation_change.h"
#include "core/model/report.h"
#include "core/ports/plugin.h"
#include "engines/nomad/controller/controller_calls.h"
#include "engines/nomad/controller/deferrals.h"
#include "engines/nomad/controller/node_leases.h"
#include "engines/nomad/controller/release.h"
#include "engines/nomad/explain/report.h"
#include "engines/nomad/explain/waits.h"
#include "engines/nomad/failover/attach_guard.h"
#include "engines/nomad/node/drain.h"
#include "engines/nomad/node/mount_guard.h"
#include "engines/nomad/node/node_calls.h"
#include "engines/nomad/replace/standby.h"
#include "engines/nomad/state/names.h"
#include "engines/nomad/state/retry.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Method;

constexpr absl::Duration kReviewInterval = absl::Seconds(10);
constexpr absl::Duration kStartRetry = absl::Seconds(2);
constexpr absl::Duration kLongestStartRetry = absl::Seconds(16);

core::Traits NomadTraits() {
  return {.name = "nomad",
          .layouts = {kLayout},
          .several_controllers = true,
          .defers = true,
          .advice = {
              .never_called =
                  "let the shim listen on csi.sock in the mount_dir of the task's csi_plugin block",
              .node_without_plugin =
                  "run the plugin's node job there, or keep jobs with volumes away by a constraint",
              .no_controller = "run the plugin's controller job",
              .no_propagation = "run the plugin's task with privileged = true, on a client whose "
                                "data folder is on a shared mount (mount --make-rshared /)",
              .plugin_log = "the plugin's log (nomad alloc logs)"}};
}

class NomadEngine : public core::GenericEngine {
 public:
  NomadEngine(const core::Services& services, std::shared_ptr<Api> api, Deployment deployment)
      : GenericEngine(services, NomadTraits()),
        api_(std::move(api)),
        link_(services, *api_, std::move(deployment)) {
    link_.Spawn(FindOwnTask());
    if (link_.deployment.role != Deployment::Role::kNode) link_.Spawn(Start());
    if (link_.deployment.role != Deployment::Role::kController) link_.Spawn(node_.Run());
  }

  async::Task<Answer> Handle(core::Operation& operation, core::Request request) override {
    if (request.method == Method::kAttach) {
      const absl::Status admitted = co_await attach_guard_.Admit(operation);
      if (!admitted.ok())
        co_return core_.tracer.Refused(request, admitted.code(), {"guard", base::Why(admitted)});
      co_return co_await Attach(link_, watcher_, core_.attaches, operation, request);
    }
    if (request.method == Method::kDetach)
      co_return co_await Detach(link_, watcher_, guard_, outages_, core_.attaches, operation,
                                request);
    if (core::IsNodeCall(request.method)) co_return co_await HandleOnNode(operation, request);
    const Answer answer = co_await GenericEngine::Handle(operation, request);
    if (request.method == Method::kDelete && answer.ok() && reconciler_)
      link_.Spawn(Forget(request.volume_id));
    co_return answer;
  }

  std::optional<Answer> Defer(core::Operation& operation, absl::Duration waited) override {
    return deferrals_.Defer(operation, waited);
  }

  void OnDeferredEnd(const core::Operation& operation) override { deferrals_.Ended(operation); }

  async::Task<bool> MayReplay(const core::Request& request) override {
    return deferrals_.MayReplay(request);
  }

  async::Task<> TakeLease(core::Operation& operation, const core::Request& request) override {
    return leases_.Begin(operation, request);
  }

  void ReturnLease(const core::Request& request, const Answer& answer) override {
    leases_.End(request, answer);
  }

  async::Task<absl::Status> CheckDetach(const core::Operation& /*operation*/,
                                        const core::Detach& detach) override {
    if (detach.asker == core::Detach::Asker::kEngine) co_return co_await guard_.CheckDetach(detach);
    if (absl::Status held = leases_.CheckHeld(detach.node_id); !held.ok()) co_return held;
    const auto evidence = co_await nomad::CheckDetach(link_, watcher_, detach);
    if (!evidence.ok()) co_return evidence.status();
    leases_.KeepRecordIfClaimed(detach, *evidence);
    co_return leases_.CheckHeld(detach.node_id);
  }

  std::optional<std::string> StillMountedOn(const core::Detach& detach) const override {
    const std::shared_ptr<const ClusterView> view = watcher_.view();
    return AbsentUser(view->Of(detach.volume_id), watcher_.MembershipOf(view->nodes),
                      detach.node_id);
  }

  bool HasEvidence() const override {
    return watcher_.IsFresh() && link_.Trouble(Need::kLeases).ok();
  }

  async::Task<absl::StatusOr<core::NamedOptions>> OptionsInUse() override {
    core::NamedOptions options;
    if (!api_->IsSetUp()) co_return options;
    const auto list = co_await api_->Volumes(link_.deployment.plugin, "", Block());
    if (!list.ok()) co_return list.status();
    for (const Volume& listed : list->volumes) {
      const auto whole = co_await api_->ReadVolume(listed.name);
      if (!whole.ok()) co_return base::Within(listed.name.id, whole.status());
      if (whole->has_value()) options.emplace((*whole)->created_as, (*whole)->options);
    }
    co_return options;
  }

  std::vector<std::string> NamesOf(const std::string& volume_id) const override {
    std::vector<std::string> names;
    for (const Volume& volume : watcher_.view()->Of(volume_id).registrations)
      names.insert(names.end(), {volume.name.ToString(), volume.name.id});
    if (const core::Volume* known = core_.ledger.Find(volume_id);
        known != nullptr && names.empty()) {
      core::Report report = {.volumes = {{.volume = *known}}};
      DescribeMounts(report);
      names.push_back(report.volumes.front().engine_name);
    }
    return names;
  }

  async::Task<> Finish() override {
    deferrals_.Review(/*give_up_all=*/true);
    co_await drain_.OutlastUsers();
    if (reconciler_) co_await reconciler_->Finish();
    co_await leases_.Finish();
  }

  core::Standing standing() const override {
    const bool sees = reconciler_ && watcher_.IsFresh();
    return {link_.deployment.plugin, sees, sees && reconciler_->IsActing()};
  }

  void Describe(core::Report& report) const override {
    report.driver = link_.deployment.plugin;
    for (core::Notice& notice : link_.Notices()) report.notices.push_back(std::move(notice));
    if (reconciler_) {
      DescribeCluster(link_, watcher_, *reconciler_, outages_, report);
      DescribeWaits(link_, watcher_, waiters_, outages_, report);
    }
    report.node_only = link_.deployment.role == Deployment::Role::kNode;
    DescribeMounts(report);
  }

  async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(
      core::ReleaseRequest release) override {
    if (link_.deployment.role == Deployment::Role::kNode) {
      if (release.node_gone.empty()) co_return core::ReleasePlan{.stages = true};
      co_return absl::FailedPreconditionError(
          "only a shim with the plugin's controller can detach");
    }
    co_return co_await nomad::PlanRelease(link_, watcher_, core_.attaches, release);
  }

  async::Task<absl::Status> Released(core::ReleaseRequest release) override {
    if (link_.deployment.role == Deployment::Role::kNode) co_return absl::OkStatus();
    co_await failovers_.NoteReleased(release);
    co_return co_await EndClaims(link_, watcher_, core_.attaches, release);
  }

 private:
  async::Task<Answer> HandleOnNode(core::Operation& operation, core::Request request) {
    const bool mounts = request.method == Method::kStage || request.method == Method::kPublish;
    if (mounts) {
      const absl::Status admitted = co_await mount_guard_.Admit(operation);
      if (!admitted.ok())
        co_return core_.tracer.Refused(request, admitted.code(), {"guard", base::Why(admitted)});
    } else if (core_.ledger.Find(request.volume_id, core::Level::kPublished, request.target_path) !=
               nullptr) {
      node_.users().Keep(request.volume_id, request.target_path);
      co_await node_.CatchUp(operation);
    }
    std::optional<Answer> answer = co_await node_calls_.Prepare(operation, request);
    if (!answer) answer = co_await GenericEngine::Handle(operation, request);
    if (mounts) answer = co_await RetryMount(core_, operation, request, *answer);
    node_.Withdraw(request.volume_id);
    co_return *std::move(answer);
  }

  async::Task<> Start() {
    absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
    while (!facts.ok() || link_.deployment.plugin.empty()) {
      co_await async::Sleep(kStartRetry);
      facts = co_await core_.plugin.Facts();
    }
    // A task without a container learns its role from the API, with its ID.
    if (link_.deployment.role == Deployment::Role::kNode) co_return;
    link_.attaches = facts->controller && facts->attaches;
    reconciler_.emplace(link_, watcher_, core_.attaches, failovers_);
    link_.Spawn(watcher_.Run());
    link_.Spawn(reconciler_->Run());
    link_.Spawn(StandBy(link_, watcher_, *reconciler_, core_.attaches));
    link_.Spawn(waiters_.Run());
    link_.Spawn(CheckRightToRepair());
    while (true) {
      const std::shared_ptr<const ClusterView> before = watcher_.view();
      co_await watcher_.NextView(kReviewInterval);
      deferrals_.Review();
      co_await leases_.Reconcile();
      if (watcher_.view() != before) ForgetDeleted(*before, *watcher_.view());
    }
  }

  // The delete may have gone through another controller. Nomad lists a new volume only after its
  // create, which gives it its name here.
  void ForgetDeleted(const ClusterView& before, const ClusterView& now) {
    core_.ledger.EraseIdle([&](const core::Volume& volume) {
      return now.Of(volume.id).registrations.empty() && core_.operations.IsIdle(volume.id) &&
             (!volume.name.empty() && before.Of(volume.id).registrations.empty()
                  ? now.asked - volume.changed > core::kCreateMemory
                  : volume.changed < now.asked);
    });
  }

  async::Task<> FindOwnTask() {
    absl::Duration pause;
    while (link_.own_node_id.empty()) {
      co_await AskForOwnTask();
      pause = core::Doubled(pause, kStartRetry, kLongestStartRetry);
      co_await async::Sleep(pause);
    }
  }

  async::Task<> AskForOwnTask() {
    const auto task = co_await api_->ReadOwnTask();
    if (!link_.own_node_id.empty()) co_return;
    if (task.ok()) {
      link_.own_node_id = task->node_id;
      if (link_.deployment.plugin.empty()) link_.deployment.plugin = task->plugin;
      if (link_.deployment.role == Deployment::Role::kUnknown) link_.deployment.role = task->role;
      link_.Spawn(drain_.Follow(*task));
      node_.Changed();
    } else if (link_.deployment.role != Deployment::Role::kController) {
      link_.Report(Need::kMounts, task.status());
    }
    if (link_.deployment.plugin.empty()) {
      const absl::Status why = task.ok() ? absl::NotFoundError("no csi_plugin") : task.status();
      link_.Report(Need::kWatching, base::Within("the plugin's ID is not known (set driver)", why));
    }
  }

  // So that `doctor` can tell before a node dies.
  async::Task<> CheckRightToRepair() {
    const core::Repairs& repairs = core_.policy.repairs;
    if (repairs.wake != core::Mode::kOn && repairs.replace != core::Mode::kOn) co_return;
    absl::Duration pause;
    while (true) {
      const absl::Status allowed = co_await api_->MayRegister();
      if (allowed.ok() || absl::IsPermissionDenied(allowed)) link_.Report(Need::kRepairs, allowed);
      if (allowed.ok()) co_return;
      pause = core::Doubled(pause, kStartRetry, kLongestStartRetry);
      co_await async::Sleep(pause);
    }
  }

  async::Task<> Forget(std::string volume_id) {
    const auto records = co_await api_->Variables(link_.paths().Attachments(volume_id));
    if (!records.ok()) co_return;
    for (const auto& [path, index] : *records)
      (co_await api_->DeleteVariable(path, index)).IgnoreError();
  }

  const std::shared_ptr<Api> api_;
  Link link_;
  Watcher watcher_{link_};
  NodeLeases leases_{link_, watcher_, core_.ledger, core_.history};
  Deferrals deferrals_{link_, watcher_};
  Guard guard_{link_, watcher_};
  NodeCalls node_calls_{core_};
  NodeReconciler node_{link_, core_, node_calls_};
  const MountGuard mount_guard_{link_, watcher_, node_, [this] { return AskForOwnTask(); }};
  Drain drain_{link_, core_.ledger, core_.host, node_};
  Waiters waiters_{link_, watcher_};
  Outages outages_{link_, watcher_, waiters_};
  Failovers failovers_{core_, link_, watcher_, outages_};
  const AttachGuard attach_guard_{link_, watcher_, outages_};
  std::optional<Reconciler> reconciler_;  // Once the plugin's ID is known; never on a node plugin.
};

}  // namespace

core::EngineFactory Factory(std::shared_ptr<Api> api, Deployment deployment) {
  return
      [api = std::move(api), deployment = std::move(deployment)](const core::Services& services) {
        return std::make_unique<NomadEngine>(services, api, deployment);
      };
}

}  // namespace shim::nomad
