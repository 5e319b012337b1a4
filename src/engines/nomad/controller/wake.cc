#include "engines/nomad/controller/wake.h"

#include "lib/base/text.h"

namespace shim::nomad {

async::Task<absl::Status> Wake(Link& link, Watcher& watcher, std::string volume_id) {
  const absl::Status calm = co_await CheckNoneStopping(link, watcher);
  if (!calm.ok()) co_return base::Within("Nomad is not woken to release its claim yet", calm);
  const VolumeName sentinel = SentinelName(link.deployment.plugin);
  const absl::Status woken = co_await link.api.RegisterSentinel(sentinel, link.deployment.plugin);
  link.tracer.Repaired(volume_id, WhyWake(), woken);
  // If this fails, the reconciler removes it later.
  if (woken.ok()) (co_await link.api.Deregister(sentinel, /*force=*/false)).IgnoreError();
  co_return base::Within("Nomad cannot be woken to release its claim", woken);
}

core::Reason WhyWake() {
  return {"wake", "waking Nomad's claim watcher, because a claim has outlived its allocation"};
}

}  // namespace shim::nomad
