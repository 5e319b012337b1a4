#pragma once

#include <absl/time/time.h>

#include <iosfwd>
#include <string>
#include <vector>

#include "lib/base/text.h"

namespace google::protobuf {
class Message;
}

namespace shim::inspect {

enum class Tone { kPlain, kStrong, kFaint, kGood, kWarning, kBad, kOwn };

struct Words {
  Words(std::string words, Tone how = Tone::kPlain) : text(std::move(words)), tone(how) {}
  Words(const char* words, Tone how = Tone::kPlain) : text(words), tone(how) {}

  std::string text;
  Tone tone;
};
using Row = std::vector<Words>;

// The only way to the operator's screen. It escapes all text, so no name can steer the terminal or
// forge a line.
class Terminal {
 public:
  Terminal(std::ostream& out, bool colour) : out_(out), colour_(colour) {}
  // In colour only on a terminal, and not if NO_COLOR is set or TERM is dumb.
  static Terminal OnStandardOutput();

  void Line(const Row& parts = {}) const;
  // Aligned columns, with "-" in empty cells. The first row is the heading.
  void Table(const std::vector<Row>& rows, const std::string& indent = "") const;
  void Json(const google::protobuf::Message& message) const;
  // False once nobody reads the output any more.
  bool Flush() const;

 private:
  std::ostream& out_;
  bool colour_;
};

// `text` with spaces up to `width` columns.
std::string Padded(const std::string& text, size_t width);

// "45s", "12m", "3h", "9d".
std::string Age(absl::Duration duration);

using base::Quoted;

}  // namespace shim::inspect
