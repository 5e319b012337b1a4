#include "engines/nomad/explain/advice.h"

#include "lib/base/text.h"

namespace shim::nomad {
namespace {

std::string JobCommand(const std::string& verb, const JobName& job) {
  return "nomad job " + verb + " -namespace " + base::Quoted(job.space) +
         (job.id.starts_with('-') ? " -- " : " ") + base::Quoted(job.id);
}

}  // namespace

std::string StopJob(const JobName& job) { return JobCommand("stop", job); }
std::string JobStatus(const JobName& job) { return JobCommand("status", job); }
std::string Reschedule(const JobName& job) { return JobCommand("eval -force-reschedule", job); }

std::optional<core::Notice> LeftMounted(const Membership& members, const VolumeState& state,
                                        const Mount& mount) {
  const auto node = members.nodes.find(mount.node_id);
  if (node == members.nodes.end() || node->second.status != Node::Status::kReady)
    return std::nullopt;
  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) {
      if (!claim.ended && claim.node_id == mount.node_id) return std::nullopt;
    }
  }
  const std::string& name = node->second.name;
  core::Notice notice = {"mounted", "it is still mounted on node " + name, "", name};
  if (!node->second.node_plugin) {
    notice.text += ", where the plugin has stopped";
    notice.remedy =
        "let the plugin run there again, and its shim unmounts it: nomad node "
        "eligibility -enable " +
        base::Quoted(mount.node_id) +
        "; or, if you have unmounted it or rebooted that node: nomad var purge "
        "-namespace default " +
        mount.path;
    notice.host.clear();
  } else if (!mount.error.empty()) {
    notice.text += ", where its unmount fails";
    notice.remedy = "fix what the error names; the shim there keeps trying";
  } else {
    notice.remedy =
        "none needed: the shim there unmounts it once its allocation has stopped, or after ten "
        "minutes if Nomad cannot tell";
  }
  return notice;
}

core::Notice NotHealthy(const std::string& node_name, const FailedPlugin& plugin) {
  const auto notice = [&](const std::string& text, const std::string& remedy) -> core::Notice {
    return {core::kSlowStartTopic, "on node " + node_name + ", " + text, remedy, node_name,
            /*problem=*/true};
  };
  const FailedStart& start = plugin.start;
  if (start.out_of_memory) {
    return notice("the plugin was killed for lack of memory",
                  "raise memory in the job " + plugin.job.id + ", and run that job again");
  }
  if (start.exit_code) {
    return notice("the plugin has ended with status " + std::to_string(*start.exit_code),
                  "read its log; its allocations are in: " + JobStatus(plugin.job));
  }
  return notice("Nomad has killed the plugin for not being healthy within " +
                    absl::FormatDuration(start.health_timeout),
                "raise health_timeout in the csi_plugin block of the job " + plugin.job.id +
                    ", and run that job again; if that does not help, read the plugin's log");
}

}  // namespace shim::nomad
