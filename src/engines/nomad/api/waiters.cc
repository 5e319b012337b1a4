#include "engines/nomad/api/waiters.h"

#include <absl/strings/str_join.h>

#include "engines/nomad/api/objects.h"
#include "lib/base/status.h"

namespace shim::nomad_api {
namespace {

using http::Json;
using http::Text;
using State = nomad::Unstarted::State;

// Nomad has a reason for each node that lacks a plugin.
constexpr size_t kMostReasons = 8;

std::string ReasonsIn(const Json& metrics) {
  std::vector<std::string> reasons;
  for (const auto& [constraint, nodes] : http::Members(metrics, {"ConstraintFiltered"}))
    reasons.push_back(constraint);
  for (const auto& [resource, nodes] : http::Members(metrics, {"DimensionExhausted"}))
    reasons.push_back("not enough " + resource);
  if (reasons.empty()) return "no node is eligible";
  std::stable_partition(reasons.begin(), reasons.end(), [](const std::string& reason) {
    return reason.find("CSI") != std::string::npos;
  });
  reasons.resize(std::min(reasons.size(), kMostReasons));
  return absl::StrJoin(reasons, "; ");
}

}  // namespace

std::string SetupFailureOf(const Json& allocation) {
  std::string reason;
  for (const auto& [task, state] : http::Members(allocation, {"TaskStates"})) {
    for (const Json& event : http::Items(state, {"Events"})) {
      const std::string message = Text(event, {"DisplayMessage"});
      // A client that is sent a failed allocation again forgets the first error.
      if (message.find("csi_hook") != std::string::npos ||
          (reason.empty() && message.find("No CSI Mount Point") != std::string::npos)) {
        reason = message;
      }
    }
  }
  return reason;
}

absl::Status AddUnstarted(std::vector<nomad::Unstarted>& listed, const Json& allocation) {
  nomad::Unstarted unstarted = {.group = Text(allocation, {"TaskGroup"}),
                                .reason = SetupFailureOf(allocation)};
  ASSIGN_OR_RETURN(unstarted.allocation, ListedAllocation(allocation));
  unstarted.state = unstarted.allocation.ended ? State::kFailed : State::kPending;
  for (const Json& event : http::Items(allocation, {"RescheduleTracker", "Events"}))
    unstarted.replaces = Text(event, {"PrevAllocID"});
  bool set_up = false;
  for (const auto& [task, state] : http::Members(allocation, {"TaskStates"})) {
    for (const Json& event : http::Items(state, {"Events"}))
      set_up = set_up || Text(event, {"Type"}) == "Task Setup";
  }
  if (!unstarted.reason.empty() || (!set_up && unstarted.state == State::kPending))
    listed.push_back(std::move(unstarted));
  return absl::OkStatus();
}

absl::Status AddBlocked(std::vector<nomad::Unstarted>& listed, const Json& evaluation) {
  const nomad::Allocation job = {
      .id = Text(evaluation, {"ID"}),
      .job = {Text(evaluation, {"Namespace"}), Text(evaluation, {"JobID"})},
      .since = absl::FromUnixNanos(http::Number(evaluation, {"CreateTime"}))};
  for (const auto& [group, metrics] : http::Members(evaluation, {"FailedTGAllocs"}))
    listed.push_back({State::kBlocked, job, group, ReasonsIn(metrics)});
  return absl::OkStatus();
}

}  // namespace shim::nomad_api
