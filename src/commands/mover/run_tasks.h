#pragma once

#include "commands/mover/control.h"

namespace shim::mover {

// One task of a run. It is noted in the run before it is started, so any runner can find it again.
class RunTask {
 public:
  // `volume` is the engine's name for the one that it mounts, if any.
  RunTask(Control& control, tasks::Spec spec, std::string volume = "");

  // Whether an earlier runner has started it. This is true once at the most.
  absl::StatusOr<bool> Exists();
  absl::Status Start();

  // Looks at it, and gives what is awaited until it runs. FAILED_PRECONDITION if it never will.
  absl::StatusOr<std::string> Look();
  // Until it has ended. `progress` gets its output, and may end the wait with an error.
  using Progress = std::function<absl::StatusOr<std::string>(const std::string& output)>;
  absl::Status Finish(const Progress& progress, bool whole_output = false);

  const tasks::State& state() const { return state_; }
  bool has_ended() const { return state_.phase == tasks::State::kEnded; }
  bool has_succeeded() const { return state_.exit_status == 0; }
  // False if the task is known never to have run.
  bool may_have_run() const { return may_have_run_; }
  // As of the last look.
  const std::string& output() const { return output_; }
  // With its own last words, or else with the engine's.
  absl::Status Failure(const std::string& said) const;

  tasks::Spec spec;

 private:
  Control& control_;
  const std::string volume_;
  bool noted_ = false;
  bool may_have_run_ = false;
  bool whole_output_ = false;
  absl::Time started_;
  tasks::State state_;
  std::string output_;
};

// Those that are left stay in the run.
absl::Status RemoveTasks(Control& control, absl::Duration patience);

// Without the empty ones, and without a terminal's line ends.
std::vector<std::string> LinesOf(const std::string& output);

}  // namespace shim::mover
