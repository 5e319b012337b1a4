#include "engines/swarm/api/answers.h"

#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::Json;
using http::Text;

constexpr size_t kLongestError = 1000;
constexpr size_t kLongestList = 60'000;  // In bytes.

Json EncodeCalls(const std::vector<core::FailingCall>& calls) {
  Json list = Json::array();
  size_t size = 0;
  for (const core::FailingCall& call : calls) {
    Json one = {{"method", core::Name(call.method)},
                {"volume_id", call.volume_id},
                {"name", call.name},
                {"node_id", call.node_id},
                {"error", call.error.substr(0, kLongestError)},
                {"lasting", call.lasting}};
    size += http::Dump(one).size();
    if (size > kLongestList) break;
    list.push_back(std::move(one));
  }
  return list;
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

std::string EncodeAnswer(const swarm::NodeAnswer& answer) {
  return http::Dump({{"format", kFormat},
                     {"failing", EncodeCalls(answer.failing)},
                     {"slow", EncodeCalls(answer.slow)}});
}

std::optional<swarm::NodeAnswer> DecodeAnswer(const std::string& line) {
  const Json json = http::ParseJson(line).value_or(Json());
  if (Text(json, {"format"}) != kFormat) return std::nullopt;
  return swarm::NodeAnswer{DecodeCalls(http::Items(json, {"failing"})),
                           DecodeCalls(http::Items(json, {"slow"}))};
}

}  // namespace shim::swarm_api
