// A plugin that hangs, dies or talks nonsense.
#include <sys/socket.h>
#include <unistd.h>

#include "harness/site.h"
#include "lib/rpc/socket.h"
#include "proxy/sqlite/storage.h"
#include "support/stream.h"

namespace shim::harness {
namespace {

using testing::SizeIs;

class BadPlugin : public Site {
 protected:
  void SetUp() override {
    fake.Listen();
    StartShim({"--call-timeout", "500ms", "--shutdown-timeout", "1s"});
  }
  bool Records(const std::string& id, const std::string& step) const {
    return Eventually([&] { return LedgerState(id) == step; });
  }
};

TEST_F(BadPlugin, ACallThatHangsIsGivenUpAndLeftUncertain) {
  fake.Hangs("ControllerPublishVolume");
  auto stuck = Meanwhile([&] { return engine.Attach("stuck"); });
  EXPECT_OK(engine.Publish("other"));
  EXPECT_THAT(stuck.get(), HasCode(Code::kDeadlineExceeded));
  EXPECT_TRUE(Records("stuck", "attached?"));

  // It may still land, so one detach does not make the volume free.
  EXPECT_OK(engine.Detach("stuck"));
  EXPECT_TRUE(Eventually([&] { return fake.Received("ControllerUnpublishVolume").size() >= 2; }));
}

TEST_F(BadPlugin, OneThatNeverIntroducesItselfIsQuoted) {
  shim.reset();
  fake.Fails("GetPluginInfo", Code::kUnavailable, "the array is offline");
  EXPECT_THAT(RunToEnd(ServeCommand({"--plugin-timeout", "2s"})).errors,
              testing::HasSubstr("the array is offline"));
}

TEST_F(BadPlugin, OneThatIsReplacedIsAskedAgainWhatItIs) {
  const auto status = [&] {
    return RunToEnd(Shim({"status", "--json", "--state-dir", state})).out;
  };
  fake.Answers("GetPluginInfo", "name: 'old.example'");
  ASSERT_THAT(status(), testing::HasSubstr("old.example"));
  fake.Stop();
  ASSERT_TRUE(Traces("the connection to the plugin broke"));
  fake.Answers("GetPluginInfo", "name: 'new.example'");
  fake.Listen();
  EXPECT_TRUE(Eventually([&] { return status().find("new.example") != std::string::npos; }));
}

TEST_F(BadPlugin, ATextPastItsLimitIsRefusedInEveryCallThatIsDecoded) {
  const std::string huge(50 << 20, 'n');
  EXPECT_THAT(engine.Create(huge), HasCode(Code::kInvalidArgument, "name has 52428800 bytes"));
  const std::string text = "'" + huge.substr(0, (16 << 10) + 1) + "'";
  const std::map<std::string, std::string> requests = {
      {"DeleteVolume", "volume_id: " + text},
      {"ControllerPublishVolume", "volume_id: 'v' node_id: " + text},
      {"NodeUnpublishVolume", "volume_id: 'v' target_path: " + text},
      {"NodeStageVolume", "volume_capability { mount { mount_flags: " + text + " } }"},
      {"CreateSnapshot", Entry("parameters", "key", huge.substr(0, 2 << 20))},
      {"ValidateVolumeCapabilities", "volume_id: " + text}};
  for (const auto& [method, request] : requests) {
    EXPECT_THAT(engine.Call(method, request), HasCode(Code::kInvalidArgument, "the limit is"))
        << method;
    EXPECT_THAT(fake.Received(method), testing::IsEmpty());
  }
  EXPECT_OK(engine.Publish("v"));
}

TEST_F(BadPlugin, OneThatDiesInACallLeavesItUncertain) {
  StartShim();
  fake.Hangs("NodePublishVolume");
  auto published = Meanwhile([&] { return engine.Publish("v"); });
  ASSERT_TRUE(Eventually([&] { return !fake.Received("NodePublishVolume").empty(); }));
  fake.Stop();
  EXPECT_FALSE(published.get().ok());
  ASSERT_TRUE(Eventually([&] { return CountEvents("done", "NodePublishVolume") == 1; }));
  EXPECT_TRUE(Records("v", "published?"));
}

TEST_F(BadPlugin, ACreateThatNamesNoVolumeIsPassedOnAndListedAsAPossibleOrphan) {
  const std::vector<std::optional<std::string>> bodies = {"", "\x0a\xff\xff", std::nullopt};
  for (const auto& body : bodies) {
    fake.On("CreateVolume", [body](const auto& call) { call->Answer({.body = body}); });
    const std::string create = EncodeRequest("CreateVolume", "name: 'data'");
    EXPECT_EQ(engine.client().Call({PathOf("CreateVolume"), create}).body, body);
  }
  EXPECT_TRUE(Traces("named no volume"));
  EXPECT_TRUE(sqlite::Read(state).value().creations.at(0).lost_at.has_value());
  fake.Answers("CreateVolume", "volume { volume_id: 'v' }");
  EXPECT_EQ(engine.NewVolume("data"), "v");
}

TEST_F(BadPlugin, OtherAnswersThatDoNotDecodeArePassedOn) {
  for (const char* method : {"ControllerPublishVolume", "ControllerGetCapabilities", "Probe"}) {
    fake.On(method, [](const auto& call) { call->Answer(rpc::Success("\x0a\xff\xff")); });
    EXPECT_EQ(engine.client().Call({PathOf(method)}).body, "\x0a\xff\xff") << method;
  }
}

TEST_F(BadPlugin, TwoAnswersToOneCallLeaveItUncertain) {
  fake.On("NodePublishVolume", [](const auto& call) {
    rpc::WriteTo(*call, "");
    rpc::WriteTo(*call, "");
    Eventually([&] { return call->Left(); });
  });
  EXPECT_THAT(engine.Publish("v"), HasCode(Code::kInternal, "more than one answer"));
  EXPECT_TRUE(Records("v", "published?"));
}

TEST_F(BadPlugin, AnErrorOfAnyKindReachesTheEngineWholeAndTheTraceAsOneShortLine) {
  const std::string error = "\x1b[2J\xff\n{\"event\":\"forged\"}\n" + std::string(100'000, 'e');
  fake.Fails("DeleteVolume", static_cast<Code>(99), error);
  const Reply reply = engine.Delete("v");
  EXPECT_EQ(static_cast<int>(reply.code), 99);
  EXPECT_TRUE(reply.error == error);
  ASSERT_TRUE(Eventually([&] { return CountEvents("done", "DeleteVolume") == 1; }));
  EXPECT_EQ(CountEvents("forged"), 0);
  EXPECT_EQ(Trace().back().code, Code::kUnknown);
  EXPECT_THAT(Trace().back().error, SizeIs(testing::Lt(3000)));
}

TEST_F(BadPlugin, NonsenseAboutItselfDoesNotKeepTheShimFromServing) {
  for (const char* method : {"GetPluginInfo", "GetPluginCapabilities", "NodeGetInfo"}) {
    fake.On(method, [](const auto& call) { call->Answer(rpc::Success("\x0a\xff\xff")); });
  }
  StartShim({"--engine", "swarm"});
  EXPECT_OK(engine.Attach("v"));
  EXPECT_THAT(fake.Received("ControllerPublishVolume"), SizeIs(1));
}

TEST_F(BadPlugin, OneThatSpeaksNoGrpcFailsCallsUntilARealOneIsBack) {
  fake.Stop();
  {
    const auto impostor = rpc::Acceptor::Listen(upstream, false, [](int connection) {
      const std::string words = "HTTP/1.1 400 Bad Request\r\n\r\n";
      send(connection, words.data(), words.size(), MSG_NOSIGNAL);
      close(connection);
    });
    ASSERT_TRUE(impostor.ok());
    EXPECT_THAT(engine.Call("Probe"), HasCode(Code::kUnavailable));
  }
  fake.Listen();
  EXPECT_TRUE(Eventually([&] { return engine.Call("Probe").ok(); }));
}

}  // namespace
}  // namespace shim::harness
