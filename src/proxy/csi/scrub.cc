#include "proxy/csi/scrub.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "lib/base/text.h"

namespace shim::csi {
namespace {

constexpr size_t kTokenBytes = 8;
// Anything shorter occurs inside other words by chance, so it counts only as a word of its own.
constexpr size_t kDistinctBytes = 4;
constexpr size_t kMaxHidden = 10'000;
constexpr size_t kMaxHiddenBytes = 64 << 10;

// A plugin may take a value apart and quote one piece: a key's line, or the password in a URL.
void Hide(const std::string& value, const std::string& name, Hidden& hidden) {
  if (value.empty()) return;
  if (hidden.size() >= kMaxHidden || value.size() > kMaxHiddenBytes) return HideEverything(hidden);
  hidden.emplace(value, name);
  for (const absl::string_view piece : absl::StrSplit(value, absl::ByAnyChar("\r\n ,;&?=:@\"'"))) {
    if (piece.size() >= kTokenBytes) hidden.emplace(piece, name);
  }
}

bool SoundsSecret(const std::string& key) {
  constexpr std::array kWords = {"auth", "cred", "key", "pass", "pin", "pwd", "secret", "token"};
  const std::string lower = absl::AsciiStrToLower(key);
  return std::any_of(kWords.begin(), kWords.end(),
                     [&](const char* word) { return absl::StrContains(lower, word); });
}

std::set<std::string> SpellingsOf(const std::string& value) {
  const std::string url = base::Escape(value);
  const std::string quoted = absl::StrReplaceAll(
      value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}});
  return {value,
          quoted,
          absl::StrReplaceAll(quoted, {{"<", "\\u003c"}, {">", "\\u003e"}, {"&", "\\u0026"}}),
          absl::CEscape(value),
          url,
          absl::StrReplaceAll(url, {{"%20", "+"}}),
          absl::StrReplaceAll(absl::Base64Escape(value), {{"=", ""}})};
}

bool IsWordAt(const std::string& text, size_t start, size_t end) {
  return (start == 0 || !absl::ascii_isalnum(text[start - 1])) &&
         (end == text.size() || !absl::ascii_isalnum(text[end]));
}

}  // namespace

void HideEverything(Hidden& hidden) { hidden.emplace("", "withheld: it may quote a secret"); }

void Reveal(const std::string& value, Hidden& hidden) {
  if (!value.empty()) hidden.erase(value);
}

void HideSecrets(const core::Context& secrets, Hidden& hidden) {
  for (const auto& [key, value] : secrets) Hide(value, "secrets." + key.substr(0, 64), hidden);
}

void HideMountFlag(const std::string& flag, Hidden& hidden) {
  for (const absl::string_view part : absl::StrSplit(flag, ',')) {
    Hide(std::string(part), "mount_flags", hidden);
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(part, absl::MaxSplits('=', 1));
    if (SoundsSecret(setting.first)) Hide(setting.second, "mount_flags", hidden);
  }
}

void HideTokens(const std::string& field, const core::Context& map, Hidden& hidden) {
  for (const auto& [key, value] : map) {
    if (value.size() < kTokenBytes && !SoundsSecret(key)) continue;
    Hide(value, field + "." + key.substr(0, 64), hidden);
  }
}

std::string Scrub(const std::string& error, const Hidden& hidden) {
  if (const auto all = hidden.find(""); all != hidden.end()) return "<" + all->second + ">";
  // Marking first and replacing afterwards leaves nothing of values that overlap or are cut.
  std::vector<const std::string*> covered(std::min(error.size(), kMaxErrorBytes));
  for (const auto& [value, name] : hidden) {
    if (value.size() > error.size()) continue;
    for (const std::string& spelling : SpellingsOf(value)) {
      const std::string_view reach =
          std::string_view(error).substr(0, covered.size() + spelling.size() - 1);
      for (size_t at = reach.find(spelling); at != std::string_view::npos;
           at = reach.find(spelling, at + 1)) {
        const size_t end = at + spelling.size();
        if (value.size() < kDistinctBytes && !IsWordAt(error, at, end)) continue;
        for (size_t i = at; i < std::min(end, covered.size()); ++i) covered[i] = &name;
      }
    }
  }
  std::string clean;
  for (size_t i = 0; i < covered.size(); ++i) {
    if (covered[i] == nullptr) {
      clean += error[i];
    } else if (i == 0 || covered[i - 1] == nullptr) {
      clean += "<" + *covered[i] + ">";
    }
  }
  return error.size() > covered.size() ? clean + "..." : clean;
}

}  // namespace shim::csi
