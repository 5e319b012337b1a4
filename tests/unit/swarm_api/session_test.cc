#include "engines/swarm/api/session.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "engines/swarm/api/specs.h"
#include "support/fake_swarm.h"

namespace shim::swarm_api {
namespace {

using http::Json;
using testing::ElementsAre;
using testing::HasSubstr;

class SessionTest : public testing::Test {
 protected:
  void Set(const std::string& path, const std::string& reply) {
    const std::lock_guard lock(mutex_);
    replies_[path] = reply;
  }
  void Replace(const std::string& path, const std::string& from, const std::string& to) {
    ASSERT_THAT(replies_[path], HasSubstr(from));
    Set(path, absl::StrReplaceAll(replies_[path], {{from, to}}));
  }
  absl::StatusOr<swarm::Cluster> Poll() {
    const absl::StatusOr<swarm::Self> self = session_.Identify();
    return self.ok() ? session_.Poll() : self.status();
  }
  std::string PollError() { return Poll().status().ToString(); }
  Json LastBody() { return Json::parse(server_.calls().back().body); }

  std::mutex mutex_;
  std::map<std::string, std::string> replies_ = test::SwarmReplies(2, 2);
  std::string oldest_version_ = "1.24";
  std::string newest_version_ = "1.51";
  test::FakeHttpServer server_{[this](const test::HttpCall& call) -> test::HttpReply {
    const std::lock_guard lock(mutex_);
    const std::string version = call.path.substr(2, 4);
    test::HttpReply reply = test::ServeSwarm(replies_, call);
    if (call.path.starts_with("/v1.") && (version < oldest_version_ || version > newest_version_)) {
      reply = {.status = 400, .body = R"({"message": "client version is not supported"})"};
    }
    reply.headers["Api-Version"] = newest_version_;
    return reply;
  }};
  Session session_{http::ParseEndpoint(server_.url()), "disk"};
};

TEST_F(SessionTest, ALargeSwarmTakesSixRequestsAPoll) {
  for (const auto& [path, reply] : test::SwarmReplies(1000, 100)) Set(path, reply);
  const absl::StatusOr<swarm::Cluster> first = Poll();
  ASSERT_TRUE(first.ok()) << first.status();
  EXPECT_EQ(first->volumes->size(), 1000);
  EXPECT_EQ(first->tasks->size(), 1000);
  EXPECT_EQ(first->nodes->at(99).csi_id, "csi-99");
  EXPECT_EQ(server_.calls().size(), 6);

  Replace("/nodes", "host-99", "renamed");
  const absl::StatusOr<swarm::Cluster> second = Poll();
  EXPECT_EQ(server_.calls().size(), 12);
  EXPECT_EQ(second->volumes, first->volumes) << "an unchanged list was read again";
  EXPECT_EQ(second->nodes->at(99).name, "renamed");
}

TEST_F(SessionTest, TasksAreListedOnlyIfOneMayHaveOrWantAVolume) {
  Set("/volumes", R"({"Volumes": []})");
  EXPECT_EQ(Poll()->tasks->size(), 2);
  Replace("/services", R"("Type":"cluster")", R"("Type":"bind")");
  Set("/tasks", "it must not be asked for");
  EXPECT_EQ(Poll()->tasks->size(), 0);
}

TEST_F(SessionTest, APauseOfANodeLeavesWhatTheOperatorHasSet) {
  const auto after = [&](const std::string& spec, bool paused) {
    Set("/nodes/n", R"({"Spec": )" + spec + "}");
    EXPECT_EQ(session_.PauseNode({.id = "n", .version = 7}, paused), absl::OkStatus());
    EXPECT_EQ(server_.calls().back().query.at("version"), "7");
    return LastBody();
  };
  const std::string active =
      R"({"Role": "worker", "Availability": "active", "Labels": {"a": "b"}})";
  const std::string paused = R"({"Role": "worker", "Availability": "pause",
                                 "Labels": {"a": "b", "csi-shim.paused.1": ""}})";
  EXPECT_EQ(after(active, true), Json::parse(paused));
  EXPECT_EQ(after(paused, false), Json::parse(active));
  EXPECT_EQ(after(absl::StrReplaceAll(paused, {{"\"pause\"", "\"drain\""}}), false),
            Json::parse(absl::StrReplaceAll(active, {{"active", "drain"}})));
}

TEST_F(SessionTest, EventsAreAskedForWithoutAGap) {
  ASSERT_EQ(PollError(), "OK");
  EXPECT_EQ(session_.HasEvents(), absl::StatusOr<bool>(false));
  const std::string until = server_.calls().back().query.at("until");
  Set("/events", R"({"Type": "service", "Action": "remove"})");
  ASSERT_EQ(PollError(), "OK");
  EXPECT_EQ(session_.HasEvents(), absl::StatusOr<bool>(true));
  EXPECT_EQ(server_.calls().back().query.at("since"), until);
}

