// An engine's API that hangs, drips or leaves things out is no evidence, and holds up no release.
#include <absl/strings/str_cat.h>

#include <filesystem>
#include <future>

#include "commands/wrap/readiness.h"
#include "core/model/places.h"
#include "harness/site.h"
#include "support/fake_http.h"

namespace shim::harness {
namespace {

using test::HttpCall;
using test::HttpReply;

constexpr char kOwnNode[] = R"({"ID": "m", "Status": {"State": "ready"},
  "Spec": {"Role": "manager"}, "ManagerStatus": {"Leader": true},
  "Description": {"Hostname": "m", "CSIInfo": [{"PluginName": "sample", "NodeID": "n1"}]}})";
constexpr char kOtherNode[] = R"({"ID": "w", "Status": {"State": "ready"},
  "Description": {"Hostname": "w", "CSIInfo": [{"PluginName": "sample", "NodeID": "n2"}]}})";
constexpr char kAttachedVolume[] = R"({"Name": "data", "Driver": "sample:latest",
  "ClusterVolume": {"ID": "v", "Info": {"VolumeID": "vol-1"},
    "PublishStatus": [{"NodeID": "w", "State": "published", "PublishContext": {"a": "b"}}]}})";

// A manager's API. Its one volume is attached to the other node, which may have been removed.
HttpReply DockerSays(const HttpCall& call, bool removed) {
  const std::map<std::string, std::string> bodies = {
      {"/info", R"({"ServerVersion": "28.5.2",
         "Swarm": {"NodeID": "m", "LocalNodeState": "active", "ControlAvailable": true}})"},
      {"/_ping", "OK"},
      {"/tasks", "[]"},
      {"/services", "[]"},
      {"/configs", "[]"},
      {"/containers/json", "[]"},
      {"/volumes", absl::StrCat(R"({"Volumes": [)", kAttachedVolume, "]}")},
      {"/volumes/v", kAttachedVolume},
      {"/nodes", absl::StrCat("[", kOwnNode, removed ? "" : ",", removed ? "" : kOtherNode, "]")},
      {"/nodes/w", removed ? "" : kOtherNode}};
  for (const auto& [path, body] : bodies) {
    if (call.method != "GET" || !call.path.ends_with(path) || body.empty()) continue;
    return {.body = body, .headers = {{"Swarm", "active/manager"}}};
  }
  return {.status = 404, .body = R"({"message": "node w not found"})"};
}

struct ApiFault {
  std::string name;
  std::string path;
  std::function<void(HttpReply&)> spoil;
  bool removed;        // The truth behind it.
  std::string notice;  // What the trace then says. If nothing, the test waits for many polls.
};

void PrintTo(const ApiFault& fault, std::ostream* out) { *out << fault.name; }

// A volume in use that the fake Docker does not list. This shim gives no grant for such a one, so
// it comes with an earlier leader's.
std::string GrantedVolume(const Caller& engine, const std::string& name) {
  std::string id = engine.NewVolume(name);
  const Caller granted = engine.With(Entry("publish_context", core::kGrantKey, "1.1"));
  for (const Reply& reply : {engine.Attach(id), granted.Stage(id), granted.Publish(id)})
    EXPECT_OK(reply);
  return id;
}

class BadEngine : public Site, public testing::WithParamInterface<ApiFault> {
 protected:
  ~BadEngine() override { shim.reset(); }

  HttpReply Answer(const HttpCall& call) {
    const Phase now = phase;
    HttpReply reply = DockerSays(call, now == kMended || (now == kFaulty && GetParam().removed));
    polls += call.path.ends_with("/nodes") ? 1 : 0;
    if (now == kFaulty && call.path.ends_with(GetParam().path)) GetParam().spoil(reply);
    return reply;
  }

  bool SeesPolls(int more) {
    return Eventually([this, enough = polls + more] { return polls >= enough; });
  }

  enum Phase { kWell, kFaulty, kMended };
  std::atomic<Phase> phase = kWell;
  std::atomic<int> polls = 0;
  test::FakeHttpServer docker{[this](const HttpCall& call) { return Answer(call); },
                              Path("docker.sock")};
};

TEST_P(BadEngine, ReleasesNothingUntilItIsMended) {
  StartPlugin();
  StartShim({"--engine", "swarm", "--driver", "sample", "--docker-host", docker.url(),
             "--watch-interval", "100ms"});
  ASSERT_OK(engine.Attach(engine.NewVolume("data"), "n2"));
  const std::string other = GrantedVolume(engine, "other");
  ASSERT_TRUE(SeesPolls(3));

  phase = kFaulty;
  EXPECT_OK(engine.Unpublish(other));
  EXPECT_OK(engine.Detach(other));
  EXPECT_TRUE(GetParam().notice.empty() ? SeesPolls(20) : Traces(GetParam().notice));
  EXPECT_EQ(PluginState("vol-1"), "attached");

  phase = kMended;
  EXPECT_TRUE(Eventually([&] { return PluginState("vol-1") == "created"; }));
}

class FailingEngine : public Site {
 protected:
  ~FailingEngine() override { shim.reset(); }

  std::atomic<bool> fails = false;
  test::FakeHttpServer docker{[this](const HttpCall& call) {
                                return fails ? HttpReply{.status = 500} : DockerSays(call, false);
                              },
                              Path("docker.sock")};
};

