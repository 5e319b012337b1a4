#include "wrap/readiness.h"

#include <absl/time/clock.h>

#include "admin/client.h"
#include "base/places.h"
#include "wrap/inventory.h"

namespace shim::wrap {

bool AwaitClusterSnapshot(const Host& host, const std::string& plugin_id) {
  const std::string state_dir =
      host.plugins + "/" + plugin_id + base::kPropagated + base::kStateFolder;
  for (int tries = 0; tries < 200; ++tries) {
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
