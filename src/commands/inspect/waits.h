#pragma once

#include "commands/inspect/terminal.h"
#include "proxy/admin/messages.h"

// Waiting tasks and failing calls, as `status`, `explain` and `doctor` show them.
namespace shim::inspect {

using Waits = google::protobuf::RepeatedPtrField<api::Wait>;

void PrintWaits(const Terminal& terminal, const Waits& waits, absl::Time now);

// The failures that are not the error of any wait.
std::vector<api::Failure> OtherFailures(const api::Report& report);

// A finding for each wait and each of those failures.
void ExamineWaits(const api::Report& report, absl::Time now, api::Findings& findings);

}  // namespace shim::inspect
