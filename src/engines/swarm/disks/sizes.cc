#include "engines/swarm/disks/sizes.h"

#include "core/ports/plugin.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// A record is also missing while it is being replaced, and a list may leave it out.
constexpr absl::Duration kRecordGoneFor = absl::Minutes(5);
constexpr absl::Duration kUnansweredFor = absl::Seconds(10);

// The plugin will never grow it to that size.
bool IsRefusal(core::Code code) {
  using enum absl::StatusCode;
  return code == kInvalidArgument || code == kOutOfRange || code == kUnimplemented ||
         code == kNotFound || code == core::kGivenUp;
}

core::Repair StoreIfChanged(Api& api, Disk before, Disk after) {
  if (before == after) co_return core::Outcome::kUnchanged;
  co_return co_await core::Change(api.Store(after));
}

core::Repair GrowDisk(OwnCalls calls, Api& api, Disk disk, Volume volume) {
  const absl::StatusOr<core::PluginFacts> facts = co_await calls.services.plugin.Facts();
  if (!facts.ok()) co_return facts.status();
  // Some plugins do all of it on the node.
  core::Answer answer = {.volume = {.capacity = disk.asked}, .node_expansion_required = true};
  if (facts->controller_expands) {
    const core::Request request = {.method = core::Method::kControllerExpand,
                                   .volume_id = disk.csi_id,
                                   .capacity = disk.asked,
                                   .block = volume.block};
    const core::SendOptions options = {
        {"resize", "the operator ran resize"}, [&] {
          return !facts->expands_offline_only ||
                 calls.services.ledger.Steps(disk.csi_id, core::Level::kAttached).empty();
        }};
    answer = co_await calls.Send(request, volume.secrets, options);
  }
  Disk after = disk;
  after.error = answer.ok() ? "" : core::Describe(answer);
  if (answer.from_shim && answer.code == core::Code::kCancelled)
    after.error = "the plugin grows only volumes that are detached, so this waits until it is";
  after.disk_due = !answer.ok() && !IsRefusal(answer.code);
  if (answer.ok()) {
    after.size = answer.volume.capacity > 0 ? answer.volume.capacity : disk.asked;
    after.asked = std::min(after.asked, after.size);  // Some plugins round down.
    if (after.size <= std::max(disk.size, volume.capacity) && after.size < disk.asked) {
      after.error = "the plugin has left it at " + base::SizeText(after.size);
    } else if (answer.node_expansion_required) {
      after.file_system_due = true;
    }
  }
  co_return co_await StoreIfChanged(api, disk, after);
}

// OK once that node has grown it, UNAVAILABLE while there is nothing to tell, ABORTED with the
// plugin's error, and UNKNOWN with the reason for its silence.
absl::Status ProgressOn(ReconcilePass& pass, const Queries& queries, const Node& node,
                        const Disk& disk) {
  const absl::StatusOr<const NodeAnswer*> answer = queries.AnswerOf(node);
  if (!answer.ok()) {
    return pass.Lasted("unanswered " + node.id, kUnansweredFor)
               ? absl::UnknownError(answer.status().message())
               : absl::UnavailableError("");
  }
  for (const VolumeAnswer& told : (*answer)->volumes) {
    if (told.id == disk.csi_id && told.grown_to >= disk.size) return absl::OkStatus();
  }
  for (const core::FailingCall& call : (*answer)->failing) {
    if (call.method == core::Method::kNodeExpand && call.volume_id == disk.csi_id)
      return absl::AbortedError("on " + node.name + ", " + call.error);
  }
  return absl::UnavailableError("");
}

void GrowFileSystem(ReconcilePass& pass, const Queries& queries, const Disk& disk,
                    const Volume& volume) {
  Disk after = disk;
  after.error.clear();
  int grown = 0;
  int waiting = 0;
  for (const Publication& mark : volume.publications) {
    if (!pass.view.IsUp(mark.node_id) || mark.phase != Phase::kInUse || mark.declined ||
        pass.view.ReachOf(volume, mark.node_id) == Reach::kNo) {
      continue;
    }
    const Node* node = pass.view.FindNode(mark.node_id);
    pass.requests[node->id].sizes[disk.csi_id] = {disk.size, volume.block};
    const absl::Status progress = ProgressOn(pass, queries, *node, disk);
    ++(progress.ok() ? grown : waiting);
    if (absl::IsUnavailable(progress)) pass.Expect();
    if (absl::IsUnknown(progress) || absl::IsAborted(progress)) after.error = base::Why(progress);
    if (absl::IsAborted(progress) && !volume.secrets.empty()) {
      after.error +=
          "; a node whose shim has restarted has the secrets only from its secrets file, or from "
          "the next mount";
    }
  }
  after.file_system_due = grown == 0 || waiting > 0;
  // The error of a larger size that was refused stays for the command to read.
  if (after == disk || (after.file_system_due && disk.asked > disk.size)) return;
  const std::string what = after.file_system_due ? "waits to grow" : "has grown";
  pass.Repair("size " + disk.config_id + " " + what, core::Mode::kOn, disk.csi_id,
              {"resize", "noting that the file system of " + volume.name + " " + what},
              StoreIfChanged(pass.api, disk, after));
}

void Explain(ReconcilePass& pass, const Disk& disk) {
  std::string text = disk.disk_due ? "its disk is to grow to " : "its file system is to grow to ";
  text += base::SizeText(disk.disk_due ? disk.asked : disk.size);
  if (!disk.disk_due) text += " as soon as it is mounted";
  if (!disk.error.empty()) text += ": " + disk.error;
  pass.Keep(disk.csi_id, {"resize", text}, /*stuck=*/false);
}

}  // namespace

void ReconcileSizes(ReconcilePass& pass, const OwnCalls& calls, const Queries& queries) {
  for (const Disk& disk : *pass.view.cluster.disks) {
    const std::vector<const Volume*> records = pass.view.RecordsOf(disk.csi_id);
    if (records.empty()) {
      if (disk.kept || !pass.Lasted("no record " + disk.config_id, kRecordGoneFor)) continue;
      pass.Repair("forget " + disk.config_id, core::Mode::kOn, disk.csi_id,
                  {"resize", "forgetting the size of a volume that is gone"},
                  Remove(pass.api, Kind::kConfig, disk.config_id));
      continue;
    }
    const Volume& volume = *records.front();
    if (disk.disk_due || disk.file_system_due) Explain(pass, disk);
    if (!pass.view.leads()) continue;
    if (disk.disk_due) {
      pass.Repair("grow " + disk.config_id + " " + std::to_string(disk.asked), core::Mode::kOn,
                  disk.csi_id, {"resize", "noting the plugin's answer for " + volume.name},
                  GrowDisk(calls, pass.api, disk, volume));
    } else if (disk.file_system_due) {
      GrowFileSystem(pass, queries, disk, volume);
    }
  }
}

}  // namespace shim::swarm
