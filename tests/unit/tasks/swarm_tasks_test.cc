#include <gmock/gmock.h>

#include "commands/tasks/docker_tasks.h"
#include "support/fake_http.h"

namespace shim::tasks {
namespace {

// Whether Look asks Swarm for a new task, when the only one was rejected.
bool IsReplaced(const std::string& error, const std::string& container) {
  const http::Json task = {
      {"CreatedAt", "2026-01-01T00:00:00Z"},
      {"Status",
       {{"State", "rejected"}, {"Err", error}, {"ContainerStatus", {{"ContainerID", container}}}}}};
  const test::FakeHttpServer docker([&](const test::HttpCall& call) -> test::HttpReply {
    return {.body = call.path.ends_with("/tasks") ? http::Dump(http::Json::array({task})) : "{}",
            .headers = {{"Api-Version", "1.51"}}};
  });
  const SwarmTasks tasks(docker::Client(*docker::FindEndpoint("tcp" + docker.url().substr(4), {})),
                         "disks");
  const absl::StatusOr<State> state = tasks.Look("run");
  const bool updated = docker.calls().back().path.ends_with("/services/run/update");
  EXPECT_EQ(state.value_or(State()).phase, updated ? State::kStarting : State::kEnded);
  return updated;
}

constexpr char kDrained[] = "attached to volume which is being drained";

TEST(SwarmTasks, ATaskThatTheShimsOwnDrainHasEndedIsReplaced) {
  EXPECT_TRUE(IsReplaced(kDrained, ""));
}

TEST(SwarmTasks, OneThatHasRunOrIsWrongIsNot) {
  EXPECT_FALSE(IsReplaced(kDrained, "abc"));
  EXPECT_FALSE(IsReplaced("No such image: restic:typo", ""));
}

}  // namespace
}  // namespace shim::tasks
