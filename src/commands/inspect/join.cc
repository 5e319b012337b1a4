#include <algorithm>
#include <map>

#include "commands/inspect/inventory.h"
#include "proxy/admin/conversion.h"

namespace shim::inspect {
namespace {

template <typename List, typename Same>
void AddNew(List& list, const List& more, Same same) {
  for (const auto& candidate : more) {
    const auto is_it = [&](const auto& known) { return same(known, candidate); };
    if (std::none_of(list.begin(), list.end(), is_it)) *list.Add() = candidate;
  }
}

bool SameText(const api::Notice& a, const api::Notice& b) { return a.text() == b.text(); }

// A node never hears that a volume which it once mounted was deleted.
bool IsOnlyRemembered(const api::Volume& volume) {
  return volume.name().empty() && volume.steps().empty() && !volume.stuck();
}

void JoinUsage(api::Volume& volume, const api::Volume& other) {
  if (other.has_measured()) *volume.mutable_measured() = other.measured();
  if (other.has_usage_unknown()) volume.set_usage_unknown(other.usage_unknown());
  if (other.has_total_bytes()) {
    volume.clear_usage_unknown();
    volume.set_used_bytes(other.used_bytes());
    volume.set_total_bytes(other.total_bytes());
  }
  if (other.has_total_inodes()) {
    volume.set_used_inodes(other.used_inodes());
    volume.set_total_inodes(other.total_inodes());
  }
}

// What the engine says is taken from the best view alone. What the ledgers say adds up.
void JoinVolume(api::Volume& volume, const api::Volume& other, const api::Shim& best) {
  for (const api::Step& step : other.steps()) {
    const auto is_it = [&step](const api::Step& known) {
      return known.state() == step.state() && known.node() == step.node() &&
             known.path() == step.path();
    };
    const bool outdated = step.hearsay() && best.sees_cluster();
    if (!outdated && std::ranges::none_of(volume.steps(), is_it)) *volume.add_steps() = step;
  }
  AddNew(*volume.mutable_outlook(), other.outlook(), SameText);
  volume.mutable_sick_mounts()->MergeFrom(other.sick_mounts());
  if (other.has_total_bytes() || !volume.has_total_bytes()) JoinUsage(volume, other);
  if (volume.name().empty()) volume.set_name(other.name());
  if (!best.sees_cluster() && volume.users().empty()) *volume.mutable_users() = other.users();
  if (other.stuck()) volume.set_stuck(true);
  if (admin::TimeOf(other.since()) > admin::TimeOf(volume.since())) {
    *volume.mutable_since() = other.since();
  }
  if (admin::TimeOf(other.last_error_time()) > admin::TimeOf(volume.last_error_time())) {
    volume.set_last_error(other.last_error());
    *volume.mutable_last_error_time() = other.last_error_time();
  }
  admin::Summarize(volume, best.node());
}

}  // namespace

Plugin Join(std::vector<ShimReport> sources) {
  std::ranges::stable_sort(sources, std::greater(), [](const ShimReport& source) {
    const api::Shim& shim = source.shim();
    return std::tuple(shim.sees_cluster(), !shim.node_only(), admin::TimeOf(shim.seen()));
  });
  api::Report joined = sources.front().report;
  std::map<std::string, api::Volume*> volumes;
  for (api::Volume& volume : *joined.mutable_volumes()) volumes[volume.volume_id()] = &volume;
  for (auto other = sources.begin() + 1; other != sources.end(); ++other) {
    // Even without the API, a controller knows better which volumes there are.
    const bool knows_less = joined.shims(0).sees_cluster() ||
                            (other->shim().node_only() && !joined.shims(0).node_only());
    for (const api::Volume& volume : other->report.volumes()) {
      if (const auto known = volumes.find(volume.volume_id()); known != volumes.end()) {
        JoinVolume(*known->second, volume, joined.shims(0));
      } else if (!knows_less || !IsOnlyRemembered(volume)) {
        volumes[volume.volume_id()] = &(*joined.add_volumes() = volume);
      }
    }
    joined.mutable_shims()->MergeFrom(other->report.shims());
    joined.mutable_calls()->MergeFrom(other->report.calls());
    joined.mutable_orphans()->MergeFrom(other->report.orphans());
    joined.mutable_failures()->MergeFrom(other->report.failures());
    for (const api::Notice& notice : other->report.notices()) {
      // What the best view says too is about the cluster, and not about that node.
      const auto is_it = std::bind_front(SameText, notice);
      if (std::ranges::any_of(sources.front().report.notices(), is_it)) continue;
      api::Notice placed = notice;
      if (const std::string& node = other->shim().node(); node != joined.shims(0).node())
        placed.set_text("on node " + node + ": " + notice.text());
      if (std::ranges::none_of(joined.notices(), std::bind_front(SameText, placed)))
        *joined.add_notices() = placed;
    }
  }
  return {std::move(sources), std::move(joined)};
}

}  // namespace shim::inspect