TEST_F(FailingEngine, AnAttachForOneNodeWaitsUntilOthersCanBeRuledOut) {
  StartPlugin();
  StartShim({"--engine", "swarm", "--driver", "sample", "--docker-host", docker.url(),
             "--watch-interval", "100ms"});
  engine.NewVolume("data");  // The one that Docker has on the other node.
  const std::string id = engine.NewVolume("unattached");
  fails = true;
  ASSERT_TRUE(Traces("API fails"));
  EXPECT_THAT(engine.Attach(id), HasCode(absl::StatusCode::kFailedPrecondition, "who else has it"));
  EXPECT_EQ(PluginState(id), "created");
  fails = false;
  EXPECT_TRUE(Eventually([&] { return engine.Attach(id).ok(); }));
}

class SlowEngine : public Site {
 protected:
  ~SlowEngine() override { shim.reset(); }

  // The first list of containers is late, and lacks one that has started meanwhile.
  HttpReply Answer(const HttpCall& call) {
    if (!call.path.ends_with("/containers/json")) return DockerSays(call, /*removed=*/false);
    if (++lists > 1)
      return {.body = R"([{"Id": "c", "State": "running", "Mounts": [{"Source": "/vol-3"}]}])"};
    Eventually([this] { return answers.load(); });
    return {.body = "[]"};
  }

  std::atomic<int> lists = 0;
  std::atomic<bool> answers = false;
  test::FakeHttpServer docker{[this](const HttpCall& call) { return Answer(call); },
                              Path("docker.sock")};
};

TEST_F(SlowEngine, AnUnpublishIsNotJudgedByAListFromBeforeIt) {
  StartPlugin();
  StartShim({"--engine", "swarm", "--driver", "sample", "--docker-host", docker.url()});
  engine.NewVolume("data");  // The one that Docker has on the other node.
  const std::string idle = GrantedVolume(engine, "idle");
  const std::string used = GrantedVolume(engine, "used");
  const auto unpublish = [&](const std::string& id) {
    return std::async(std::launch::async, [this, id] { return engine.Unpublish(id); });
  };
  std::future<Reply> first = unpublish(idle);
  ASSERT_TRUE(Eventually([&] { return lists == 1; }));
  std::future<Reply> second = unpublish(used);
  std::future<Reply> repeat = unpublish(used);
  ASSERT_TRUE(Traces("joined"));
  answers = true;
  EXPECT_THAT(second.get(), HasCode(absl::StatusCode::kFailedPrecondition));
  EXPECT_THAT(repeat.get(), HasCode(absl::StatusCode::kFailedPrecondition));
  EXPECT_EQ(PluginState(used), "published");
  first.wait();
}

// `wrap --replace` asks the new shim this before it tells the operator to restart dockerd.
class NewlyWrapped : public Site {
 protected:
  ~NewlyWrapped() override { shim.reset(); }

  void Start(const std::string& docker_host) {
    StartPlugin();
    StartShim({"--engine", "swarm", "--driver", "sample", "--docker-host", docker_host});
    std::filesystem::create_directories(Path("plugins/id/propagated-mount"));
    std::filesystem::create_symlink(state, Path("plugins/id/propagated-mount/.csi-shim"));
  }
  bool AwaitSnapshot() const { return wrap::AwaitClusterView({.plugins = Path("plugins")}, "id"); }
};

TEST_F(NewlyWrapped, AnApiThatHasNotAnsweredYetIsWaitedFor) {
  std::atomic<bool> answers = false;
  const test::FakeHttpServer docker(
      [&](const HttpCall& call) {
        Eventually([&] { return answers.load(); });
        return DockerSays(call, /*removed=*/false);
      },
      Path("docker.sock"));
  Start(docker.url());
  std::future<bool> seen = std::async([this] { return AwaitSnapshot(); });
  EXPECT_THAT(RunToEnd(Shim({"status", "--state-dir", state})).out,
              testing::HasSubstr("the Docker API has not answered yet"));
  answers = true;
  EXPECT_TRUE(seen.get());
}

TEST_F(NewlyWrapped, AnApiThatFailsIsNot) {
  const test::FakeHttpServer docker([](const HttpCall&) { return HttpReply{.status = 500}; },
                                    Path("docker.sock"));
  Start(docker.url());
  EXPECT_FALSE(AwaitSnapshot());
}

std::function<void(HttpReply&)> Saying(const std::string& body) {
  return [body](HttpReply& reply) { reply.body = body; };
}

INSTANTIATE_TEST_SUITE_P(
    Docker, BadEngine,
    testing::Values(
        ApiFault{"Hangs", "/nodes", [](HttpReply& reply) { reply.hang = true; }, true, "API fails"},
        ApiFault{"Drips", "/nodes", [](HttpReply& reply) { reply.drip_millis = 100; }, true,
                 "API fails"},
        ApiFault{"CutsAList", "/nodes", [](HttpReply& reply) { reply.body.pop_back(); }, true,
                 "API fails"},
        ApiFault{"SendsTooMuch", "/tasks",
                 [](HttpReply& reply) { reply.body.resize(65 << 20, ' '); }, true, "67108864"},
        ApiFault{"NestsTooDeeply", "/tasks", Saying(std::string(100'000, '[')), true, "API fails"},
        ApiFault{"ListsNoNodes", "/nodes", Saying("[]"), false, "not whole"},
        ApiFault{"LeavesOutTheNode", "/nodes", Saying(absl::StrCat("[", kOwnNode, "]")), false, ""},
        ApiFault{"LeavesOutTheVolume", "/volumes", Saying(R"({"Volumes": []})"), false, ""}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace shim::harness
