#include "engines/swarm/api/answers.h"

#include <gmock/gmock.h>

namespace shim::swarm_api {
namespace {

TEST(Answers, ArriveWhole) {
  const swarm::VolumeAnswer volume = {
      .id = "vol-1",
      .steps = {{.level = core::Level::kStaged, .place = "/a", .since = absl::FromUnixSeconds(7)},
                {.level = core::Level::kPublished,
                 .place = "/b",
                 .state = core::StepState::kUncertain}},
      .sick_mounts = {{"/b", "hung", "it does not respond", "drain it"}},
      .last_error = "a \"quoted\"\nerror",
      .last_error_time = absl::FromUnixSeconds(9),
      .usage = core::Usage{.bytes = {{1, int64_t{1} << 50}}, .measured = absl::FromUnixSeconds(8)},
      .grown_to = 5};
  const swarm::NodeAnswer answer = {.version = "0.1.0",
                                    .topology = core::Segments{{"zone", "a"}},
                                    .volumes = {volume},
                                    .notices = {{"ledger", "the disk is full", "mend it"}},
                                    .dropped = {"v1"},
                                    .unmounted = {"vol-2"}};
  EXPECT_EQ(DecodeAnswer(EncodeAnswer(answer)), answer);
}

TEST(Requests, ArriveWholeOrNotAtAll) {
  const swarm::Requests requests = {
      {{"v1", {"7.1"}},
       {"v2", {"7.2", core::Context()}},
       {"v3", {"7.3", core::Context{{"device", "b"}}}}},
      {"task"},
      {"vol-2"},
      {{"vol-3", {int64_t{1} << 40}}, {"vol-4", {.size = 1, .block = true}}}};
  EXPECT_EQ(DecodeRequests(EncodeRequests(requests)), requests);
  EXPECT_EQ(DecodeRequests(R"({"format":3,"unreported":["vol-2"]})"), swarm::Requests());
}

TEST(Answers, AShimOfAnotherVersionIsNotHeard) {
  EXPECT_EQ(DecodeAnswer(R"({"failing":[],"format":"1","slow":[],"version":"0.1.0"})"),
            std::nullopt);
}

TEST(Answers, AnErrorThatIsCutInsideACharacterStillArrives) {
  std::string error = "x";
  while (error.size() < 3000) error += "é";
  const swarm::NodeAnswer answer = {.failing = {{.error = error}}, .version = "1"};
  EXPECT_THAT(
      DecodeAnswer(EncodeAnswer(answer)).value_or(swarm::NodeAnswer()).failing,
      testing::ElementsAre(testing::Field(&core::FailingCall::error, testing::StartsWith("x"))));
}

TEST(Answers, ANodeWithoutATopologyDiffersFromOneThatHasNotSaid) {
  const swarm::NodeAnswer none = {.topology = core::Segments()};
  EXPECT_EQ(DecodeAnswer(EncodeAnswer(none)), none);
  EXPECT_EQ(DecodeAnswer(EncodeAnswer({})), swarm::NodeAnswer());
}

}  // namespace
}  // namespace shim::swarm_api
