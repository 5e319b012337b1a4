#include "lib/base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <boost/locale/utf.hpp>

namespace shim::base {
namespace {

// The length of the character at `at`, or 0 if it is malformed or would steer a terminal.
size_t HarmlessLength(const std::string& text, size_t at) {
  namespace utf = boost::locale::utf;
  const char* next = &text[at];
  const utf::code_point point = utf::utf_traits<char>::decode(next, text.data() + text.size());
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool steers = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return utf::is_valid_codepoint(point) && !control && !steers ? next - &text[at] : 0;
}

}  // namespace

std::string Printable(const std::string& text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = HarmlessLength(text, at); length > 0) {
      out.append(text, at, length);
      at += length;
      continue;
    }
    const auto byte = static_cast<unsigned char>(text[at++]);
    out += byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : absl::StrFormat("\\x%02x", byte);
  }
  return out;
}

std::string Quoted(const std::string& word) {
  const auto harmless = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:@,+=").find(c) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), harmless)) return word;
  if (base::Printable(word) == word) return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
  // The shell reads these escapes back as the bytes that they stand for.
  return "$'" + base::Printable(absl::StrReplaceAll(word, {{"\\", "\\\\"}, {"'", "\\'"}})) + "'";
}

std::string Escape(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

bool IsUtf8(const std::string& text) { return boost::locale::conv::utf_to_utf<char>(text) == text; }

std::string SizeText(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.4g%s", amount, kUnits.at(unit));
}

absl::Status Within(const std::string& context, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), context + ": " + Why(status));
}

}  // namespace shim::base
