#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

// JSON from outside. Nothing here throws, and no error quotes the text, which may hold secrets.
namespace shim::http {

using Json = nlohmann::json;

inline constexpr size_t kMaxJsonDepth = 64;

// DATA_LOSS, with the line, if the text is not one whole value within the depth limit.
absl::StatusOr<Json> ParseJson(std::string_view text);

// Parses a list one element at a time, so that a long one is never held whole. The list is the
// document itself if `key` is empty, or else that key of it. Null is an empty list; a list that is
// missing is DATA_LOSS. Returns the rest of the document. After an error, forget what was visited.
absl::StatusOr<Json> VisitList(std::string_view text, const std::string& key,
                               const std::function<void(const Json&)>& visit);

// Bytes that are not UTF-8 become U+FFFD. An indent of -1 gives one line.
std::string Dump(const Json& value, int indent = -1);

// What lies under these keys, as in Text(task, {"Status", "State"}). A value that is missing, null
// or of another type reads as null, "", 0, false or an empty list.
using Keys = std::initializer_list<std::string_view>;
const Json& At(const Json& value, Keys keys);
std::string Text(const Json& value, Keys keys = {});
int64_t Number(const Json& value, Keys keys = {});
bool Flag(const Json& value, Keys keys = {});
const Json::array_t& Items(const Json& value, Keys keys = {});
const Json::object_t& Members(const Json& value, Keys keys = {});
std::vector<std::string> Texts(const Json& value, Keys keys = {});

}  // namespace shim::http
