#pragma once

#include "commands/inspect/terminal.h"
#include "proxy/admin/messages.h"

// What the commands say of a survey of the nodes. Without one, they say nothing.
namespace shim::inspect {

void PrintNodes(const Terminal& terminal, const api::Report& report);
void ExamineAnswers(const api::Report& report, const std::string& driver, api::Findings& findings);

}  // namespace shim::inspect
