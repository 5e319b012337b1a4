#include "engines/nomad/replace/standby.h"

#include "engines/nomad/replace/replace.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

// The acting shim gets the first go.
constexpr absl::Duration kActingShimsTry = absl::Seconds(6);
constexpr core::RepairScheduler::Pacing kPacing = {absl::Seconds(2), absl::Seconds(16),
                                                   absl::Seconds(16)};

// The lease keeps two shims that have both seen the secrets apart.
async::Task<absl::Status> ReplaceAlone(Link& link, Watcher& watcher,
                                       const core::AttachRule& attaches, Volume volume) {
  Lease lease(link, link.paths().Lease("replace " + volume.name.ToString()));
  const std::function<bool()> wanted = [&link] { return !link.operations.stopping; };
  absl::Status status = co_await lease.Take(wanted, Lease::kLife);
  if (status.ok()) {
    const std::string fenced = FencedNode(watcher.view()->Of(volume.csi_id), watcher.view()->nodes);
    status = co_await Replace(link, watcher, attaches, volume.csi_id, volume.name, fenced,
                              /*woken_in_vain=*/false);
  }
  co_await lease.Return();
  if (!status.ok()) link.tracer.Kept(volume.csi_id, core::Reason("repair", base::Why(status)));
  co_return status;
}

}  // namespace

async::Task<> StandBy(Link& link, Watcher& watcher, const Reconciler& reconciler,
                      const core::AttachRule& attaches) {
  core::RepairScheduler scheduler(link.executor, kPacing);
  while (link.policy.repairs.replace == core::Mode::kOn) {
    co_await watcher.NextView(absl::InfiniteDuration());
    const std::shared_ptr<const ClusterView> view = watcher.view();
    if (reconciler.IsActing() || !view->has_records || link.operations.stopping) continue;
    scheduler.BeginPass(link.Now());
    for (const auto& [id, state] : view->volumes) {
      const Membership members = watcher.MembershipOf(view->nodes, FencedNode(state, view->nodes));
      for (const Volume& volume : state.registrations) {
        const Verdict verdict = Judge(volume, state.attachments, members, link.attaches);
        const std::string key = volume.name.ToString();
        if (verdict.kind != Verdict::Kind::kPinned || !link.api.HasSeenSecrets(id) ||
            !scheduler.Lasted(key, kActingShimsTry) || !scheduler.IsDue(key)) {
          continue;
        }
        scheduler.Start(key, core::Change(ReplaceAlone(link, watcher, attaches, volume)),
                        [](const auto& /*outcome*/) {});
      }
    }
    scheduler.EndPass();
  }
}

}  // namespace shim::nomad
