#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <boost/locale/encoding_utf.hpp>

namespace shim::base {
namespace {

// The length of the character at `at`, or 0 if it is malformed or would steer a terminal.
size_t HarmlessLength(const std::string& text, size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (at + length > text.size()) return 0;
  char32_t point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[at + i]);
    if ((next & 0xc0U) != 0x80) return 0;
    point = point << 6U | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kLowest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool valid =
      point >= kLowest[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
  const bool steers = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return valid && !steers ? length : 0;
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

bool IsUtf8(const std::string& text) { return boost::locale::conv::utf_to_utf<char>(text) == text; }

absl::Status Within(const std::string& context, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), context + ": " + Why(status));
}

}  // namespace shim::base
