#include "commands/inspect/release.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "lib/base/text.h"

namespace shim::inspect {
namespace {

bool HasMounted(const ShimReport& source, const std::string& volume_id) {
  for (const api::Volume& volume : source.report.volumes()) {
    for (const api::Step& step : volume.steps()) {
      if (volume.volume_id() == volume_id && !step.path().empty()) return true;
    }
  }
  return false;
}

// In CSI's order: those that have to unmount, and then one that can detach.
std::vector<const ShimReport*> ShimsToAsk(const Found& found, bool node_gone) {
  std::vector<const ShimReport*> chosen;
  const ShimReport* controller = nullptr;
  for (const ShimReport& source : found.plugin->sources) {
    // The nodes that answer are not the one that is gone.
    const bool mounted =
        HasMounted(source, found.volume->volume_id()) && !(node_gone && source.shim().remote());
    if (mounted) chosen.push_back(&source);
    const bool detaches = source.shim().controller() && !source.shim().node_only();
    if (detaches && (controller == nullptr || mounted)) controller = &source;
  }
  std::erase(chosen, controller);
  if (controller != nullptr) chosen.push_back(controller);
  if (chosen.empty()) chosen.push_back(&found.plugin->sources.front());
  return chosen;
}

}  // namespace

api::Released Release(const Found& found, const std::string& node_gone, bool dry_run) {
  api::ReleaseRequest request;
  request.set_volume_id(found.volume->volume_id());
  request.set_dry_run(dry_run);
  // The shim takes a whole ID, where the operator may have typed a short one.
  const api::Node* node = found.plugin->FindNode(node_gone);
  const bool shortened =
      node != nullptr && node->name() != node_gone && node->csi_id() != node_gone;
  request.set_node_gone(shortened ? node->engine_id() : admin::Utf8(node_gone));

  api::Released all;
  all.set_volume_id(request.volume_id());
  all.set_dry_run(dry_run);
  if (request.volume_id().empty()) return all;  // Nothing holds a volume that is not created yet.
  for (const ShimReport* source : ShimsToAsk(found, !node_gone.empty())) {
    if (!source->client) {
      all.set_error("no shim answers on " + source->shim().state_dir() +
                    ", and only a running one can reach the plugin");
      break;
    }
    const absl::StatusOr<api::Released> part = source->client->Release(request);
    if (part.ok()) all.mutable_steps()->MergeFrom(part->steps());
    all.set_error(part.ok() ? part->error() : admin::Utf8(base::Why(part.status())));
    if (!all.error().empty()) break;
  }
  // A node plugin's shim knows only that it is published, and the controller's knows for whom.
  if (!all.error().empty() && !found.volume->users().empty()) {
    const api::User& user = found.volume->users(0);
    if (!absl::StrContains(all.error(), user.name())) {
      all.set_error(absl::StrCat(user.name(), " uses it on ", user.node(), "; ", all.error()));
    }
  }
  return all;
}

void PrintReleased(const Terminal& terminal, const std::string& name,
                   const api::Released& released) {
  if (released.steps().empty()) {
    if (released.error().empty())
      terminal.Line({name + " needs no release: nothing holds it here."});
    return;
  }
  terminal.Line(
      {{released.dry_run() ? "A release of " + name + " would:" : "Releasing " + name + ":",
        Tone::kStrong}});
  for (const std::string& step : released.steps()) terminal.Line({"  ", step});
  if (!released.error().empty()) return;
  // Not "it is free": the engine, or another node, may have steps of its own left.
  terminal.Line({released.dry_run()
                     ? "Nothing was changed."
                     : "Done. To be sure that it is free: " + CommandFor("wait", name)});
}

}  // namespace shim::inspect