TEST_F(SessionTest, SpeaksToTheOldestAndNewestEngines) {
  for (const auto& [oldest, newest] : {std::pair("1.12", "1.42"), {"1.44", "1.52"}}) {
    {
      const std::lock_guard lock(mutex_);
      oldest_version_ = oldest;
      newest_version_ = newest;
    }
    EXPECT_EQ(PollError(), "OK") << newest;
  }
}

TEST_F(SessionTest, TellsItsOwnVolumesFromOthers) {
  Set("/volumes", R"({"Volumes": [{"Name": "local", "Driver": "local"},
    {"Name": "a", "Driver": "disk", "ClusterVolume": {"ID": "1"}},
    {"Name": "b", "Driver": "disk:2", "ClusterVolume": {"ID": "2"}},
    {"Name": "c", "Driver": "host:5000/disk", "ClusterVolume": {"ID": "3"}}]})");
  const auto ours = [](bool is) { return testing::Field(&swarm::Volume::ours, is); };
  EXPECT_THAT(*Poll()->volumes, ElementsAre(ours(true), ours(false), ours(false)));
  EXPECT_EQ(Tagged("host:5000/disk"), "host:5000/disk:latest");
}

TEST_F(SessionTest, AReplyThatIsNotWholeFailsThePollEveryTime) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"/volumes", R"({"Volumes": [], "Warnings": ["no leader"]})", "no leader"},
      {"/volumes", "{}", "DATA_LOSS"},
      {"/volumes",
       R"({"Volumes": [{"Name": "a", "ClusterVolume": {"ID": "1", "PublishStatus": 7}}]})",
       "list of nodes"},
      {"/tasks", R"([{"ID": "t")", "DATA_LOSS"},
      {"/tasks", "[{}]", "a task without an ID"},
      {"/nodes", "", "DATA_LOSS"},
      {"/info", R"({"Swarm": {"LocalNodeState": "locked"}})", "locked"}};
  for (const auto& [path, reply, error] : cases) {
    Session fresh(http::ParseEndpoint(server_.url()), "disk");
    const std::string good = replies_[path];
    Set(path, reply);
    for (int i = 0; i < 2; ++i) {
      const absl::Status status = fresh.Identify().status();
      EXPECT_THAT((status.ok() ? fresh.Poll().status() : status).ToString(), HasSubstr(error))
          << reply;
    }
    Set(path, good);
  }
}

TEST_F(SessionTest, WordsThatItDoesNotKnowKeepTheVolume) {
  Replace("/tasks", R"({"State":"running"})", R"({"State":"dozing"})");
  Replace("/volumes", "published", "half-published");
  const absl::StatusOr<swarm::Cluster> cluster = Poll();
  EXPECT_EQ(cluster->tasks->front().progress, swarm::Progress::kRunning);
  EXPECT_EQ(cluster->volumes->front().publications.front().phase, swarm::Phase::kInUse);
}

TEST_F(SessionTest, FindsContainersByTheFolderThatTheyMount) {
  Set("/containers/json", R"([
    {"Id": "1", "Names": ["/db.1"], "State": "paused", "Mounts": [{"Source": "/p/propagated-mount/abc"}]},
    {"Id": "2", "Names": ["/new"], "State": "created", "Mounts": [{"Source": "/p/propagated-mount/abc"}]},
    {"Id": "3", "Names": ["/old"], "State": "exited", "Mounts": [{"Source": "/p/propagated-mount/abc"}]},
    {"Id": "4", "Names": ["/plain"], "State": "running", "Mounts": []}])");
  const std::vector<swarm::Container> containers = session_.Containers("").value();
  ASSERT_EQ(containers.size(), 2);
  EXPECT_EQ(containers[0].name, "db.1");
  EXPECT_TRUE(containers[0].Uses("abc"));
  EXPECT_FALSE(containers[0].Uses("ab"));
  EXPECT_TRUE(containers[0].started);
  EXPECT_EQ(containers[1].id, "2");
  EXPECT_FALSE(containers[1].started);
}

TEST_F(SessionTest, SaysThatAContainerDoesNotRunOnlyIfDockerDoes) {
  Set("/containers/1/json", R"({"State": {"Running": true}})");
  Set("/containers/2/json", R"({"State": {"Running": false, "Error": "no such file"}})");
  Set("/containers/3/json", "{}");
  EXPECT_TRUE(session_.Runs("1").value());
  EXPECT_FALSE(session_.Runs("2").value());
  EXPECT_FALSE(session_.Runs("3").ok());
  EXPECT_FALSE(session_.Runs("removed").value());
}

