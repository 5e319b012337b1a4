#include "proxy/config/document.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdint>
#include <sstream>

// Two of the library's documented options. It asserts on some malformed input that it goes on to
// refuse properly.
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_EXCEPTIONS 0
#include <absl/strings/strip.h>
#include <toml++/toml.h>

#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/config/values.h"

namespace shim::config {
namespace {

constexpr int kMaxDots = 1000;

std::string ScalarText(const toml::node& node) {
  if (const auto* integer = node.as_integer()) {
    const bool octal = integer->flags() == toml::value_flags::format_as_octal;
    return octal ? absl::StrFormat("0%o", integer->get()) : absl::StrCat(integer->get());
  }
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return text.str();
}

Entry ToEntry(std::string key, const toml::node& node, const std::string& file_name) {
  Entry entry{std::move(key), absl::StrCat(file_name, ":", node.source().begin.line)};
  if (const auto* table = node.as_table()) {
    for (const auto& [name, child] : *table) {
      entry.children.push_back(ToEntry(std::string(name.str()), child, file_name));
    }
  } else if (const auto* list = node.as_array()) {
    entry.kind = Entry::Kind::kList;
    for (const auto& child : *list) entry.children.push_back(ToEntry(entry.key, child, file_name));
  } else if (const auto* text = node.as_string()) {
    entry.kind = Entry::Kind::kString;
    entry.text = text->get();
  } else {
    entry.kind = Entry::Kind::kScalar;
    entry.text = ScalarText(node);
  }
  return entry;
}

bool IsBeyondAscii(char c) { return !absl::ascii_isascii(c); }

// The parser recurses without a bound on dotted keys. It also must not meet a letter such as "é"
// where white space may stand, as it would after a line that ends in a backslash.
absl::Status CheckLines(const std::string& text, const std::string& file_name) {
  int number = 0;
  bool continued = false;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string place = absl::StrCat(file_name, ":", ++number, ": ");
    line = absl::StripAsciiWhitespace(line);
    if (line.empty()) continue;
    if (std::ranges::count(line, '.') > kMaxDots) {
      return absl::InvalidArgumentError(
          absl::StrCat(place, "more than ", kMaxDots, " dots in one line"));
    }
    if (std::exchange(continued, line.back() == '\\') && IsBeyondAscii(line.front())) {
      return absl::InvalidArgumentError(place +
                                        "a continued line must begin with an ASCII character");
    }
  }
  return absl::OkStatus();
}

// Such letters belong in strings and comments only. This copy is valid TOML just if they are there.
std::string InAscii(absl::string_view text) {
  std::string copy;
  for (const char c : text)
    copy += IsBeyondAscii(c) ? absl::StrFormat("%%%02x", static_cast<unsigned char>(c))
                             : std::string(1, c);
  return copy;
}

}  // namespace

std::string Entry::Name() const {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", "-"}, {".", "-"}});
}

absl::Status Entry::Error(const std::string& what) const {
  return absl::InvalidArgumentError(place + ": " + what);
}

absl::Status Entry::Unknown(const std::string& name, const std::vector<std::string>& valid) const {
  return Error("unknown key \"" + name + "\": the nearest is \"" + Nearest(name, valid) + "\"");
}

absl::StatusOr<std::vector<std::string>> Entry::Strings() const {
  if (kind == Kind::kString) return std::vector{text};
  std::vector<std::string> strings;
  for (const Entry& child : children) {
    if (child.kind == Kind::kString) strings.push_back(child.text);
  }
  if (kind == Kind::kList && strings.size() == children.size()) return strings;
  return Error(key + ": expected a list of strings");
}

absl::StatusOr<Entry> ParseDocument(const std::string& bytes, const std::string& file_name,
                                    Secrecy secrecy) {
  if (!base::IsUtf8(bytes))
    return absl::InvalidArgumentError(file_name + ": not valid TOML: save it as UTF-8");
  if (absl::Status lines = CheckLines(bytes, file_name); !lines.ok()) return lines;
  toml::parse_result parsed = toml::parse(InAscii(absl::StripPrefix(bytes, "\uFEFF")));
  if (parsed) parsed = toml::parse(bytes);
  if (parsed) return ToEntry("", parsed.table(), file_name);
  const toml::source_position where = parsed.error().source().begin;
  std::string message = absl::StrCat(file_name, ":", where.line, ": not valid TOML");
  if (secrecy == Secrecy::kSecret) {
    absl::StrAppend(&message, " at column ", where.column);
  } else {
    absl::StrAppend(&message, ": ", std::string(parsed.error().description()));
  }
  if (parsed.error().description().find("key") == std::string::npos ||
      parsed.error().description().find("comment or whitespace") != std::string::npos) {
    message += " (text, durations and sizes go in straight quotes)";
  }
  return absl::InvalidArgumentError(message);
}

absl::StatusOr<std::string> ReadConfigFile(const std::string& path) {
  absl::StatusOr<std::string> bytes = os::ReadFile(path, kMaxFileBytes);
  if (!bytes.ok()) return absl::InvalidArgumentError(base::Why(bytes.status()));
  return bytes;
}

}  // namespace shim::config
