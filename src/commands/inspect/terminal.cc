#include "commands/inspect/terminal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "lib/base/text.h"
#include "lib/os/system.h"

namespace shim::inspect {
namespace {

// One long value must not push the other rows' columns off the screen.
constexpr size_t kWidestColumn = 64;

size_t WidthOf(const std::string& text) {
  const std::string shown = base::Printable(text);
  return std::count_if(shown.begin(), shown.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Terminal Terminal::OnStandardOutput() {
  auto variables = os::Environment();
  return {std::cout, isatty(STDOUT_FILENO) != 0 && variables["NO_COLOR"].empty() &&
                         variables["TERM"] != "dumb"};
}

void Terminal::Line(const Row& parts) const {
  constexpr std::array kCodes = {"", "1", "2", "32", "33", "31", "1;36"};  // In Tone's order.
  std::string line;
  for (const Words& part : parts) {
    const std::string text = base::Printable(part.text);
    if (colour_ && part.tone != Tone::kPlain) {
      absl::StrAppend(&line, "\x1b[", kCodes.at(static_cast<size_t>(part.tone)), "m", text,
                      "\x1b[0m");
    } else {
      line += text;
    }
  }
  absl::StripTrailingAsciiWhitespace(&line);
  out_ << line << '\n';
}

void Terminal::Table(const std::vector<Row>& rows, const std::string& indent) const {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(WidthOf(row[i].text), widths[i], kWidestColumn);
    }
  }
  for (const Row& row : rows) {
    Row line = {indent};
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string text = row[i].text.empty() ? "-" : row[i].text;
      line.emplace_back(i + 1 < row.size() ? Padded(text, widths[i]) + "  " : text,
                        &row == rows.data() ? Tone::kStrong : row[i].tone);
    }
    Line(line);
  }
}

void Terminal::Json(const google::protobuf::Message& message) const {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  google::protobuf::util::MessageToJsonString(message, &text, options);
  out_ << text;
}

bool Terminal::Flush() const { return out_.flush().good(); }

std::string Padded(const std::string& text, size_t width) {
  return text + std::string(width - std::min(width, WidthOf(text)), ' ');
}

std::string Age(absl::Duration duration) {
  const int64_t seconds = std::max<int64_t>(0, absl::ToInt64Seconds(duration));
  if (duration < absl::Minutes(2)) return absl::StrCat(seconds, "s");
  if (duration < absl::Hours(2)) return absl::StrCat(seconds / 60, "m");
  if (duration < absl::Hours(48)) return absl::StrCat(seconds / 3600, "h");
  return absl::StrCat(seconds / 86400, "d");
}

}  // namespace shim::inspect
