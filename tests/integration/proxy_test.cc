// What passes through the shim arrives as it was sent.
#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>

#include <csignal>

#include "harness/site.h"
#include "lib/rpc/socket.h"
#include "support/stream.h"

namespace shim::harness {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;
using testing::SizeIs;

// Field 1000, which CSI does not have, with `size` bytes in all.
std::string UnknownField(size_t size) {
  std::string field = "\xc2\x3e";
  size_t length = size - 6;
  for (int i = 0; i < 4; ++i, length >>= 7) {
    field += static_cast<char>((length & 0x7f) | (i < 3 ? 0x80 : 0));
  }
  field.resize(size, 'x');
  return field;
}

class Proxy : public Site {
 protected:
  void SetUp() override {
    fake.Listen();
    StartShim();
  }

  rpc::Response Send(const std::string& path, std::string body) const {
    return engine.client().Call({.method = path, .body = std::move(body), .timeout = kPatience});
  }
};

// One of each way through the shim: untouched, looked into, decided on, and unknown.
const Words kRoutes = {"/csi.v1.Identity/Probe", "/csi.v1.Controller/ListSnapshots",
                       "/csi.v1.Controller/ControllerGetCapabilities",
                       "/csi.v1.Controller/DeleteVolume", "/vendor.v9.Extras/Polish"};

TEST_F(Proxy, EveryMethodPassesByteForByte) {
  const Words methods = {"GetPluginInfo",
                         "GetPluginCapabilities",
                         "Probe",
                         "CreateVolume",
                         "DeleteVolume",
                         "ControllerPublishVolume",
                         "ControllerUnpublishVolume",
                         "ValidateVolumeCapabilities",
                         "ListVolumes",
                         "GetCapacity",
                         "ControllerGetCapabilities",
                         "CreateSnapshot",
                         "DeleteSnapshot",
                         "ListSnapshots",
                         "GetSnapshot",
                         "ControllerExpandVolume",
                         "ControllerGetVolume",
                         "ControllerModifyVolume",
                         "GroupControllerGetCapabilities",
                         "CreateVolumeGroupSnapshot",
                         "DeleteVolumeGroupSnapshot",
                         "GetVolumeGroupSnapshot",
                         "GetMetadataAllocated",
                         "GetMetadataDelta",
                         "NodeStageVolume",
                         "NodeUnstageVolume",
                         "NodePublishVolume",
                         "NodeUnpublishVolume",
                         "NodeGetVolumeStats",
                         "NodeExpandVolume",
                         "NodeGetCapabilities",
                         "NodeGetInfo"};
  for (const std::string& method : methods) {
    SCOPED_TRACE(method);
    // In front of a known field, and with a padded length: no encoder would write it so.
    const std::string request = UnknownField(20) + "\x0a\x01v";
    const std::string answer = UnknownField(30);
    fake.On(method, [answer](const auto& call) { call->Answer(rpc::Success(answer)); });
    EXPECT_EQ(Send(PathOf(method), request).body, answer);
    ASSERT_THAT(fake.Received(method), Not(IsEmpty()));
    EXPECT_EQ(fake.Received(method).back().body, request);
  }
}

TEST_F(Proxy, MetadataStatusAndDetailsPass) {
  const std::string binary("\0\xff\n", 3);
  const std::string large(100'000, 'm');
  for (const std::string& path : kRoutes) {
    SCOPED_TRACE(path);
    fake.On(path, [binary](const auto& call) {
      call->Answer({.status = {Code::kOutOfRange, "caf\xc3\xa9 100%\n", binary},
                    .headers = {{"first", "1"}},
                    .trailers = {{"last-bin", binary}}});
    });
    const rpc::Response response = engine.client().Call(
        {path, "", {{"twice", "a"}, {"twice", "b"}, {"raw-bin", binary}, {"large", large}}});
    EXPECT_EQ(rpc::ToStatus(response.status), absl::OutOfRangeError("caf\xc3\xa9 100%\n"));
    EXPECT_EQ(response.status.details, binary);
    EXPECT_THAT(response.headers, Contains(Pair("first", "1")));
    EXPECT_THAT(response.trailers, testing::ElementsAre(Pair("last-bin", binary)));
    EXPECT_THAT(fake.Received(path).back().metadata,
                testing::IsSupersetOf(rpc::Metadata{
                    {"twice", "a"}, {"twice", "b"}, {"raw-bin", binary}, {"large", large}}));
  }
}

TEST_F(Proxy, ACallThatChangesNothingKeepsItsDeadlineAndIsCancelledWithItsCaller) {
  for (const std::string& path : kRoutes) {
    if (path == PathOf("DeleteVolume")) continue;
    SCOPED_TRACE(path);
    const auto left = std::make_shared<absl::Notification>();
    fake.On(path, [left](const auto& call) { call->OnLeft([left] { left->Notify(); }); });
    auto stream = rpc::Open(engine.client(), {.method = path, .timeout = absl::Hours(1)});
    stream->Write("");
    ASSERT_TRUE(Eventually([&] { return !fake.Received(path).empty(); }));
    EXPECT_THAT(absl::ToInt64Minutes(fake.Received(path).back().timeout),
                AllOf(testing::Ge(58), testing::Le(61)));
    stream.reset();
    EXPECT_TRUE(left->WaitForNotificationWithTimeout(kPatience));
  }
}

TEST_F(Proxy, StreamsPassMessageByMessage) {
  for (const std::string& path : {PathOf("GetMetadataDelta"), std::string("/vendor.Chat/Talk")}) {
    fake.On(path, [](const auto& call) {
      for (std::optional<std::string> next = call->request().body; next;
           next = rpc::ReadFrom(*call)) {
        rpc::WriteTo(*call, *next + "!");
      }
      call->Answer(rpc::Failure(Code::kAborted, "the end"));
    });
    const auto stream = rpc::Open(engine.client(), {path});
    for (const std::string word : {"a", "", "c"}) {
      ASSERT_TRUE(stream->Write(word));
      EXPECT_EQ(stream->Read(), word + "!");
    }
    stream->CloseWrites();
    EXPECT_EQ(rpc::ToStatus(stream->Finish().status), absl::AbortedError("the end"));
  }
}

TEST_F(Proxy, ARequestThatDoesNotDecodeIsForwardedAsItIs) {
  for (const std::string method : {"CreateVolume", "NodeExpandVolume", "ListSnapshots"}) {
    fake.Fails(method, Code::kInternal, "cannot read that");
    EXPECT_EQ(Send(PathOf(method), "\x0a\xff\xff").status.message, "cannot read that");
    ASSERT_THAT(fake.Received(method), SizeIs(1));
    EXPECT_EQ(fake.Received(method).back().body, "\x0a\xff\xff");
  }
  EXPECT_TRUE(Traces("does not decode"));
}

TEST_F(Proxy, ARequestThatDoesNotDecodeGetsPastNoGuard) {
  for (const std::string method :
       {"DeleteVolume", "ControllerPublishVolume", "ControllerUnpublishVolume", "NodeStageVolume",
        "NodeUnstageVolume", "NodePublishVolume", "NodeUnpublishVolume"}) {
    EXPECT_EQ(Send(PathOf(method), "\x0a\xff\xff").status.message,
              "csi-shim: the request does not decode");
    EXPECT_THAT(fake.Received(method), SizeIs(0));
  }
}

TEST_F(Proxy, MessagesOf64MiBPassAndLargerOnesAreRefused) {
  const std::string most = UnknownField(64 << 20);
  for (const std::string& path : {kRoutes[0], kRoutes[3], kRoutes[4]}) {
    SCOPED_TRACE(path);
    fake.On(path, [](const auto& call) { call->Answer(rpc::Success(call->TakeBody())); });
    EXPECT_TRUE(Send(path, most).body == most);

    const rpc::Status refusal = Send(path, most + "x").status;
    EXPECT_EQ(refusal.code, Code::kResourceExhausted);
    EXPECT_THAT(refusal.message, HasSubstr("67108864"));
    const std::vector<rpc::Request> received = fake.Received(path);
    EXPECT_EQ(std::count_if(received.begin(), received.end(),
                            [](const rpc::Request& one) { return !one.body.empty(); }),
              1);
  }
  fake.On("ListVolumes",
          [](const auto& call) { call->Answer(rpc::Success(UnknownField((64 << 20) + 1))); });
  EXPECT_THAT(engine.Call("ListVolumes"), HasCode(Code::kResourceExhausted, "67108864"));
  EXPECT_TRUE(Traces(R"("ListVolumes","volume_id":"","origin":"engine","code":"RESOURCE_EXH)"));
}

TEST_F(Proxy, CallsThatChangeNothingAreTracedTheFirstTimeAndWhenTheyFail) {
  for (int i = 0; i < 5; ++i) ASSERT_OK(engine.Call("Probe"));
  fake.Fails("Probe", Code::kInternal, "unwell");
  engine.Call("Probe");
  ASSERT_TRUE(Traces("unwell"));
  EXPECT_EQ(CountEvents("done", "Probe"), 2);
}

TEST_F(Proxy, CallsThatChangeNothingDoNotWaitForThoseThatDo) {
  fake.Hangs("DeleteVolume");
  const auto stuck = rpc::Open(engine.client(), {PathOf("DeleteVolume")});
  stuck->Write(EncodeRequest("DeleteVolume", "volume_id: 'v'"));
  ASSERT_TRUE(Eventually([&] { return !fake.Received("DeleteVolume").empty(); }));
  EXPECT_OK(engine.Call("NodeGetVolumeStats", "volume_id: 'v'"));
  EXPECT_OK(engine.Call("ValidateVolumeCapabilities", "volume_id: 'v'"));
}

TEST_F(Proxy, APluginThatRestartsIsPickedUp) {
  fake.Stop();
  EXPECT_THAT(engine.Call("Probe"), HasCode(Code::kUnavailable));
  ASSERT_TRUE(Traces("the connection to the plugin broke"));
  EXPECT_THAT(engine.Call("Probe"), HasCode(Code::kUnavailable, "the plugin is not listening on"));
  fake.Listen();
  // A call waits one second for the plugin, so this fails if the shim takes longer to find it.
  EXPECT_OK(engine.Call("Probe"));
  EXPECT_OK(engine.Delete("v"));
}

using Listening = Site;

TEST_F(Listening, BeginsOnceThePluginAnswers) {
  std::promise<void> answer;
  fake.On("GetPluginInfo", [due = answer.get_future().share()](const auto& call) {
    due.wait();
    call->Answer(rpc::Success(""));
  });
  fake.Listen();
  shim.emplace(ServeCommand());
  EXPECT_TRUE(Eventually([&] { return !fake.Received("GetPluginInfo").empty(); }));
  EXPECT_FALSE(os::Exists(socket));
  answer.set_value();
  EXPECT_OK(engine.Call("Probe"));
}

TEST_F(Listening, BeginsWithoutALatePluginAndHoldsCallsForIt) {
  shim.emplace(ServeCommand());
  ASSERT_TRUE(Eventually([&] { return rpc::ListenerOf(socket).has_value(); }));
  auto probed = Meanwhile([&] { return engine.Call("Probe"); });
  auto listed = Meanwhile([&] { return engine.Call("ControllerGetCapabilities"); });
  auto created = Meanwhile([&] { return engine.Create("early"); });
  EXPECT_THAT(engine.Within(absl::Milliseconds(1200)).Create("impatient"),
              HasCode(Code::kDeadlineExceeded));
  StartPlugin();
  EXPECT_OK(probed.get());
  EXPECT_OK(listed.get());
  EXPECT_OK(created.get());
  EXPECT_THAT(StoredVolumes(), SizeIs(1));
}

TEST_F(Listening, EverySpellingOfASocketMeansOnePath) {
  StartPlugin();
  for (const std::string front : {"", "unix:", "unix://", "unix:/"}) {
    Process serving(Shim({"serve", "--upstream", front + upstream, "--state-dir", state}),
                    {{"CSI_ENDPOINT", front + socket}});
    EXPECT_OK(Caller(socket, "").Call("Probe")) << front;
  }
}

}  // namespace
}  // namespace shim::harness