// From 29.7, Docker gives the error of the pull.
TEST_F(SessionTest, AnInspectThatMatchedANameIsNoAnswer) {
  Set("/volumes/abc", R"({"Name": "abc", "Driver": "local"})");
  EXPECT_EQ(session_.InspectVolume("abc").status().code(), absl::StatusCode::kDataLoss);
  EXPECT_EQ(session_.InspectVolume("other").status().code(), absl::StatusCode::kNotFound);
}

// The end of a job's task makes no event, so the shim must not rest while one runs.
TEST(Services, AGlobalJobIsAJobToo) {
  const auto is_job = [](const std::string& mode) {
    const Json service = {{"ID", "s"}, {"Spec", {{"Mode", {{mode, Json::object()}}}}}};
    return ReadService(service, "disk:latest").value().value_or(swarm::Service()).job;
  };
  EXPECT_TRUE(is_job("GlobalJob"));
  EXPECT_TRUE(is_job("ReplicatedJob"));
  EXPECT_FALSE(is_job("Global"));
}

TEST_F(SessionTest, KnowsOnlyItsOwnPluginsHolders) {
  const swarm::Holder holder = {"volume-0", "node-1", true};
  ASSERT_TRUE(session_.Store(swarm::NewHolder{holder, "data-0"}).ok());
  const Json service = {{"ID", "s"}, {"Spec", LastBody()}};
  EXPECT_EQ(ReadService(service, "disk:latest").value()->holder, holder);
  EXPECT_EQ(ReadService(service, "other:latest").value()->holder, std::nullopt);
}

// Format 1, as shims have stored it in swarms.
constexpr char kSavedRecord[] = R"({"Name": "db", "Driver": "disk:latest", "Labels": {"team": "x"},
  "Options": {"tier": "fast"}, "ClusterVolume": {"ID": "old", "Spec": {"Group": "g", "Availability": "drain",
  "Secrets": [{"Key": "token", "Secret": "s1"}], "AccessMode": {"MountVolume": {"MountFlags": ["noatime"]}}},
  "Info": {"VolumeID": "vol-7", "CapacityBytes": 9, "VolumeContext": {"pool": "a"},
  "AccessibleTopology": [{"Segments": {"zone": "z"}}]}}})";

Json SavedConfig(const std::string& format) {
  const Json labels = {{"csi-shim.role", "saved-record"},
                       {"csi-shim.driver", "disk:latest"},
                       {"csi-shim.format", format},
                       {"csi-shim.volume", "db"}};
  return {{"ID", "c"}, {"Spec", {{"Labels", labels}, {"Data", absl::Base64Escape(kSavedRecord)}}}};
}

TEST_F(SessionTest, RestoresASavedRecordWhole) {
  const swarm::Saved saved = *ReadSaved(SavedConfig("1"), "disk:latest").value();
  ASSERT_TRUE(saved.readable);
  EXPECT_EQ(saved.availability, swarm::Availability::kDrain);
  EXPECT_EQ(saved.answer.id, "vol-7");
  EXPECT_EQ(saved.answer.capacity, 9);
  EXPECT_EQ(saved.answer.context, (core::Context{{"pool", "a"}}));
  EXPECT_THAT(saved.answer.topology, ElementsAre(core::Context{{"zone", "z"}}));
  ASSERT_TRUE(session_.Restore(saved).ok());
  EXPECT_EQ(LastBody(), Json::parse(R"({"Name": "db", "Driver": "disk:latest",
    "Labels": {"team": "x", "csi-shim.replacement.1": ""},
    "DriverOpts": {"tier": "fast"}, "ClusterVolumeSpec": {"Group": "g", "Availability": "active",
    "Secrets": [{"Key": "token", "Secret": "s1"}], "AccessMode": {"MountVolume": {"MountFlags": ["noatime"]}}}})"));

  EXPECT_FALSE(ReadSaved(SavedConfig("2"), "disk:latest").value()->readable);
}

TEST_F(SessionTest, SavesNoRecordWhoseSecretIsGone) {
  Set("/volumes/old", kSavedRecord);
  EXPECT_THAT(session_.Save("old").ToString(), HasSubstr("without its secret"));
  EXPECT_EQ(server_.calls().back().method, "GET");
  Set("/secrets/s1", "{}");
  ASSERT_TRUE(session_.Save("old").ok());
  EXPECT_EQ(LastBody()["Labels"], SavedConfig("1")["Spec"]["Labels"]);
}

}  // namespace
}  // namespace shim::swarm_api
