#include "commands/sample/faults.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "csi.pb.h"

namespace shim::sample {
namespace {

bool ParseCode(const std::string& name, absl::StatusCode& code) {
  for (int n = 1; n <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++n) {
    code = static_cast<absl::StatusCode>(n);
    if (absl::EqualsIgnoreCase(absl::StatusCodeToString(code), name)) return true;
  }
  return false;
}

bool IsCsiMethod(const std::string& name) {
  const auto* file = csi::v1::ProbeRequest::descriptor()->file();
  return file->FindMessageTypeByName(name + "Request") != nullptr;
}

bool Apply(const std::string& word, Fault& fault) {
  const std::pair<std::string, std::string> pair = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [key, value] = pair;
  if (word == "hang") return fault.hang = true;
  if (word == "after") return fault.after = true;
  if (word == "crash") return fault.crash = true;
  if (key == "delay") return absl::ParseDuration(value, &fault.delay);
  if (key == "fail") return ParseCode(value, fault.fail);
  if (key == "times") return absl::SimpleAtoi(value, &fault.times.emplace());
  if (key != "node" && key != "volume" && key != "while") return false;
  (key == "node" ? fault.node : key == "volume" ? fault.volume : fault.while_exists) = value;
  return !value.empty();
}

}  // namespace

absl::StatusOr<std::vector<Fault>> ParseFaults(const std::string& text) {
  std::vector<Fault> faults;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\n;"))) {
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" ,\t\r"), absl::SkipEmpty());
    if (words.empty() || words.front().starts_with('#')) continue;
    Fault fault = {.text = absl::StrJoin(words, " "), .method = words.front()};
    const auto wrong = [&fault](const std::string& why) {
      return absl::InvalidArgumentError("the fault \"" + fault.text + "\" " + why);
    };
    if (fault.method != "*" && !IsCsiMethod(fault.method)) {
      return wrong("must start with a CSI method or *");
    }
    for (size_t i = 1; i < words.size(); ++i) {
      if (Apply(words[i], fault)) continue;
      return wrong("has \"" + words[i] +
                   "\": use delay=1s, fail=CODE, hang, crash, after, times=N, while=FILE, node=ID "
                   "or volume=ID");
    }
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace shim::sample
