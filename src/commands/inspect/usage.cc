#include "commands/inspect/usage.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

namespace shim::inspect {
namespace {

// As in the example alerts.
constexpr double kFillingUp = 0.85;

std::string WhyUnknown(const Plugin& plugin, const api::Volume& volume) {
  if (volume.state() != "published" && volume.users().empty())
    return plugin.shim().sees_cluster() ? "it is not mounted" : "it is not mounted on this node";
  const std::string& name = volume.users().empty() ? volume.nodes(0) : volume.users(0).node();
  const api::Node* node = plugin.FindNode(name);
  if (node != nullptr && !node->unanswered().empty())
    return "node " + name + " has not told (" + node->unanswered() + ")";
  if (name == plugin.shim().node() || (node != nullptr && !node->shim_version().empty()))
    return "node " + name + " has not measured it";
  return "only node " + name + " knows: run csi-shim status --usage there";
}

std::string Size(double bytes) { return bytes > 0 ? base::SizeText(std::llround(bytes)) : ""; }

Words Share(double used, double total) {
  if (total <= 0) return "";
  return {absl::StrFormat("%.0f%%", std::ceil(100 * used / total)),
          used > kFillingUp * total ? Tone::kWarning : Tone::kPlain};
}

}  // namespace

void ExplainUnknownUsage(Plugin& plugin) {
  for (api::Volume& volume : *plugin.report.mutable_volumes()) {
    if (!volume.has_total_bytes() && !volume.has_usage_unknown())
      volume.set_usage_unknown(WhyUnknown(plugin, volume));
  }
}

void ClearUsage(Plugin& plugin) {
  for (api::Volume& volume : *plugin.report.mutable_volumes()) {
    volume.clear_size_bytes();
    volume.clear_used_bytes();
    volume.clear_total_bytes();
    volume.clear_used_inodes();
    volume.clear_total_inodes();
    volume.clear_usage_unknown();
    volume.clear_measured();
  }
}

void PrintUsage(const Terminal& terminal, const Plugin& plugin) {
  std::vector<Row> rows;
  for (const api::Volume& volume : plugin.report.volumes()) {
    if (!volume.has_total_bytes() && !volume.has_usage_unknown()) continue;
    const bool known = volume.has_total_bytes();
    const std::string inodes = absl::StrFormat("%.0f", volume.used_inodes());
    rows.push_back({NameOf(volume), Size(volume.size_bytes()),
                    known ? base::SizeText(std::llround(volume.used_bytes())) : "",
                    Size(volume.total_bytes()), Share(volume.used_bytes(), volume.total_bytes()),
                    volume.has_total_inodes() ? inodes : "",
                    Share(volume.used_inodes(), volume.total_inodes()),
                    known ? "" : "unknown: " + volume.usage_unknown()});
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row[0].text; });
  rows.insert(rows.begin(), {"VOLUME", "SIZE", "USED", "OF", "USE%", "INODES", "IUSE%", "NOTE"});
  terminal.Line();
  terminal.Table(rows);
}

}  // namespace shim::inspect
