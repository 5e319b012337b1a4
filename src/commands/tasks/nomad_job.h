#pragma once

#include "commands/tasks/task.h"
#include "lib/http/json.h"

// The job of a task, and what Nomad says of it.
namespace shim::tasks {

inline constexpr char kTaskName[] = "task";
inline constexpr char kOutputFile[] = "/local/output";

inline std::string VariableOf(const std::string& job_id) { return "nomad/jobs/" + job_id; }

// `keys` are those of its secrets, and `nodes` is Nomad's list.
http::Json JobSpec(const std::string& id, const Spec& spec, const std::vector<std::string>& keys,
                   const std::vector<http::Json>& nodes);

// Of an allocation as a job's list has it.
std::optional<int64_t> ExitStatusIn(const http::Json& allocation);
std::string AllocationWords(const http::Json& allocation);

// Empty unless the evaluation has failed to place it.
std::string PlacementFailure(const http::Json& evaluation);

}  // namespace shim::tasks
