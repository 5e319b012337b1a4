#pragma once

#include <list>

#include "commands/inspect/inventory.h"
#include "commands/inspect/swarm_traces.h"
#include "commands/inspect/timeline.h"

namespace shim::inspect {

// The filters, as the operator typed them.
struct TraceQuery {
  std::vector<std::string> volumes;
  std::vector<std::string> methods;  // CSI's names in any case, or "attach", "unstage" and so on.
  std::vector<std::string> nodes;
  std::string since;  // A time, or a duration before `now`.
  std::string until;
  bool errors = false;
};

// The traces of several shims as one, in order of time.
class Traces {
 public:
  // The plugins' own traces, or else `file`. Their reports turn the operator's names into IDs.
  // `fetch` gives those of a swarm's other nodes, as they are now.
  static absl::StatusOr<Traces> Open(const std::vector<Plugin>& plugins, const std::string& file,
                                     const TraceQuery& query, absl::Time now,
                                     const FetchTraces& fetch = nullptr);

  // Nothing at the end. Asking again later gives what has been added.
  std::optional<trace::Entry> Next();

  absl::Time until() const { return until_; }

 private:
  struct Source {
    std::string host;
    reach::TraceSource next;  // Empty after an error.
    std::optional<trace::Entry> head;
    bool ended = false;

    void Advance();
  };

  absl::Status Add(const Plugin& plugin, const trace::Filter& filter, const TraceQuery& query,
                   const FetchTraces& fetch);

  std::list<Source> sources_;
  absl::Time until_;
};

// Prints as JSON lines if there is no timeline. With `follow`, it ends only when nobody reads on.
void PrintTraces(const Terminal& terminal, Traces& traces, Timeline* timeline, bool follow);

}  // namespace shim::inspect
