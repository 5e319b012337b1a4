#include "commands/inspect/release_node.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <chrono>

#include "commands/inspect/release.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::inspect {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(500);

// A node that has joined again is listed twice, and the one that is down is meant.
const api::Node* NodeMeant(const Plugin& plugin, const std::string& word) {
  const api::Node* named = plugin.FindNode(word);
  for (const api::Node& node : plugin.report.nodes()) {
    if (named == nullptr || !named->up() || node.up()) continue;
    if (node.name() == word || (!node.csi_id().empty() && node.csi_id() == named->csi_id()))
      return &node;
  }
  return named;
}

bool IsOn(const api::Volume& volume, const std::string& node) {
  const auto names_it = [&](const auto& one) { return one.node() == node; };
  return std::ranges::any_of(volume.claims(), names_it) ||
         std::ranges::any_of(volume.steps(), names_it) ||
         std::ranges::any_of(volume.users(), names_it);
}

absl::StatusOr<std::vector<std::pair<Found, std::string>>> VolumesOn(
    const std::vector<Plugin>& plugins, const std::string& word) {
  std::vector<std::pair<Found, std::string>> found;
  bool known = false;
  for (const Plugin& plugin : plugins) {
    if (plugin.HasEngine() && !plugin.shim().sees_cluster()) {
      return absl::FailedPreconditionError("the shim of " + plugin.label() +
                                           " does not see the cluster from here; run this on " +
                                           plugin.HostToAsk());
    }
    const api::Node* node = NodeMeant(plugin, word);
    if (node != nullptr && node->up())
      return absl::FailedPreconditionError("it is not gone: the engine hears from it");
    known = known || node != nullptr;
    for (const api::Volume& volume : plugin.report.volumes()) {
      if (IsOn(volume, node == nullptr ? word : node->name()))
        found.emplace_back(Found{&plugin, &volume}, node == nullptr ? word : node->engine_id());
    }
  }
  if (!known && found.empty()) return absl::NotFoundError("the cluster has no such node");
  return found;
}

// Swarm's leader takes a volume from a node that is down only after the request has been answered.
bool IsBeingTaken(const Plugin& plugin, const api::Volume& volume, const std::string& word) {
  const api::Node* node = NodeMeant(plugin, word);
  const auto names_it = [&](const auto& one) { return one.node() == node->name(); };
  // A claim has only its node's name, which a node that has joined again shares.
  const auto answers_to_it = [&](const api::Node& one) {
    return one.up() && one.name() == node->name();
  };
  return plugin.shim().engine() == "swarm" && node != nullptr &&
         std::ranges::none_of(plugin.report.nodes(), answers_to_it) &&
         std::ranges::any_of(volume.claims(), names_it) &&
         std::ranges::any_of(volume.steps(), names_it);
}

struct Outcome {
  std::string node;
  std::set<std::string> volume_ids;  // They have left that node.
  std::set<std::string> services;    // They have started what they can.
};

// In words; empty once it has come about.
std::string StillMissing(const std::vector<Plugin>& plugins, const Outcome& outcome) {
  for (const Plugin& plugin : plugins) {
    if (!outcome.services.empty() && !plugin.shim().sees_cluster())
      return "the engine's API does not answer";
    for (const api::Wait& wait : plugin.report.waits()) {
      if (outcome.services.contains(wait.service()) && wait.cause() != "busy")
        return absl::StrCat(wait.task(), " waits for ", wait.volume(), ": ", wait.text());
    }
    for (const api::Volume& volume : plugin.report.volumes()) {
      if (outcome.volume_ids.contains(volume.volume_id()) &&
          IsBeingTaken(plugin, volume, outcome.node)) {
        return NameOf(volume) + " is still attached to that node; see why with: " +
               CommandFor("explain", NameOf(volume));
      }
    }
  }
  return "";
}

absl::Status Await(const TakeStock& take_stock, const Outcome& outcome, absl::Duration timeout) {
  const auto end = std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(timeout);
  std::string left;
  do {
    absl::SleepFor(kPoll);
    const absl::StatusOr<std::vector<Plugin>> plugins = take_stock();
    left = plugins.ok() ? StillMissing(*plugins, outcome) : base::Why(plugins.status());
  } while (!left.empty() && std::chrono::steady_clock::now() < end);
  if (left.empty()) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("after ", absl::FormatDuration(timeout), ", ", left));
}

absl::Status Run(const TakeStock& take_stock, const std::string& node, bool dry_run,
                 absl::Duration timeout, const std::function<void(const std::string&)>& step) {
  ASSIGN_OR_RETURN(const std::vector<Plugin> plugins, take_stock());
  ASSIGN_OR_RETURN(const auto volumes, VolumesOn(plugins, node));
  Outcome outcome = {.node = node};
  absl::Status status;
  for (const auto& [found, node_id] : volumes) {
    const std::string& name = NameOf(*found.volume);
    const api::Released one = Release(found, node_id, dry_run);
    for (const std::string& text : one.steps()) step(absl::StrCat(name, ": ", text));
    // The other volumes need not wait for this one.
    if (!one.error().empty())
      status.Update(absl::FailedPreconditionError(name + ": " + one.error()));
    for (const api::Wait& wait : found.plugin->report.waits()) {
      if (std::ranges::count(wait.volumes(), name) > 0) outcome.services.insert(wait.service());
    }
    outcome.volume_ids.insert(found.volume->volume_id());
  }
  if (!status.ok() || dry_run || volumes.empty()) return status;
  RETURN_IF_ERROR(Await(take_stock, outcome, timeout));
  for (const std::string& service : outcome.services) step(service + " runs");
  return absl::OkStatus();
}

}  // namespace

api::Released ReleaseFrom(const TakeStock& take_stock, const Found& found, const std::string& node,
                          bool dry_run, absl::Duration timeout) {
  api::Released released = Release(found, node, dry_run);
  if (released.error().empty() && !dry_run && IsBeingTaken(*found.plugin, *found.volume, node)) {
    const Outcome outcome = {.node = node, .volume_ids = {found.volume->volume_id()}};
    released.set_error(base::Utf8(base::Why(Await(take_stock, outcome, timeout))));
  }
  return released;
}

api::Released ReleaseNode(const TakeStock& take_stock, const std::string& node, bool dry_run,
                          absl::Duration timeout,
                          const std::function<void(const std::string&)>& progress) {
  api::Released released;
  released.set_dry_run(dry_run);
  const absl::Status status = Run(take_stock, node, dry_run, timeout, [&](const std::string& step) {
    released.add_steps(step);
    progress(step);
  });
  released.set_error(base::Utf8(base::Why(status)));
  return released;
}

}  // namespace shim::inspect
