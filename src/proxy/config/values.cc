#include "proxy/config/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace shim::config {
namespace {

std::string Squeezed(const std::string& text) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}, {"\t", ""}});
}

// Takes the longest run of `characters` off the front of `text`.
std::string TakeRun(std::string& text, const char* characters) {
  std::string run = text.substr(0, text.find_first_not_of(characters));
  text.erase(0, run.size());
  return run;
}

size_t Edits(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t swap = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({swap, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(const std::string& text) {
  static const std::map<std::string, double> kSeconds = {
      {"ms", 0.001},   {"s", 1},       {"sec", 1},     {"secs", 1},    {"second", 1},
      {"seconds", 1},  {"m", 60},      {"min", 60},    {"mins", 60},   {"minute", 60},
      {"minutes", 60}, {"h", 3600},    {"hr", 3600},   {"hour", 3600}, {"hours", 3600},
      {"d", 86400},    {"day", 86400}, {"days", 86400}};
  std::string rest = Squeezed(text);
  if (rest == "0") return absl::ZeroDuration();
  absl::Duration total;
  do {
    double count = 0;
    const bool counted = absl::SimpleAtod(TakeRun(rest, "0123456789."), &count);
    const auto unit = kSeconds.find(TakeRun(rest, "abcdefghijklmnopqrstuvwxyz"));
    if (!counted || unit == kSeconds.end()) {
      return absl::InvalidArgumentError("expected a duration with its unit, such as 90s or 1m30s");
    }
    total += absl::Seconds(count * unit->second);
  } while (!rest.empty());
  if (total > absl::Hours(24 * 365)) return absl::InvalidArgumentError("expected at most 365d");
  return total;
}

absl::StatusOr<bool> ParseBool(const std::string& text) {
  const std::string word = Squeezed(text);
  if (word == "on" || word == "off") return word == "on";
  if (bool value = false; absl::SimpleAtob(word, &value)) return value;
  return absl::InvalidArgumentError("expected true or false");
}

absl::StatusOr<int64_t> ParseSize(const std::string& text) {
  std::string unit = Squeezed(text);
  double count = 0;
  const bool counted = absl::SimpleAtod(TakeRun(unit, "0123456789."), &count);
  const size_t power = unit.empty() ? std::string::npos : std::string("kmgtp").find(unit.front());
  if (power != std::string::npos) {
    count = std::ldexp(count, 10 * (static_cast<int>(power) + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if (!counted || (!unit.empty() && unit != "b") || count >= std::ldexp(1, 63))
    return absl::InvalidArgumentError("expected a size, such as 512KiB or 1.5G");
  return static_cast<int64_t>(count);
}

std::string Nearest(const std::string& word, const std::vector<std::string>& choices) {
  const std::string start = word.substr(0, 100);
  // A choice that holds the whole word, as "repair-holders" does "holders", beats a short stranger.
  const auto cost = [&](const std::string& choice) {
    const size_t edits = Edits(start, choice);
    return choice.find(start) == std::string::npos ? edits * 100
                                                   : std::min(edits * 100, 200 + edits);
  };
  return *std::ranges::min_element(choices, {}, cost);
}

}  // namespace shim::config
