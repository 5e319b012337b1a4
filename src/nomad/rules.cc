#include "nomad/rules.h"

#include "base/text.h"
#include "nomad/attaching.h"
#include "nomad/describing.h"
#include "nomad/draining.h"
#include "nomad/leasing.h"
#include "nomad/releasing.h"
#include "nomad/staging.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Method;

constexpr absl::Duration kStartRetry = absl::Seconds(2);
constexpr absl::Duration kLongestStartRetry = absl::Seconds(16);

class NomadEngine : public core::Engine {
 public:
  NomadEngine(core::Steward& steward, std::shared_ptr<Api> api, Site site)
      : Engine(steward), api_(std::move(api)), link_(steward, *api_, std::move(site)) {
    link_.Spawn(FindOwnTask());
    if (link_.site.role != Site::Role::kNode) link_.Spawn(Start());
  }

  core::Traits traits() const override { return {.name = "nomad", .several_controllers = true}; }

  flow::Task<Answer> Carry(core::Turn& turn, core::Request request) override {
    if (request.method == Method::kAttach)
      co_return co_await Attach(link_, watcher_, turn, request);
    if (request.method == Method::kDetach)
      co_return co_await Detach(link_, watcher_, turn, request);
    if (core::IsNodeCall(request.method)) {
      const std::optional<Answer> refusal = co_await staging_.Prepare(turn, request);
      if (refusal) co_return *refusal;
    }
    const Answer answer = co_await Engine::Carry(turn, request);
    if (request.method == Method::kDelete && answer.ok() && acting_) {
      link_.Spawn(Forget(request.volume_id));
    }
    co_return answer;
  }

  flow::Task<absl::Status> TakeLease(core::Turn& turn, const core::Request& request) override {
    return leasing_.Begin(turn, request);
  }

  void ReturnLease(const core::Request& request, const Answer& answer) override {
    leasing_.End(request, answer);
  }

  flow::Task<absl::Status> Unattached(std::string volume_id, std::string node_id) override {
    const auto survey = co_await SurveyOf(link_, watcher_, volume_id);
    if (!survey.ok()) co_return survey.status();
    const Attachment there = {.node = node_id};
    if (IsClaimed(survey->standing, there, survey->nodes)) {
      co_return absl::FailedPreconditionError("Nomad may have a claim on that node");
    }
    const Roll roll = watcher_.RollOf(survey->nodes);
    co_return co_await CheckUnused(link_, roll, survey->standing, node_id);
  }

  flow::Task<> Finish() override {
    co_await draining_.OutlastUsers();
    if (acting_) co_await acting_->Finish();
    co_await leasing_.Finish();
  }

  void Describe(core::Report& report) const override {
    report.driver = link_.site.plugin;
    for (core::Notice& notice : link_.Notices()) report.notices.push_back(std::move(notice));
    if (acting_) DescribeCluster(link_, watcher_, *acting_, report);
    report.node_only = link_.site.role == Site::Role::kNode;
    DescribeMounts(report);
  }

  flow::Task<absl::StatusOr<core::Clearance>> Clear(core::ReleaseOrder order) override {
    if (link_.site.role == Site::Role::kNode) {
      if (order.node_gone.empty()) co_return core::Clearance{.stages = true};
      co_return absl::FailedPreconditionError(
          "only a shim with the plugin's controller can detach");
    }
    leasing_.Declare(order.volume_id, order.dry_run ? "" : order.node_gone);
    co_return co_await nomad::Clear(link_, watcher_, order);
  }

  flow::Task<absl::Status> Released(core::ReleaseOrder order) override {
    leasing_.Declare(order.volume_id, "");
    if (link_.site.role == Site::Role::kNode) co_return absl::OkStatus();
    co_return co_await EndClaims(link_, watcher_, order);
  }

 private:
  flow::Task<> Start() {
    absl::StatusOr<core::PluginFacts> facts = co_await steward().world.plugin.Facts();
    while (!facts.ok() || link_.site.plugin.empty()) {
      co_await flow::Sleep(kStartRetry);
      facts = co_await steward().world.plugin.Facts();
    }
    link_.attaches = facts->controller && facts->attaches;
    acting_.emplace(link_, watcher_);
    link_.Spawn(watcher_.Run());
    link_.Spawn(acting_->Run());
    link_.Spawn(CheckRightToRepair());
    while (true) {
      co_await watcher_.NextView(absl::InfiniteDuration());
      co_await leasing_.Reconcile();
    }
  }

  flow::Task<> FindOwnTask() {
    absl::Duration pause;
    while (link_.own_node_id.empty()) {
      const auto task = co_await api_->ReadOwnTask();
      if (task.ok()) {
        link_.own_node_id = task->node_id;
        if (link_.site.plugin.empty()) link_.site.plugin = task->plugin;
        link_.Spawn(draining_.Follow(*task));
      }
      if (link_.site.plugin.empty()) {
        const absl::Status why = task.ok() ? absl::NotFoundError("no csi_plugin") : task.status();
        link_.Report(Need::kWatching,
                     base::Within("the plugin's ID is not known (set driver)", why));
      }
      // A node plugin may well have no rights, and each refusal is a line in Nomad's log.
      const bool optional = link_.site.role == Site::Role::kNode;
      pause = core::Doubled(pause, kStartRetry, optional ? absl::Minutes(10) : kLongestStartRetry);
      co_await flow::Sleep(pause);
    }
  }

  // So that `doctor` can tell before a node dies.
  flow::Task<> CheckRightToRepair() {
    const core::Repairs& repairs = steward().policy.repairs;
    if (repairs.wake != core::Mode::kOn && repairs.replace != core::Mode::kOn) co_return;
    absl::Duration pause;
    while (true) {
      const absl::Status allowed = co_await api_->MayRegister();
      if (allowed.ok() || absl::IsPermissionDenied(allowed)) link_.Report(Need::kRepairs, allowed);
      if (allowed.ok()) co_return;
      pause = core::Doubled(pause, kStartRetry, kLongestStartRetry);
      co_await flow::Sleep(pause);
    }
  }

  flow::Task<> Forget(std::string volume_id) {
    const auto notes = co_await api_->Variables(link_.paths().Attachments(volume_id));
    if (!notes.ok()) co_return;
    for (const auto& [path, index] : *notes)
      (co_await api_->DeleteVariable(path, index)).IgnoreError();
  }

  const std::shared_ptr<Api> api_;
  Link link_;
  Watcher watcher_{link_};
  Leasing leasing_{link_, watcher_};
  Staging staging_{steward()};
  Draining draining_{link_};
  std::optional<Acting> acting_;  // Once the plugin's ID is known; never on a node plugin.
};

}  // namespace

core::EngineFactory Rules(std::shared_ptr<Api> api, Site site) {
  return [api = std::move(api), site = std::move(site)](core::Steward& steward) {
    return std::make_unique<NomadEngine>(steward, api, site);
  };
}

}  // namespace shim::nomad
