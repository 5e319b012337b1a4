#include "commands/inspect/nomad_controllers.h"

#include "engines/nomad/api/session.h"

namespace shim::inspect {
namespace {

// What is to be merged into the shim's report. It is empty if Nomad does not answer.
api::Report AskNomad(const nomad_api::Session& nomad, const api::Shim& shim) {
  api::Report report;
  api::Shim& more = *report.add_shims();
  const auto plugin = nomad.Get({.path = "/v1/plugin/csi/" + http::Escape(shim.driver())});
  if (!plugin.ok() || !http::At(*plugin, {"ControllerRequired"}).is_boolean()) return report;
  // A node plugin that stands alone. While none of a plugin's controllers runs, nothing is known.
  if (!http::Flag(*plugin, {"ControllerRequired"})) more.set_attaches(false);

  std::map<std::string, api::Node> nodes;
  for (const auto& [id, controller] : http::Members(*plugin, {"Controllers"})) {
    if (!http::Flag(controller, {"Healthy"})) continue;
    nodes[id].set_controller(true);
    more.set_attaches(more.attaches() ||
                      http::Flag(controller, {"ControllerInfo", "SupportsAttachDetach"}));
  }
  for (const auto& [id, node] : http::Members(*plugin, {"Nodes"})) {
    if (http::Text(node, {"NodeInfo", "ID"}) != shim.node_id()) continue;
    nodes[id].set_self(true);
    nodes[id].set_csi_id(shim.node_id());
  }
  for (auto& [id, node] : nodes) {
    const auto about = nomad.Get({.path = "/v1/node/" + http::Escape(id)});
    const std::string name = about.ok() ? http::Text(*about, {"Name"}) : "";
    node.set_name(name.empty() ? id : name);
    node.set_engine_id(id);
    node.set_up(true);
    node.set_plugin(shim.plugin());
    if (node.controller() && !node.self()) more.add_ask_hosts(node.name());
    *report.add_nodes() = node;
  }
  return report;
}

}  // namespace

void NomadControllers::AddTo(std::vector<Plugin>& plugins) {
  if (!nomad_api::AccessFrom(environment_).endpoint.ok()) return;
  for (Plugin& plugin : plugins) {
    const api::Shim& shim = plugin.shim();
    if (shim.engine() != "nomad" || !shim.node_only() || shim.driver().empty()) continue;
    const auto [known, is_new] = known_.try_emplace(plugin.label());
    if (is_new)
      known->second = AskNomad(nomad_api::Session(nomad_api::OperatorAccess(environment_)), shim);
    plugin.report.mutable_shims(0)->MergeFrom(known->second.shims(0));
    plugin.report.mutable_nodes()->MergeFrom(known->second.nodes());
  }
}

}  // namespace shim::inspect
