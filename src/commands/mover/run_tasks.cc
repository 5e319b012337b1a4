#include "commands/mover/run_tasks.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace shim::mover {
namespace {

using tasks::State;

constexpr absl::Duration kLongestUnplaced = absl::Minutes(2);
// An image may have to be pulled.
constexpr absl::Duration kLongestStart = absl::Minutes(15);

}  // namespace

std::vector<std::string> LinesOf(const std::string& output) {
  return absl::StrSplit(output, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
}

RunTask::RunTask(Control& control, tasks::Spec task, std::string volume)
    : spec(std::move(task)),
      control_(control),
      volume_(std::move(volume)),
      started_(control.site.Now()) {
  const std::string prefix = absl::StrCat(kOwnPrefix, spec.role, "-", control.run().id(), "-");
  for (const std::string& name : control.run().tasks()) {
    if (name.starts_with(prefix)) spec.name = name;
  }
  noted_ = may_have_run_ = !spec.name.empty();
  if (noted_) return;
  // Older Nomad keeps a purged job's allocations, so no name is used twice.
  control.run().set_tasks_named(control.run().tasks_named() + 1);
  const std::string space = volume_.substr(std::min(volume_.rfind('@'), volume_.size()));
  spec.name = absl::StrCat(prefix, control.run().tasks_named(), space);
}

absl::StatusOr<bool> RunTask::Exists() {
  if (!noted_) return false;
  ASSIGN_OR_RETURN(state_, control_.Get([&] { return control_.platform.tasks().Look(spec.name); }));
  return state_.phase != State::kAbsent;
}

absl::Status RunTask::Start() {
  if (!std::exchange(noted_, true)) control_.run().add_tasks(spec.name);
  RETURN_IF_ERROR(control_.Save());
  started_ = control_.site.Now();
  return control_.Do([&] { return control_.platform.tasks().Start(spec); });
}

absl::StatusOr<std::string> RunTask::Look() {
  if (has_ended() && !output_.empty()) return "";
  const tasks::Tasks& engine = control_.platform.tasks();
  ASSIGN_OR_RETURN(State state, engine.Look(spec.name));
  // It may have run between two looks, on a node that has died since.
  may_have_run_ = may_have_run_ || state.phase == State::kAbsent ||
                  (state.phase >= State::kRunning && !state.rejected);
  if (state.phase == State::kAbsent) return absl::FailedPreconditionError("its task was removed");
  if (state.phase == State::kRunning || state.exit_status) {
    absl::StatusOr<std::string> output =
        engine.Output(spec.name, whole_output_ && state.exit_status);
    if (state.exit_status || absl::IsPermissionDenied(output.status()))
      RETURN_IF_ERROR(output.status());
    if (output.ok()) output_ = *std::move(output);
  }
  state_ = std::move(state);
  if (state_.phase >= State::kRunning) return "";
  const std::optional<core::Wait> wait = control_.site.WaitFor(volume_);
  std::string why = state_.words;
  if (wait) why = wait->error.empty() ? wait->text : wait->error;
  const absl::Duration limit = state_.phase == State::kUnplaced ? kLongestUnplaced : kLongestStart;
  if ((wait && wait->stuck && !wait->error.empty()) || control_.site.Now() - started_ > limit)
    return absl::FailedPreconditionError("its task does not start: " + why);
  return wait || state_.phase == State::kUnplaced ? "waiting for its task: " + why
                                                  : "starting its task";
}

absl::Status RunTask::Finish(const Progress& progress, bool whole_output) {
  whole_output_ = whole_output;
  RETURN_IF_ERROR(Start());
  return control_.Await(
      [&]() -> absl::StatusOr<std::string> {
        ASSIGN_OR_RETURN(std::string awaited, Look());
        if (!awaited.empty()) return awaited;
        ASSIGN_OR_RETURN(const std::string doing, progress(output_));
        return has_ended() ? "" : doing;
      },
      absl::InfiniteDuration());
}

absl::Status RunTask::Failure(const std::string& said) const {
  return absl::FailedPreconditionError(
      state_.exit_status && !said.empty() ? said : "its task has failed: " + state_.words);
}

absl::Status RemoveTasks(Control& control, absl::Duration patience) {
  auto& names = *control.run().mutable_tasks();
  if (names.empty()) return absl::OkStatus();
  return control.Await(
      [&]() -> absl::StatusOr<std::string> {
        absl::Status status;
        for (auto name = names.begin(); name != names.end();) {
          const absl::StatusOr<bool> gone = control.platform.tasks().Remove(*name);
          status.Update(gone.status());
          name = gone.value_or(false) ? names.erase(name) : std::next(name);
        }
        RETURN_IF_ERROR(status);
        return names.empty() ? "" : "removing the task " + names[0];
      },
      patience);
}

}  // namespace shim::mover
