#include "engines/nomad/engine.h"

#include "base/text.h"
#include "engines/nomad/controller_calls.h"
#include "engines/nomad/drain.h"
#include "engines/nomad/node_calls.h"
#include "engines/nomad/node_leases.h"
#include "engines/nomad/release.h"
#include "engines/nomad/report.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Method;

constexpr absl::Duration kStartRetry = absl::Seconds(2);
constexpr absl::Duration kLongestStartRetry = absl::Seconds(16);

class NomadEngine : public core::Engine {
 public:
  NomadEngine(core::Steward& steward, std::shared_ptr<Api> api, Deployment deployment)
      : Engine(steward), api_(std::move(api)), link_(steward, *api_, std::move(deployment)) {
    link_.Spawn(FindOwnTask());
    if (link_.deployment.role != Deployment::Role::kNode) link_.Spawn(Start());
  }

  core::Traits traits() const override { return {.name = "nomad", .several_controllers = true}; }

  async::Task<Answer> Carry(core::Operation& operation, core::Request request) override {
    if (request.method == Method::kAttach)
      co_return co_await Attach(link_, watcher_, operation, request);
    if (request.method == Method::kDetach)
      co_return co_await Detach(link_, watcher_, operation, request);
    if (core::IsNodeCall(request.method)) {
      const std::optional<Answer> refusal = co_await node_calls_.Prepare(operation, request);
      if (refusal) co_return *refusal;
    }
    const Answer answer = co_await Engine::Carry(operation, request);
    if (request.method == Method::kDelete && answer.ok() && reconciler_) {
      link_.Spawn(Forget(request.volume_id));
    }
    co_return answer;
  }

  async::Task<absl::Status> TakeLease(core::Operation& operation,
                                      const core::Request& request) override {
    return leases_.Begin(operation, request);
  }

  void ReturnLease(const core::Request& request, const Answer& answer) override {
    leases_.End(request, answer);
  }

  async::Task<absl::Status> Unattached(std::string volume_id, std::string node_id) override {
    const auto evidence = co_await GatherEvidence(link_, watcher_, volume_id);
    if (!evidence.ok()) co_return evidence.status();
    const Attachment there = {.node = node_id};
    if (IsClaimed(evidence->state, there, evidence->nodes)) {
      co_return absl::FailedPreconditionError("Nomad may have a claim on that node");
    }
    const Membership members = watcher_.MembershipOf(evidence->nodes);
    co_return co_await CheckUnused(link_, members, evidence->state, node_id);
  }

  async::Task<> Finish() override {
    co_await drain_.OutlastUsers();
    if (reconciler_) co_await reconciler_->Finish();
    co_await leases_.Finish();
  }

  void Describe(core::Report& report) const override {
    report.driver = link_.deployment.plugin;
    report.advice = {
        .never_called =
            "let the shim listen on csi.sock in the mount_dir of the task's csi_plugin block",
        .node_without_plugin =
            "run the plugin's node job there, or keep jobs with volumes away by a constraint",
        .no_controller = "run the plugin's controller job",
        .no_propagation =
            "run the plugin's task with privileged = true, on a client whose data folder is on a "
            "shared mount (mount --make-rshared /)",
        .plugin_log = "the plugin's log (nomad alloc logs)"};
    for (core::Notice& notice : link_.Notices()) report.notices.push_back(std::move(notice));
    if (reconciler_) DescribeCluster(link_, watcher_, *reconciler_, report);
    report.node_only = link_.deployment.role == Deployment::Role::kNode;
    DescribeMounts(report);
    for (core::VolumeReport& volume : report.volumes) {
      for (core::User& user : volume.users)
        user.remedy = "to free it, stop their job: nomad job stop JOB";
    }
  }

  async::Task<absl::StatusOr<core::Clearance>> Clear(core::ReleaseOrder order) override {
    if (link_.deployment.role == Deployment::Role::kNode) {
      if (order.node_gone.empty()) co_return core::Clearance{.stages = true};
      co_return absl::FailedPreconditionError(
          "only a shim with the plugin's controller can detach");
    }
    leases_.Declare(order.volume_id, order.dry_run ? "" : order.node_gone);
    co_return co_await nomad::Clear(link_, watcher_, order);
  }

  async::Task<absl::Status> Released(core::ReleaseOrder order) override {
    leases_.Declare(order.volume_id, "");
    if (link_.deployment.role == Deployment::Role::kNode) co_return absl::OkStatus();
    co_return co_await EndClaims(link_, watcher_, order);
  }

 private:
  async::Task<> Start() {
    absl::StatusOr<core::PluginFacts> facts = co_await steward().world.plugin.Facts();
    while (!facts.ok() || link_.deployment.plugin.empty()) {
      co_await async::Sleep(kStartRetry);
      facts = co_await steward().world.plugin.Facts();
    }
    link_.attaches = facts->controller && facts->attaches;
    reconciler_.emplace(link_, watcher_);
    link_.Spawn(watcher_.Run());
    link_.Spawn(reconciler_->Run());
    link_.Spawn(CheckRightToRepair());
    while (true) {
      co_await watcher_.NextSnapshot(absl::InfiniteDuration());
      co_await leases_.Reconcile();
    }
  }

  async::Task<> FindOwnTask() {
    absl::Duration pause;
    while (link_.own_node_id.empty()) {
      const auto task = co_await api_->ReadOwnTask();
      if (task.ok()) {
        link_.own_node_id = task->node_id;
        if (link_.deployment.plugin.empty()) link_.deployment.plugin = task->plugin;
        link_.Spawn(drain_.Follow(*task));
      }
      if (link_.deployment.plugin.empty()) {
        const absl::Status why = task.ok() ? absl::NotFoundError("no csi_plugin") : task.status();
        link_.Report(Need::kWatching,
                     base::Within("the plugin's ID is not known (set driver)", why));
      }
      // A node plugin may well have no rights, and each refusal is a line in Nomad's log.
      const bool optional = link_.deployment.role == Deployment::Role::kNode;
      pause = core::Doubled(pause, kStartRetry, optional ? absl::Minutes(10) : kLongestStartRetry);
      co_await async::Sleep(pause);
    }
  }

  // So that `doctor` can tell before a node dies.
  async::Task<> CheckRightToRepair() {
    const core::Repairs& repairs = steward().policy.repairs;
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
    const auto notes = co_await api_->Variables(link_.paths().Attachments(volume_id));
    if (!notes.ok()) co_return;
    for (const auto& [path, index] : *notes)
      (co_await api_->DeleteVariable(path, index)).IgnoreError();
  }

  const std::shared_ptr<Api> api_;
  Link link_;
  Watcher watcher_{link_};
  NodeLeases leases_{link_, watcher_};
  NodeCalls node_calls_{steward()};
  Drain drain_{link_};
  std::optional<Reconciler> reconciler_;  // Once the plugin's ID is known; never on a node plugin.
};

}  // namespace

core::EngineFactory Factory(std::shared_ptr<Api> api, Deployment deployment) {
  return [api = std::move(api), deployment = std::move(deployment)](core::Steward& steward) {
    return std::make_unique<NomadEngine>(steward, api, deployment);
  };
}

}  // namespace shim::nomad
