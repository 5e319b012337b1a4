#include "commands/wrap/progress.h"

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::wrap {

void Console::Say(const std::string& line) const {
  out << base::Printable(line) << '\n' << std::flush;
}

Progress::Progress(const Console& console, std::string what, int64_t total)
    : console_(console), what_(std::move(what)), total_(total) {}

Progress::~Progress() {
  if (console_.terminal && shown_ > 0) console_.progress << "\r\x1b[K" << std::flush;
}

void Progress::Add(int64_t bytes) {
  done_ += bytes;
  if ((done_ - shown_) >> 20 < (console_.terminal ? 4 : 100)) return;
  shown_ = done_;
  console_.progress << (console_.terminal ? "\r" : "") << base::Printable(what_) << ": "
                    << (done_ >> 20) << " of " << (std::max(done_, total_) >> 20) << " MiB"
                    << (console_.terminal ? "" : "\n") << std::flush;
}

tar::Tree Progress::Counting(tar::Tree tree) {
  return [this, tree = std::move(tree)](const tar::Visitor& visit) {
    return tree([&](const tar::Entry& entry, const tar::Source& content) {
      return visit(entry, [&]() -> absl::StatusOr<std::string_view> {
        ASSIGN_OR_RETURN(const std::string_view piece, content());
        Add(std::ssize(piece));
        return piece;
      });
    });
  };
}

}  // namespace shim::wrap
