// Overlapping, repeated and abandoned calls, as engines send them.
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <csignal>

#include "harness/site.h"
#include "support/stream.h"

namespace shim::harness {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr absl::Duration kShortDeadline = absl::Milliseconds(100);

std::vector<Reply> Collect(std::vector<std::future<Reply>>& calls) {
  std::vector<Reply> replies;
  replies.reserve(calls.size());
  for (auto& call : calls) replies.push_back(call.get());
  return replies;
}

int MostAtOnce(const std::vector<PluginCall>& calls) {
  int most = 0;
  for (const PluginCall& call : calls) {
    int running = 0;
    for (const PluginCall& other : calls) {
      running += other.start <= call.start && call.start < other.end ? 1 : 0;
    }
    most = std::max(most, running);
  }
  return most;
}

class Order : public Site {
 protected:
  void Start(const Words& plugin_flags = {}, const Words& shim_flags = {}) {
    StartPlugin(plugin_flags);
    StartShim(shim_flags);
  }

  bool Reaches(const std::string& method, size_t times = 1) const {
    return Eventually([&] { return Started(method).size() >= times; });
  }

  // Sends a call, and returns once the shim has it: calls on one connection arrive in order.
  std::unique_ptr<rpc::Stream> Queue(const std::string& method, const std::string& text) const {
    auto stream = rpc::Open(engine.client(), {PathOf(method)});
    stream->Write(EncodeRequest(method, text));
    stream->CloseWrites();
    EXPECT_OK(engine.Call("Probe"));
    return stream;
  }

