#pragma once

#include <absl/status/status.h>

#include <string>

namespace shim::base {

// Makes outside text safe for one line of a terminal: control characters, direction overrides and
// bytes that are not UTF-8 become escapes.
std::string Printable(const std::string& text);

bool IsUtf8(const std::string& text);

// One word for a shell, whatever it holds.
std::string Quoted(const std::string& word);

// For one segment of a URL's path, or one value of its query.
std::string Escape(const std::string& text);

// "1.5GiB", as Docker prints a size.
std::string SizeText(int64_t bytes);

inline std::string Why(const absl::Status& status) { return std::string(status.message()); }

// The same error, with "`context`: " in front.
absl::Status Within(const std::string& context, const absl::Status& status);

// A message may hold only UTF-8, so any other text is escaped.
inline std::string Utf8(const std::string& text) { return IsUtf8(text) ? text : Printable(text); }

}  // namespace shim::base
