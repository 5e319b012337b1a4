#include "engines/swarm/api/answers.h"

#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::Json;
using http::Text;

constexpr size_t kLongestError = 1000;
constexpr size_t kLongestList = 90'000;  // In bytes.

template <typename T>
Json EncodeList(const std::vector<T>& items, Json (*encode)(const T&)) {
  Json list = Json::array();
  size_t size = 0;
  for (const T& item : items) {
    Json one = encode(item);
    size += http::Dump(one).size();
    if (size > kLongestList) break;
    list.push_back(std::move(one));
  }
  return list;
}

Json EncodeCall(const core::FailingCall& call) {
  return {{"method", core::Name(call.method)},
          {"volume_id", call.volume_id},
          {"name", call.name},
          {"node_id", call.node_id},
          {"error", call.error.substr(0, kLongestError)},
          {"lasting", call.lasting}};
}

Json EncodeNotice(const core::Notice& notice) {
  return {{"topic", notice.topic},
          {"text", notice.text},
          {"remedy", notice.remedy},
          {"problem", notice.problem}};
}

Json EncodeStep(const core::Step& step) {
  return {{"state", core::Name(step.level)},
          {"path", step.place},
          {"since", absl::ToUnixSeconds(step.since)},
          {"uncertain", step.uncertain()}};
}

Json EncodeSickMount(const core::SickMount& sick) {
  return {{"path", sick.path}, {"cause", sick.cause}, {"text", sick.text}, {"remedy", sick.remedy}};
}

Json EncodeUsage(const core::Usage& usage) {
  const auto pair = [](const std::optional<core::Usage::Amount>& amount) {
    return amount ? Json{{"used", amount->used}, {"total", amount->total}} : Json();
  };
  return {{"bytes", pair(usage.bytes)},
          {"inodes", pair(usage.inodes)},
          {"unknown", usage.unknown},
          {"measured", absl::ToUnixSeconds(usage.measured)}};
}

core::Usage DecodeUsage(const Json& json) {
  const auto amount = [](const Json& pair) -> std::optional<core::Usage::Amount> {
    if (!pair.is_object()) return std::nullopt;
    return core::Usage::Amount{http::Number(pair, {"used"}), http::Number(pair, {"total"})};
  };
  return {amount(http::At(json, {"bytes"})), amount(http::At(json, {"inodes"})),
          Text(json, {"unknown"}), absl::FromUnixSeconds(http::Number(json, {"measured"}))};
}

Json EncodeVolume(const swarm::VolumeAnswer& volume) {
  return {{"id", volume.id},
          {"steps", EncodeList(volume.steps, EncodeStep)},
          {"sick_mounts", EncodeList(volume.sick_mounts, EncodeSickMount)},
          {"last_error", volume.last_error},
          {"last_error_time", absl::ToUnixSeconds(volume.last_error_time)},
          {"usage", volume.usage ? EncodeUsage(*volume.usage) : Json()},
          {"grown_to", volume.grown_to}};
}

swarm::VolumeAnswer DecodeVolume(const Json& json) {
  swarm::VolumeAnswer volume = {
      .id = Text(json, {"id"}),
      .last_error = Text(json, {"last_error"}),
      .last_error_time = absl::FromUnixSeconds(http::Number(json, {"last_error_time"})),
      .grown_to = http::Number(json, {"grown_to"})};
  if (const Json& usage = http::At(json, {"usage"}); usage.is_object())
    volume.usage = DecodeUsage(usage);
  for (const Json& step : http::Items(json, {"steps"})) {
    const bool staged = Text(step, {"state"}) == core::Name(core::Level::kStaged);
    volume.steps.push_back({.level = staged ? core::Level::kStaged : core::Level::kPublished,
                            .place = Text(step, {"path"}),
                            .since = absl::FromUnixSeconds(http::Number(step, {"since"})),
                            .state = http::Flag(step, {"uncertain"}) ? core::StepState::kUncertain
                                                                     : core::StepState::kHeld});
  }
  for (const Json& sick : http::Items(json, {"sick_mounts"})) {
    volume.sick_mounts.push_back({Text(sick, {"path"}), Text(sick, {"cause"}), Text(sick, {"text"}),
                                  Text(sick, {"remedy"})});
  }
  return volume;
}

std::vector<core::FailingCall> DecodeCalls(const Json::array_t& list) {
  std::vector<core::FailingCall> calls;
  for (const Json& one : list) {
    const std::optional<core::Method> method = core::MethodNamed(Text(one, {"method"}));
    if (!method) continue;
    calls.push_back({.method = *method,
                     .volume_id = Text(one, {"volume_id"}),
                     .name = Text(one, {"name"}),
                     .node_id = Text(one, {"node_id"}),
                     .error = Text(one, {"error"}),
                     .lasting = http::Flag(one, {"lasting"})});
  }
  return calls;
}

}  // namespace

std::string EncodeRequests(const swarm::Requests& requests) {
  Json json = {{"format", kFormat},
               {"topologies", requests.topologies},
               {"permits", requests.permits},
               {"sizes", Json::object()}};
  for (const auto& [id, growth] : requests.sizes) {
    json["sizes"][id] = growth.size;
    if (growth.block) json["blocks"].push_back(id);
  }
  return http::Dump(json);
}

swarm::Requests DecodeRequests(const std::string& text) {
  const Json json = http::ParseJson(text).value_or(Json());
  swarm::Requests requests;
  if (Text(json, {"format"}) != kFormat) return requests;
  for (const auto& [id, topology] : http::Members(json, {"topologies"}))
    requests.topologies[id] = Text(topology);
  for (const std::string& id : http::Texts(json, {"permits"})) requests.permits.insert(id);
  const std::vector<std::string> blocks = http::Texts(json, {"blocks"});
  for (const auto& [id, size] : http::Members(json, {"sizes"}))
    requests.sizes[id] = {http::Number(size), std::ranges::count(blocks, id) > 0};
  return requests;
}

std::string EncodeAnswer(const swarm::NodeAnswer& answer) {
  return http::Dump({{"format", kFormat},
                     {"failing", EncodeList(answer.failing, EncodeCall)},
                     {"slow", EncodeList(answer.slow, EncodeCall)},
                     {"version", answer.version},
                     {"topology", answer.topology ? Json(*answer.topology) : Json()},
                     {"volumes", EncodeList(answer.volumes, EncodeVolume)},
                     {"notices", EncodeList(answer.notices, EncodeNotice)}});
}

std::optional<swarm::NodeAnswer> DecodeAnswer(const std::string& line) {
  const Json json = http::ParseJson(line).value_or(Json());
  if (Text(json, {"format"}) != kFormat) return std::nullopt;
  swarm::NodeAnswer answer = {DecodeCalls(http::Items(json, {"failing"})),
                              DecodeCalls(http::Items(json, {"slow"})), Text(json, {"version"})};
  if (http::At(json, {"topology"}).is_object()) {
    core::Segments& segments = answer.topology.emplace();
    for (const auto& [key, value] : http::Members(json, {"topology"})) segments[key] = Text(value);
  }
  for (const Json& volume : http::Items(json, {"volumes"}))
    answer.volumes.push_back(DecodeVolume(volume));
  for (const Json& notice : http::Items(json, {"notices"})) {
    answer.notices.push_back({Text(notice, {"topic"}), Text(notice, {"text"}),
                              Text(notice, {"remedy"}), "", http::Flag(notice, {"problem"})});
  }
  return answer;
}

}  // namespace shim::swarm_api
