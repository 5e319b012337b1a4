#include "commands/rollout/messages.h"

#include "lib/base/status.h"
#include "lib/http/json.h"

namespace shim::rollout {
namespace {

using http::Json;

constexpr int kFormat = 1;

const std::map<State, std::string> kStates = {
    {State::kMissing, "missing"},  {State::kBare, "bare"},
    {State::kWrapped, "wrapped"},  {State::kUnfinished, "unfinished"},
    {State::kAsAsked, "as-asked"}, {State::kNeeded, "needed"},
    {State::kReady, "ready"},      {State::kUnchecked, "unchecked"}};

}  // namespace

std::string Encode(const Order& order) {
  const wrap::Options& options = order.options;
  Json json = {{"format", kFormat},           {"swap", order.swap},
               {"plugin", order.plugin},      {"undo", order.undo},
               {"source", order.has_source},  {"profile", options.profile},
               {"mounts", options.mounts},    {"settings", options.settings},
               {"config", order.config_text}, {"volumes", order.volumes},
               {"bare", order.bare}};
  if (options.docker_socket) json["docker_socket"] = *options.docker_socket;
  return http::Dump(json);
}

absl::StatusOr<Order> DecodeOrder(const std::string& text) {
  ASSIGN_OR_RETURN(const Json json, http::ParseJson(text));
  if (http::Number(json, {"format"}) != kFormat)
    return absl::InvalidArgumentError("another version of csi-shim has made this job");
  Order order{.swap = http::Flag(json, {"swap"}),
              .plugin = http::Text(json, {"plugin"}),
              .undo = http::Flag(json, {"undo"}),
              .has_source = http::Flag(json, {"source"}),
              .bare = http::Flag(json, {"bare"}),
              .options = {.profile = http::Text(json, {"profile"}),
                          .mounts = http::Texts(json, {"mounts"}),
                          .settings = http::Texts(json, {"settings"})},
              .config_text = http::Text(json, {"config"})};
  if (json.contains("docker_socket"))
    order.options.docker_socket = http::Flag(json, {"docker_socket"});
  for (const auto& [id, csi_id] : http::Members(json, {"volumes"}))
    order.volumes[id] = http::Text(csi_id);
  return order;
}

std::string Encode(const Report& report) {
  return http::Dump({{"format", kFormat},
                     {"state", kStates.at(report.state)},
                     {"error", report.error},
                     {"version", report.version},
                     {"changes", report.changes},
                     {"topology", report.topology}});
}

std::optional<Report> DecodeReport(const std::string& line) {
  const Json json = http::ParseJson(line).value_or(Json());
  for (const auto& [state, name] : kStates) {
    if (http::Text(json, {"state"}) != name) continue;
    Report report = {state, http::Text(json, {"error"}), http::Text(json, {"version"}),
                     http::Text(json, {"changes"})};
    for (const auto& [key, value] : http::Members(json, {"topology"}))
      report.topology[key] = http::Text(value);
    return report;
  }
  return std::nullopt;
}

}  // namespace shim::rollout
