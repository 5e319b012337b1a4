#pragma once

#include "commands/inspect/terminal.h"
#include "proxy/admin/messages.h"

// The parts of a report that `status` and `explain` print, each with what `doctor` finds in it.
namespace shim::inspect {

using Waits = google::protobuf::RepeatedPtrField<api::Wait>;

void PrintWaits(const Terminal& terminal, const Waits& waits, absl::Time now);

// The failures that are not the error of any wait.
std::vector<api::Failure> OtherFailures(const api::Report& report);

// A finding for each wait and each of those failures.
void ExamineWaits(const api::Report& report, absl::Time now, api::Findings& findings);

// What the commands say of mounts that are lost or fail.

void PrintSickMounts(const Terminal& terminal, const std::vector<const api::Volume*>& volumes);
void ExamineSickMounts(const api::Report& report, api::Findings& findings);

// What the commands say of a survey of the nodes. Without one, they say nothing.

void PrintNodes(const Terminal& terminal, const api::Report& report);
void ExamineAnswers(const api::Report& report, const std::string& roll_out,
                    api::Findings& findings);

}  // namespace shim::inspect
