#pragma once

#include <list>
#include <map>

#include "commands/inspect/terminal.h"
#include "proxy/trace/entry.h"

namespace shim::inspect {

// Prints a trace for people: one line for a call and its answer, with the shim's own steps marked.
class Timeline {
 public:
  explicit Timeline(const Terminal& terminal, absl::TimeZone zone = absl::LocalTimeZone())
      : terminal_(terminal), zone_(zone) {}

  // What to call a volume. Names are also learnt from the creates in the trace.
  void Call(const std::string& volume_id, const std::string& name) { names_[volume_id] = name; }

  void Add(const trace::Entry& entry);
  // Gives the calls that are slow to be answered, as of `now`, a line of their own.
  void ShowOpenCalls(absl::Time now);

 private:
  void Print(const trace::Entry& entry);

  const Terminal& terminal_;
  const absl::TimeZone zone_;
  std::map<std::string, std::string> names_;
  std::list<trace::Entry> open_;
  std::string day_;
  size_t name_width_ = 6;
  size_t host_width_ = 0;
};

}  // namespace shim::inspect
