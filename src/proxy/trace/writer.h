#pragma once

#include <memory>
#include <string>

#include "core/ports/trace.h"

namespace shim::trace {

// Where the trace is unless --trace says otherwise.
std::string DefaultPath(const std::string& state_dir);

struct Options {
  std::string path;
  int64_t file_bytes = 8 << 20;
  int files = 4;    // The current one included.
  bool log = true;  // Notices, repairs and withheld releases also go to standard error.
};

// Appends events as JSON lines. Write is safe on any thread, never blocks and never fails: lines
// that the disk does not take are counted, and the count is written once it does. It starts a
// thread, so make it after any fork. Destroying it writes what is queued.
class Writer : public core::Trace {
 public:
  explicit Writer(const Options& options);
  ~Writer() override;

  void Write(const core::Event& event) override;

  // Why lines are being lost at present, or OK.
  absl::Status Health() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shim::trace
