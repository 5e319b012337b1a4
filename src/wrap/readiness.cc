#include "wrap/readiness.h"

#include <absl/time/clock.h>

#include "admin/client.h"
#include "base/places.h"
#include "wrap/inventory.h"

namespace shim::wrap {

bool AwaitClusterSnapshot(const Host& host, const std::string& plugin_id) {
  const std::string state_dir =
      host.plugins + "/" + plugin_id + base::kPropagated + base::kStateFolder;
  // The shim's first request to Docker can take 10 s to fail, and its list of the cluster longer.
  for (const absl::Time end = absl::Now() + absl::Minutes(1); absl::Now() < end;) {
    const std::vector<admin::Client> shims =
        admin::Client::AllIn(state_dir).value_or(std::vector<admin::Client>());
    for (const admin::Client& shim : shims) {
      const api::Report report = shim.Describe().value_or(api::Report());
      if (!report.shims().empty() && report.shims(0).sees_cluster()) return true;
      for (const api::Notice& notice : report.notices()) {
        if (notice.topic() == "engine-api") return false;
      }
    }
    absl::SleepFor(absl::Milliseconds(50));
  }
  return false;
}

}  // namespace shim::wrap
