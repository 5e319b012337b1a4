#include "engines/swarm/calls/propagation.h"

#include "engines/swarm/calls/mount_links.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr char kProbe[] = ".csi-shim-probe";
constexpr char kTrouble[] = "the plugin's mounts do not reach Docker";
// By then, dockerd has cleaned up, and its API answers.
constexpr absl::Duration kFirstCheck = absl::Seconds(5);
constexpr absl::Duration kRecheck = absl::Seconds(10);
// Mounts that come together share one check.
constexpr absl::Duration kCheckLife = absl::Seconds(1);
// While dockerd starts, it mounts volumes before its API answers.
constexpr absl::Duration kPatience = absl::Seconds(1);
constexpr absl::Duration kRestartPause = absl::Minutes(5);

}  // namespace

PropagationCheck::PropagationCheck(const core::Services& core, Api& api, const Guard& guard,
                                   const Self& self)
    : core_(core), api_(api), guard_(guard), self_(self) {
  core.executor.Spawn(Watch());
}

async::Task<std::optional<core::Reason>> PropagationCheck::FindObstacle() {
  if (core_.executor.Now() - checked_ >= kCheckLife) {
    checked_ = core_.executor.Now();
    Check();
  }
  const async::Future<> check = check_;
  co_await check.Within(kPatience);
  if (!trouble_) co_return std::nullopt;
  co_return core::Reason(trouble_->topic, std::string("not mounted, as ") + kTrouble);
}

async::Task<> PropagationCheck::Watch() {
  co_await async::Sleep(kFirstCheck);
  while (!core_.operations.stopping) {
    Check();
    const async::Future<> check = check_;
    co_await check;
    if (!trouble_) co_await found_trouble_.Wait();
    co_await async::Sleep(kRecheck);
  }
}

void PropagationCheck::Check() {
  if (!check_.ready() || self_.published_folder.empty()) return;
  check_ = {};
  core_.executor.Spawn(CheckAndRepair());
}

async::Task<> PropagationCheck::CheckAndRepair() {
  const absl::StatusOr<bool> propagates = co_await Probe();
  co_await core_.ledger.Read();
  if (propagates.value_or(true)) {
    trouble_.reset();
    if (propagates.ok()) kRestarted.Erase(core_.ledger, "");
    co_return check_.Resolve();
  }
  const std::string obstacle = co_await WhyNoRestart();
  const std::string plugin = base::Quoted(self_.driver);
  trouble_ = {core::kMountsTopic, std::string(kTrouble) + ", so no container gets a volume",
              obstacle.empty()
                  ? "the shim is restarting the plugin"
                  : obstacle + "; to restart it yourself, run on that node: docker " +
                        "plugin disable --force " + plugin + " && docker plugin enable " + plugin,
              "", /*problem=*/true};
  found_trouble_.Notify();
  check_.Resolve();
  if (!obstacle.empty()) co_return;
  core_.tracer.Repaired("", {"wake", std::string("restarting the plugin, because ") + kTrouble},
                        absl::OkStatus());
  core_.host.EndPlugin();
}

// Mounts a folder as a volume would be mounted, and has Docker look for it.
async::Task<absl::StatusOr<bool>> PropagationCheck::Probe() {
  const auto [target, link] = MountLinks::PathsOf(kProbe);
  absl::Status made = co_await core_.host.MakeVolatileLink(link, target);
  if (made.ok()) made = co_await core_.host.MakeFolder(target);
  const absl::StatusOr<bool> found = made.ok() ? co_await FindProbe() : made;
  (co_await core_.host.RemoveVolatileLink(link, target)).IgnoreError();
  co_return found;
}

async::Task<absl::StatusOr<bool>> PropagationCheck::FindProbe() {
  const absl::StatusOr<bool> found = co_await api_.FindsPath(self_.published_folder + kProbe);
  if (found.value_or(true)) co_return found;
  // It must find the mount point at least, or it has looked in the wrong place.
  const absl::StatusOr<bool> sane = co_await api_.FindsPath(self_.published_folder + "." + kProbe);
  if (!sane.value_or(false)) co_return absl::UnknownError("Docker does not find the folder");
  co_return false;
}

// Notes the restart, if there is no obstacle.
async::Task<std::string> PropagationCheck::WhyNoRestart() {
  core::Ledger& ledger = core_.ledger;
  if (core_.policy.repairs.wake != core::Mode::kOn)
    co_return "the shim would restart the plugin if repair-wake were on";
  if (kRestarted.Has(ledger, "") && core_.executor.Now() - started_ < kRestartPause)
    co_return "a restart of the plugin has not helped, and the shim tries one every five minutes";
  std::vector<std::string> records;
  for (const auto& [id, volume] : ledger.volumes()) {
    for (const core::Step& publish : ledger.Steps(id, core::Level::kPublished))
      records.push_back(VolumeAt(publish.place));
  }
  // A mount that the plugin serves itself, such as FUSE, would die with it.
  for (const std::string& record : records) {
    const absl::Status unused = co_await guard_.CheckUnused(record);
    if (!unused.ok())
      co_return "the shim restarts the plugin once no volume is in use, but " + base::Why(unused);
  }
  kRestarted.Set(ledger, "");
  co_await ledger.Commit(/*sync=*/true);
  co_return ledger.IsKept() ? "" : "the shim restarts the plugin once it can write its ledger";
}

}  // namespace shim::swarm
