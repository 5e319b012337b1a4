#pragma once

#include "core/model/mode.h"
#include "core/model/request.h"
#include "core/ports/trace.h"
#include "lib/async/executor.h"

namespace shim::core {

Event EventFor(std::string event, const Request& request, const Reason& why);

// Writes the shim's own decisions to the trace.
class Tracer {
 public:
  Tracer(const async::Executor& executor, Trace& trace) : executor_(executor), trace_(trace) {}

  void Write(const Event& event) const { trace_.Write(event); }

  // The shim gives this answer in the plugin's place.
  Answer Answered(const Request& request, Answer answer, const Reason& why) const;
  Answer Refused(const Request& request, Code code, const Reason& why) const;
  // A change was made in the engine, or tried.
  void Repaired(const std::string& volume_id, const Reason& why, const absl::Status& status) const;
  // A release is withheld. The same words about the same volume and cause are written only once.
  void Kept(const std::string& volume_id, const Reason& why);
  // Whether a repair may go ahead. Under "report" it traces what would have been done.
  bool Permits(Mode mode, const std::string& volume_id, const Reason& why);

  void Expire();

 private:
  const async::Executor& executor_;
  Trace& trace_;
  std::map<std::pair<std::string, std::string>, std::pair<std::string, absl::Time>> last_kept_;
};

}  // namespace shim::core
