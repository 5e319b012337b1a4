#pragma once

#include "core/model/advice.h"
#include "proxy/admin/messages.h"

// The part of `doctor` that needs the shim's own view of sockets, mounts and folders. It blocks.
namespace shim::admin {

void ExaminePlugin(const std::string& socket, const core::Advice& advice, api::Findings& findings);
void ExamineStateDir(const std::string& state_dir, api::Findings& findings);

// `folder` is where the plugin publishes, and `mountinfo` is its mount table.
void ExaminePropagation(const std::string& mountinfo, const std::string& folder,
                        const core::Advice& advice, api::Findings& findings);

}  // namespace shim::admin
