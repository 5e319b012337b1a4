#include "commands/wrap/readiness.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "core/model/mounts.h"
#include "core/model/places.h"
#include "core/model/report.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/rpc/client.h"
#include "proxy/admin/client.h"
#include "proxy/admin/messages.h"

namespace shim::wrap {
namespace {

constexpr absl::Duration kTaskMovedWithin = absl::Seconds(5);

// A mount point that starts with `prefix`, or nothing.
absl::StatusOr<std::string> MountUnder(const Host& host, const std::string& prefix) {
  ASSIGN_OR_RETURN(const core::MountTable mounts, os::ReadMounts(host.process));
  for (const core::Mount& mount : mounts) {
    // The shim's own folder for a publish stays while the unstage fails, which a swap may mend.
    const bool own = mount.path.starts_with(prefix + ".") && os::Parent(mount.path) + "/" == prefix;
    if (mount.path.starts_with(prefix) && !own) return mount.path;
  }
  return "";
}

// Empty if no shim answers.
api::Report AskShim(const Host& host, const std::string& plugin_id) {
  const auto shims =
      admin::Client::AllIn(host.plugins + "/" + plugin_id + core::kPropagated + core::kStateFolder);
  if (!shims.ok() || shims->empty()) return {};
  return shims->front().Describe().value_or(api::Report());
}

bool HasNotice(const api::Report& report, const std::string& topic) {
  return std::ranges::find(report.notices(), topic, &api::Notice::topic) != report.notices().end();
}

std::string PublishedFolder(const Host& host, const http::Json& plugin) {
  return host.plugins_inside + "/" + http::Text(plugin, {"Id"}) + core::kPropagated + "/";
}

absl::Status InUse(const Host& host, const http::Json& plugin, const std::string& use,
                   const std::string& after_drain = "") {
  return absl::FailedPreconditionError(absl::StrCat(
      "will not swap ", http::Text(plugin, {"Name"}), " while ", use,
      host.in_swarm
          ? ": first run, on a manager, docker node update --availability drain " + host.name +
                after_drain
          : ": first stop the containers that have its volumes, and run csi-shim wait --node " +
                base::Quoted(host.name)));
}

}  // namespace

absl::Status CheckNoContainer(const docker::Client& docker, const Host& host,
                              const http::Json& plugin) {
  const std::string published = PublishedFolder(host, plugin);
  std::string user;
  const auto look = [&](const http::Json& container) {
    for (const http::Json& mount : http::Items(container, {"Mounts"})) {
      const std::vector<std::string> names = http::Texts(container, {"Names"});
      if (http::Text(mount, {"Source"}).starts_with(published) ||
          FullName(http::Text(mount, {"Driver"})) == http::Text(plugin, {"Name"}))
        user = names.empty() ? http::Text(container, {"Id"}) : names[0].substr(1);
    }
  };
  RETURN_IF_ERROR(docker.List("/containers/json", "", look).status());
  if (user.empty()) return absl::OkStatus();
  return InUse(host, plugin, "container " + user + " uses one of its volumes");
}

absl::Status CheckUnused(const docker::Client& docker, const Host& host, const http::Json& plugin) {
  // Disabling a plugin takes its mounts off the host, but not from containers.
  RETURN_IF_ERROR(CheckNoContainer(docker, host, plugin));
  const std::string published = PublishedFolder(host, plugin);
  ASSIGN_OR_RETURN(const std::string mount, MountUnder(host, published));
  if (mount.empty()) return absl::OkStatus();
  return InUse(host, plugin, "volume " + mount.substr(published.size()) + " is published here",
               "; if a plugin without the shim keeps it mounted even then, use wrap --all-nodes");
}

absl::Status AwaitUnmount(const Host& host, const std::string& plugin_id) {
  for (int tries = 0;; ++tries) {
    ASSIGN_OR_RETURN(const std::string left,
                     MountUnder(host, host.plugins_inside + "/" + plugin_id + "/"));
    if (left.empty()) return absl::OkStatus();
    if (tries == 600) return absl::FailedPreconditionError(left + " is still mounted");
    absl::SleepFor(absl::Milliseconds(50));
  }
}

absl::StatusOr<std::string> CallPlugin(const Host& host, const http::Json& plugin,
                                       rpc::Request request) {
  const rpc::Client client(host.sockets + http::Text(plugin, {"Id"}) + "/" +
                           http::Text(plugin, {"Config", "Interface", "Socket"}));
  const rpc::Response response = client.Call(std::move(request));
  RETURN_IF_ERROR(rpc::ToStatus(response.status));
  return response.body.value_or("");
}

absl::Status AskPlugin(const Host& host, const http::Json& plugin) {
  return CallPlugin(host, plugin,
                    {.method = "/csi.v1.Identity/GetPluginInfo", .timeout = absl::Seconds(5)})
      .status();
}

absl::Status AwaitPlugin(const Host& host, const http::Json& plugin) {
  for (const absl::Time end = absl::Now() + absl::Minutes(1);;) {
    const absl::Status answer = AskPlugin(host, plugin);
    if (answer.ok() || absl::Now() > end)
      return base::Within(http::Text(plugin, {"Name"}) + " does not answer", answer);
    absl::SleepFor(absl::Milliseconds(100));
  }
}

std::string ReportedName(const docker::Client& docker, const http::Json& plugin) {
  const absl::StatusOr<Host> host = FindHost(docker);
  const api::Report report = host.ok() ? AskShim(*host, http::Text(plugin, {"Id"})) : api::Report();
  return report.shims().empty() ? "" : report.shims(0).plugin_name();
}

bool AwaitClusterView(const Host& host, const std::string& plugin_id) {
  // The shim's first request to Docker can take 10 s to fail, and its list of the cluster longer.
  for (const absl::Time end = absl::Now() + absl::Minutes(1); absl::Now() < end;) {
    const api::Report report = AskShim(host, plugin_id);
    if (!report.shims().empty() && report.shims(0).sees_cluster()) return true;
    if (HasNotice(report, "engine-api")) return false;
    absl::SleepFor(absl::Milliseconds(50));
  }
  return false;
}

bool IsOutOfReach(const Host& host, const http::Json& plugin, const std::string& volume_name) {
  const api::Report report = AskShim(host, http::Text(plugin, {"Id"}));
  return std::ranges::any_of(report.waits(), [&](const api::Wait& wait) {
    return wait.volume() == volume_name && wait.cause() == "topology" &&
           absl::Now() - admin::TimeOf(wait.since()) > kTaskMovedWithin;
  });
}

bool SwarmNeedsShim(const docker::Client& docker, const Host& host, const http::Json& plugin) {
  if (!Leads(docker, host)) return false;
  const api::Report report = AskShim(host, http::Text(plugin, {"Id"}));
  return !report.shims().empty() && report.shims(0).controller() && !report.shims(0).attaches() &&
         !HasNotice(report, core::kOldCapabilitiesTopic);
}

}  // namespace shim::wrap
