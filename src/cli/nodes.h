#pragma once

#include "admin/messages.h"
#include "cli/terminal.h"

// What the commands say of a survey of the nodes. Without one, they say nothing.
namespace shim::cli {

void PrintNodes(const Terminal& terminal, const api::Report& report);
void ExamineAnswers(const api::Report& report, const std::string& driver, api::Findings& findings);

}  // namespace shim::cli