  std::vector<Reply> AttachAtOnce(int volumes, int nodes) const {
    Words ids;
    for (int i = 0; i < volumes; ++i) ids.push_back(engine.NewVolume(absl::StrCat("v", i)));
    std::vector<std::future<Reply>> calls;
    calls.reserve(volumes);
    for (int i = 0; i < volumes; ++i) {
      calls.push_back(Meanwhile([&, i] { return engine.Attach(ids[i], absl::StrCat(i % nodes)); }));
    }
    return Collect(calls);
  }
};

TEST_F(Order, AttachesToOneNodeNeverOverlap) {
  Start({"--device-names", "--faults", "ControllerPublishVolume delay=10ms"});
  EXPECT_THAT(AttachAtOnce(32, 1), Each(HasCode(Code::kOk)));
  EXPECT_THAT(Ended("ControllerPublishVolume"), SizeIs(32));
  EXPECT_EQ(MostAtOnce(Ended("ControllerPublishVolume")), 1);
}

TEST_F(Order, AttachesToOtherNodesRunBesideThem) {
  Start();
  Faults("ControllerPublishVolume hang");
  auto all = Meanwhile([&] { return AttachAtOnce(32, 4); });
  EXPECT_TRUE(Reaches("ControllerPublishVolume", 4));
  Faults("");
  EXPECT_THAT(all.get(), Each(HasCode(Code::kOk)));
  EXPECT_EQ(MostAtOnce(Ended("ControllerPublishVolume")), 4);
}

TEST_F(Order, ASettingWidensItToTheWholePlugin) {
  Start({"--faults", "ControllerPublishVolume delay=20ms"}, {"--order", "plugin"});
  EXPECT_THAT(AttachAtOnce(8, 8), Each(HasCode(Code::kOk)));
  EXPECT_EQ(MostAtOnce(Ended()), 1);
}

TEST_F(Order, EqualRequestsInFlightReachThePluginOnce) {
  Start({"--not-idempotent"});
  Faults("CreateVolume hang");
  const std::string a = EncodeRequest("CreateVolume", Entry("secrets", "a", "1"));
  const std::string b = EncodeRequest("CreateVolume", Entry("secrets", "b", "2"));
  const std::string rest =
      EncodeRequest("CreateVolume", absl::StrCat("name: 'data' volume_capabilities ", kWriter));
  std::vector<std::future<rpc::Response>> calls;
  for (int i = 0; i < 20; ++i) {
    // Go writes a map's entries in any order.
    const rpc::Request request = {PathOf("CreateVolume"),
                                  i % 2 == 0 ? absl::StrCat(a, b, rest) : absl::StrCat(rest, b, a)};
    calls.push_back(Meanwhile([&, request] { return engine.client().Call(request); }));
  }
  EXPECT_TRUE(Eventually([&] { return CountEvents("joined") == 19; }));
  Faults("");
  for (auto& call : calls) {
    EXPECT_THAT(ResponseText("CreateVolume", call.get().body.value_or("")),
                testing::HasSubstr("vol-1"));
  }
  EXPECT_THAT(Started(), SizeIs(1));
}

TEST_F(Order, RequestsThatDifferOnlyInASecretAreNotEqual) {
  Start({"--secret", "token=right"});
  Faults("CreateVolume hang");
  const std::string create = absl::StrCat("name: 'data' volume_capabilities ", kWriter);
  const auto right = Queue("CreateVolume", create + Entry("secrets", "token", "right"));
  const auto wrong = Queue("CreateVolume", create + Entry("secrets", "token", "wrong"));
  Faults("");
  EXPECT_EQ(right->Finish().status.code, Code::kOk);
  EXPECT_EQ(wrong->Finish().status.code, Code::kUnauthenticated);
}

TEST_F(Order, AnAttachThatOutlastsEveryDeadlineIsSentOnceAndSucceeds) {
  Start();
  const std::string id = engine.NewVolume("data");
  Faults("ControllerPublishVolume hang");
  for (int i = 0; i < 3 || Started("ControllerPublishVolume").empty(); ++i) {
    ASSERT_THAT(engine.Within(kShortDeadline).Attach(id), HasCode(Code::kDeadlineExceeded));
  }
  ASSERT_OK(engine.Call("Probe"));  // By now the shim knows that the last caller has left.
  Faults("");
  ASSERT_TRUE(Eventually([&] { return LedgerState(id) == "attached"; }));
  const Reply attached = engine.Attach(id);
  EXPECT_OK(attached);
  EXPECT_EQ(attached.Field("device"), "/dev/disk/by-id/" + id);
  EXPECT_THAT(Started("ControllerPublishVolume"), SizeIs(1));
}

TEST_F(Order, PublishUnpublishPublishAreThreeCallsInThatOrder) {
  Start();
  const std::string id = engine.NewVolume("data");
  ASSERT_OK(engine.Attach(id));
  ASSERT_OK(engine.Stage(id));
  Faults("NodePublishVolume hang");
  const std::string target = "target_path: '" + engine.TargetPath(id) + "'";
  const std::array calls = {Queue("NodePublishVolume", engine.StageText(id) + target),
                            Queue("NodeUnpublishVolume", "volume_id: '" + id + "' " + target),
                            Queue("NodePublishVolume", engine.StageText(id) + target)};
  Faults("");
  for (const auto& call : calls) EXPECT_TRUE(call->Finish().ok());
  EXPECT_THAT(MethodsEnded(),
              ElementsAre("CreateVolume", "ControllerPublishVolume", "NodeStageVolume",
                          "NodePublishVolume", "NodeUnpublishVolume", "NodePublishVolume"));
  EXPECT_EQ(PluginState(id), "published");
}

TEST_F(Order, NothingIsAnsweredFromMemoryThatThePluginMayHaveLost) {
  Start();
  const std::string id = engine.VolumeInUse("data");
  for (const Reply& undone : {direct.Unpublish(id), direct.Unstage(id), direct.Detach(id)}) {
    ASSERT_OK(undone);
  }
  for (const Reply& again : {engine.Attach(id), engine.Stage(id), engine.Publish(id)}) {
    EXPECT_OK(again);
  }
  EXPECT_EQ(PluginState(id), "published");
}

TEST_F(Order, ALateSuccessIsForgottenWhenThePluginRestarts) {
  Start();
  const std::string id = engine.NewVolume("data");
  Faults("ControllerPublishVolume hang");
  auto attach =
      Queue("ControllerPublishVolume",
            absl::StrCat("volume_id: '", id, "' node_id: 'n1' volume_capability ", kWriter));
  ASSERT_TRUE(Reaches("ControllerPublishVolume"));
  attach.reset();
  ASSERT_OK(engine.Call("Probe"));
  Faults("");
  ASSERT_TRUE(Eventually([&] { return LedgerState(id) == "attached"; }));
  plugin->Stop(SIGKILL);
  StartPlugin();
  ASSERT_TRUE(Traces("the plugin is back"));
  EXPECT_OK(engine.Attach(id));
  EXPECT_THAT(Started("ControllerPublishVolume"), SizeIs(2));
}

TEST_F(Order, ACallWhoseCallerLeftBeforeItsTurnIsDropped) {
  Start();
  const std::string id = engine.NewVolume("data");
  Faults("ControllerExpandVolume hang");
  const auto first = Queue("ControllerExpandVolume", "volume_id: '" + id + "'");
  Queue("DeleteVolume", "volume_id: '" + id + "'").reset();
  ASSERT_TRUE(Traces("its caller left before it was sent"));
  Faults("");
  first->Finish();
  EXPECT_OK(engine.Attach(id));
  EXPECT_THAT(Started("DeleteVolume"), IsEmpty());
}

TEST_F(Order, ACreateSentAgainGivesTheSameVolumeAlsoAcrossACrash) {
  Start({"--not-idempotent"});
  const Reply first = engine.Create("data");
  ASSERT_OK(first);
  EXPECT_EQ(engine.Create("data").text, first.text);
  CrashAndRestart();
  EXPECT_EQ(engine.Create("data").text, first.text);
  EXPECT_THAT(StoredVolumes(), SizeIs(1));
}

TEST_F(Order, AfterADeleteTheSameNameMakesANewVolume) {
  Start({"--not-idempotent"});
  std::string id = engine.NewVolume("data");
  for (const Caller* deleter : {&engine, &direct}) {
    ASSERT_OK(deleter->Delete(id));
    const std::string next = engine.NewVolume("data");
    EXPECT_NE(next, id);
    EXPECT_THAT(StoredVolumes(), ElementsAre(next));
    id = next;
  }
}

TEST_F(Order, ACallThatKeepsFailingIsHeldBackAndSucceedsAfterRecovery) {
  Start();
  const std::string id = engine.NewVolume("data");
  Faults("ControllerUnpublishVolume fail=INTERNAL");
  for (const absl::Time end = absl::Now() + absl::Seconds(5); absl::Now() < end;) {
    ASSERT_FALSE(engine.Within(end - absl::Now()).Detach(id).ok());
  }
  EXPECT_THAT(Started("ControllerUnpublishVolume"),
              SizeIs(testing::AllOf(testing::Ge(2), testing::Le(15))));
  Faults("");
  EXPECT_OK(engine.Within(absl::Seconds(5)).Detach(id));
}

TEST_F(Order, SnapshotsAndExpansionTakeTheirVolumesTurnToo) {
  Start({"--faults", "* delay=30ms"});
  const std::string id = engine.NewVolume("data");
  std::vector<std::future<Reply>> calls;
  for (const std::string number : {"1", "2", "3"}) {
    calls.push_back(Meanwhile([&, number] {
      return engine.Call("CreateSnapshot",
                         absl::StrCat("source_volume_id: '", id, "' name: 's", number, "'"));
    }));
    calls.push_back(Meanwhile([&, number] {
      return engine.Call("ControllerExpandVolume",
                         absl::StrCat("volume_id: '", id, "' capacity_range { required_bytes: ",
                                      number, "0000000000 }"));
    }));
  }
  EXPECT_THAT(Collect(calls), Each(HasCode(Code::kOk)));
  EXPECT_EQ(MostAtOnce(Ended()), 1);
}

}  // namespace
}  // namespace shim::harness
