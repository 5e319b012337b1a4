#include "engines/nomad/api/objects.h"

#include <gtest/gtest.h>

namespace shim::nomad_api {
namespace {

using http::Json;

const Json kStarted = {{"Type", "Started"}};
const Json kProbeFailed = {{"Type", "Killing"}, {"Message", "CSI plugin failed probe: timeout"}};

Json Ended(int status, bool out_of_memory) {
  return {{"Type", "Terminated"},
          {"ExitCode", status},
          {"Details", {{"oom_killed", out_of_memory ? "true" : "false"}}}};
}

std::optional<nomad::FailedStart> FailureAfter(const Json::array_t& events) {
  Json allocation = *http::ParseJson(R"({
    "ID": "a1", "Name": "nfs.node[0]", "Namespace": "default", "JobID": "nfs", "NodeID": "n1",
    "TaskGroup": "node", "ClientStatus": "pending", "DesiredStatus": "run",
    "Job": {"TaskGroups": [{"Name": "node", "Tasks": [
      {"Name": "plugin", "CSIPluginConfig": {"ID": "nfs", "HealthTimeout": 30000000000}}]}]}})");
  allocation["TaskStates"]["plugin"]["Events"] = events;
  const auto failed = WholeAllocation(allocation).value().failed_plugins;
  return failed.empty() ? std::nullopt : std::optional(failed.at("nfs"));
}

TEST(FailedStart, IsPutDownToTheTimeoutOnlyIfNomadHasKilledIt) {
  const absl::Duration timeout = absl::Seconds(30);
  EXPECT_EQ(FailureAfter({kStarted, kProbeFailed, Ended(137, false)}), nomad::FailedStart{timeout});
  EXPECT_EQ(FailureAfter({kStarted, Ended(137, true), kProbeFailed}),
            (nomad::FailedStart{timeout, 137, true}));
  EXPECT_EQ(FailureAfter({kStarted, Ended(2, false), kProbeFailed}),
            (nomad::FailedStart{timeout, 2, false}));
}

TEST(FailedStart, EndsOnceThePluginIsHealthy) {
  const Json healthy = {{"Type", "Plugin became healthy"}};
  EXPECT_EQ(FailureAfter({kStarted, Ended(137, true), kStarted, healthy}), std::nullopt);
}

}  // namespace
}  // namespace shim::nomad_api
