// Each limit gives a quick, clear refusal, under a cap on memory, and the shim goes on.
#include <absl/strings/str_cat.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "harness/site.h"
#include "lib/os/socket.h"
#include "support/stream.h"

namespace shim::harness {
namespace {

using testing::HasSubstr;

// A sanitizer's own memory fits under no cap.
#ifdef SANITIZED
constexpr rlim_t kMemoryCap = RLIM_INFINITY;
#else
constexpr rlim_t kMemoryCap = rlim_t{1} << 30;
#endif

// 64 MiB of a repeated field. Decoded, each two-byte entry would take some fifty.
std::string EmptyEntries(char tag) {
  std::string entries = {tag, '\0'};
  while (entries.size() < rpc::kMaxMessageBytes) entries += entries;
  return entries;
}

class Limits : public Site {
 protected:
  void Start(const Words& flags = {}) {
    fake.Hangs("DeleteVolume");
    fake.Listen();
    StartShim(flags);
    const rlimit cap = {kMemoryCap, kMemoryCap};
    ASSERT_EQ(prlimit(shim->pid(), RLIMIT_DATA, &cap, nullptr), 0);
  }

  std::unique_ptr<rpc::Stream> Begin(const std::string& method, std::string body) const {
    auto stream = rpc::Open(engine.client(), {.method = PathOf(method), .timeout = 4 * kPatience});
    stream->Write(std::move(body));
    stream->CloseWrites();
    return stream;
  }

  void ExpectItGoesOn() const {
    EXPECT_TRUE(Eventually([&] { return engine.Attach("another").ok(); }));
  }

  static std::string DeleteWith(const std::string& secret) {
    return EncodeRequest("DeleteVolume", "volume_id: 'v' " + Entry("secrets", "key", secret));
  }
};

TEST_F(Limits, TheQueueOfChangingCalls) {
  Start({"--queue-limit", "50"});
  std::vector<std::unique_ptr<rpc::Stream>> waiting(50);
  int number = 0;
  for (auto& call : waiting) call = Begin("DeleteVolume", DeleteWith(absl::StrCat(++number)));
  EXPECT_THAT(engine.Delete("w"),
              HasCode(Code::kResourceExhausted, "50 waiting calls (queue-limit)"));
  EXPECT_OK(engine.Call("Probe"));
  waiting.clear();
  ExpectItGoesOn();
}

TEST_F(Limits, TheBytesOfWaitingCalls) {
  Start();
  // Field 1000, which CSI does not have, with 16 MiB.
  const std::string ballast = "\xc2\x3e\x80\x80\x80\x08" + std::string(16 << 20, 'x');
  std::vector<std::unique_ptr<rpc::Stream>> waiting(20);
  int number = 0;
  for (auto& call : waiting) {
    call = Begin("DeleteVolume", DeleteWith(absl::StrCat(++number)) + ballast);
  }
  const rpc::Status last = waiting.back()->Finish().status;
  EXPECT_EQ(last.code, Code::kResourceExhausted);
  EXPECT_THAT(last.message, HasSubstr("256 MiB"));
  ExpectItGoesOn();
  waiting.clear();
  EXPECT_TRUE(Eventually([&] { return Begin("NodeExpandVolume", ballast)->Finish().ok(); }));
}

TEST_F(Limits, OpenCalls) {
  Start();
  std::vector<std::unique_ptr<rpc::Stream>> open(rpc::kMaxOpenCalls);
  for (auto& call : open) call = rpc::Open(engine.client(), {PathOf("Probe")});
  EXPECT_THAT(engine.Call("Probe"), HasCode(Code::kResourceExhausted, "8192 calls are open"));
  open.clear();
  ExpectItGoesOn();
}

TEST_F(Limits, Metadata) {
  Start();
  const rpc::Metadata huge = {{"padding", std::string(rpc::kMaxMetadataBytes, 'm')}};
  const rpc::Status status = engine.client().Call({PathOf("Probe"), "", huge, kPatience}).status;
  EXPECT_FALSE(status.ok());
  EXPECT_NE(status.code, Code::kDeadlineExceeded);
  EXPECT_THAT(fake.Received("Probe"), testing::IsEmpty());
  ExpectItGoesOn();
}

TEST_F(Limits, AMessageFarOverItsLimit) {
  Start();
  const rpc::Status status = Begin("DeleteVolume", std::string(200 << 20, 'x'))->Finish().status;
  EXPECT_EQ(status.code, Code::kResourceExhausted) << status.message;
  ExpectItGoesOn();
}

TEST_F(Limits, ARequestThatSwellsWhenItIsDecoded) {
  Start();
  const std::string swelling = EmptyEntries('\x1a');
  const rpc::Status status = Begin("CreateVolume", swelling)->Finish().status;
  EXPECT_EQ(status.code, Code::kResourceExhausted);
  EXPECT_THAT(status.message, HasSubstr("fields"));
  EXPECT_TRUE(Begin("ValidateVolumeCapabilities", swelling)->Finish().ok());
  ExpectItGoesOn();
}

TEST_F(Limits, AnAnswerThatSwellsWhenItIsDecoded) {
  for (const char* method : {"ControllerGetCapabilities", "ControllerPublishVolume"}) {
    fake.On(method, [](const auto& call) { call->Answer(rpc::Success(EmptyEntries('\x0a'))); });
  }
  Start({"--engine", "swarm"});
  EXPECT_TRUE(Begin("ControllerGetCapabilities", "")->Finish().ok());
  EXPECT_TRUE(engine.client().Call({PathOf("ControllerPublishVolume"), "\x0a\x01v\x12\x01n"}).ok());
  EXPECT_OK(engine.Call("Probe"));
}

TEST_F(Limits, ARequestNestedTooDeeplyToDecodeIsForwardedAsItIs) {
  Start();
  const std::string groups(50'000, '\x7b');
  ASSERT_TRUE(Begin("NodeExpandVolume", groups)->Finish().ok());
  EXPECT_TRUE(fake.Received("NodeExpandVolume").back().body == groups);
}

TEST_F(Limits, AConfigurationFile) {
  Write("huge.toml", "# " + std::string(1 << 20, 'x'));
  for (const std::string& file : {Path("huge.toml"), std::string("/dev/zero")}) {
    for (const char* flag : {"--config", "--secrets-file"}) {
      const Outcome outcome = RunToEnd(ServeCommand({flag, file}));
      EXPECT_EQ(outcome.status, 2);
      EXPECT_THAT(outcome.errors,
                  testing::AllOf(HasSubstr(file), testing::ContainsRegex("1 MiB|1048576")));
    }
  }
}

TEST_F(Limits, ACallerThatSpeaksNoGrpcHarmsNoOther) {
  Start();
  const os::Descriptor silent = os::Connect(socket).value();
  const os::Descriptor noisy = os::Connect(socket).value();
  const std::string noise(100'000, '\xfe');
  send(noisy.get(), noise.data(), noise.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  ExpectItGoesOn();
}

}  // namespace
}  // namespace shim::harness
