#include "proxy/trace/entry.h"

#include <array>
#include <nlohmann/json.hpp>

namespace shim::trace {
namespace {

using Json = nlohmann::ordered_json;
using TextField = std::pair<const char*, std::string core::Event::*>;
using TimeField = std::pair<const char*, std::optional<absl::Duration> core::Event::*>;

constexpr std::array<TextField, 3> kAlways = {{{"event", &core::Event::event},
                                               {"method", &core::Event::method},
                                               {"volume_id", &core::Event::volume_id}}};
constexpr std::array<TextField, 6> kIfSet = {{{"name", &core::Event::name},
                                              {"node_id", &core::Event::node_id},
                                              {"path", &core::Event::path},
                                              {"error", &core::Event::error},
                                              {"reason", &core::Event::reason},
                                              {"cause", &core::Event::cause}}};
constexpr std::array<TimeField, 2> kDurations = {
    {{"duration_ms", &core::Event::duration}, {"queued_ms", &core::Event::queued}}};

std::string TextIn(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

core::Code CodeNamed(const std::string& name) {
  for (int code = 0; code <= static_cast<int>(core::Code::kUnauthenticated); ++code) {
    if (CodeName(static_cast<core::Code>(code)) == name) return static_cast<core::Code>(code);
  }
  return core::Code::kUnknown;
}

}  // namespace

std::string CodeName(core::Code code) {
  const std::string name = absl::StatusCodeToString(code);
  return name.empty() ? "UNKNOWN" : name;
}

bool Failed(const core::Event& event) {
  return event.code.value_or(core::Code::kOk) != core::Code::kOk || !event.error.empty();
}

std::string Encode(const Entry& entry) {
  const core::Event& event = entry.event;
  Json object;
  object["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", entry.time, absl::UTCTimeZone());
  if (!entry.host.empty()) object["host"] = entry.host;
  for (const auto& [key, field] : kAlways) object[key] = event.*field;
  object["origin"] = event.origin == core::Origin::kShim ? "shim" : "engine";
  if (event.code) object["code"] = CodeName(*event.code);
  for (const auto& [key, field] : kDurations) {
    if (!(event.*field)) continue;
    object[key] = static_cast<double>(absl::ToInt64Microseconds(*(event.*field))) / 1000;
  }
  for (const auto& [key, field] : kIfSet) {
    if (!(event.*field).empty()) object[key] = event.*field;
  }
  return object.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::optional<Entry> Decode(std::string_view line) {
  // Nothing in an entry is nested, and a deep nest would cost stack.
  const auto flat = [](int depth, Json::parse_event_t, Json&) { return depth <= 1; };
  const Json object = Json::parse(line, flat, false);
  Entry entry;
  if (!object.is_object() ||
      !absl::ParseTime(absl::RFC3339_full, TextIn(object, "time"), &entry.time, nullptr)) {
    return std::nullopt;
  }
  core::Event& event = entry.event;
  for (const auto& [key, field] : kAlways) event.*field = TextIn(object, key);
  for (const auto& [key, field] : kIfSet) event.*field = TextIn(object, key);
  event.origin = TextIn(object, "origin") == "shim" ? core::Origin::kShim : core::Origin::kEngine;
  if (object.contains("code")) event.code = CodeNamed(TextIn(object, "code"));
  for (const auto& [key, field] : kDurations) {
    const auto found = object.find(key);
    if (found == object.end() || !found->is_number()) continue;
    event.*field = absl::Microseconds(std::round(found->get<double>() * 1000));
  }
  return entry;
}

}  // namespace shim::trace
