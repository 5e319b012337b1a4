// A marked secret, sent in every place that can bear one, is found in no file, log, metric or
// output.
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "harness/site.h"
#include "proxy/csi/fields.h"
#include "proxy/csi/secrets_file.h"

namespace shim::harness {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kMark[] = "MARKED";

// Each place has a value of its own, so that hiding one does not hide the others.
std::string Marked(const std::string& place) { return absl::StrCat(kMark, "-", place, "-value"); }

std::string MarkedRequest(const csi::Message& empty, const std::string& method) {
  std::string text;
  for (const char* field :
       {"secrets", "parameters", "mutable_parameters", "volume_context", "publish_context"}) {
    if (csi::Has(empty, field)) text += Entry(field, "token", Marked(method + field));
  }
  for (const char* field : {"volume_capability", "volume_capabilities"}) {
    if (!csi::Has(empty, field)) continue;
    absl::StrAppend(&text, field, " { mount { mount_flags: 'password=", Marked(method), "' } } ");
  }
  if (csi::Has(empty, "volume_context")) {
    text += Entry("volume_context", "csi-shim.mount-flags", "pass=" + Marked(method + "option"));
  }
  for (const char* field : {"volume_id", "source_volume_id", "name", "node_id"}) {
    if (csi::Has(empty, field)) absl::StrAppend(&text, field, ": 'data' ");
  }
  return text;
}

// A port that was free a moment ago.
int FreeLoopbackPort() {
  const os::Descriptor probe(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

class Secrets : public Site {
 protected:
  // Every one of CSI's methods, with the plugin failing and quoting all that it was sent.
  int FailEveryMethod() {
    int secret_fields = 0;
    const auto* file = csi::v1::ProbeRequest::descriptor()->file();
    for (int i = 0; i < file->service_count(); ++i) {
      for (int j = 0; j < file->service(i)->method_count(); ++j) {
        const std::string method = file->service(i)->method(j)->name();
        const csi::Message& empty = *csi::MethodCalled(method).request;
        secret_fields += csi::Has(empty, "secrets") ? 1 : 0;
        fake.On(method, [method](const auto& call) {
          call->Answer(
              rpc::Failure(Code::kInternal, "got " + RequestText(method, call->request().body)));
        });
        const rpc::Response response =
            engine.client().Call({PathOf(method),
                                  EncodeRequest(method, MarkedRequest(empty, method)),
                                  {{"authorization", Marked("metadata")}}});
        EXPECT_THAT(response.status.message, HasSubstr(csi::Has(empty, "secrets") ? kMark : "got"));
      }
    }
    return secret_fields;
  }

  void ExpectUnmarkedFiles() const {
    for (const auto& file : std::filesystem::recursive_directory_iterator(state)) {
      const std::string bytes = file.is_regular_file() ? Contents(file.path()) : "";
      for (const std::string& spelling :
           {std::string(kMark), absl::Base64Escape(kMark), absl::BytesToHexString(kMark)}) {
        const size_t at = bytes.find(spelling);
        EXPECT_EQ(at, std::string::npos)
            << file.path() << ": " << bytes.substr(std::min(at, bytes.size()), 80);
      }
    }
  }

  void ExpectUnmarkedCommands() const {
    for (const Words& command : std::vector<Words>{{"status"},
                                                   {"trace"},
                                                   {"explain", "data"},
                                                   {"doctor"},
                                                   {"release", "data", "--dry-run"}}) {
      for (const Words& form : {Words(), Words{"--json"}}) {
        const Outcome outcome = RunToEnd(Shim(command + form + Words{"--state-dir", state}));
        EXPECT_THAT(outcome.status, testing::AnyOf(0, 1)) << outcome.errors;
        EXPECT_THAT(outcome.out + outcome.errors, Not(HasSubstr(kMark))) << command[0];
      }
    }
  }
};

TEST_F(Secrets, ReachThePluginAndNothingElse) {
  Write("secrets.toml", "[secrets]\nextra = '" + Marked("file") + "'\n");
  fake.Answers("CreateVolume", "volume { volume_id: 'data' " +
                                   Entry("volume_context", "token", Marked("created")) + "}");
  fake.Answers("ControllerPublishVolume", Entry("publish_context", "chap", Marked("attached")));
  fake.Listen();
  const std::string metrics = absl::StrCat("127.0.0.1:", FreeLoopbackPort());
  StartShim({"--secrets-file", Path("secrets.toml"), "--metrics", metrics});

  const Caller marking = engine.With(Entry("secrets", "token", Marked("life")));
  EXPECT_EQ(marking.Create("data").Field("token"), Marked("created"));
  marking.VolumeInUse("data");
  EXPECT_THAT(fake.Last("NodeStageVolume"), HasSubstr(Marked("file")));
  // A call that bears no secret may still draw an error that quotes an earlier one.
  fake.Fails("NodeUnpublishVolume", Code::kInternal,
             absl::StrCat(Marked("life"), " ", Marked("created"), " ", Marked("attached"), " ",
                          absl::Base64Escape(Marked("file"))));
  EXPECT_THAT(engine.Unpublish("data"), HasCode(Code::kInternal, Marked("life")));
  EXPECT_EQ(FailEveryMethod(), 19);
  for (const std::string& path : {PathOf("DeleteVolume"), std::string("/vendor.Extras/Login")}) {
    fake.Fails(path, Code::kInternal, Marked("unreadable"));
    engine.client().Call({path, "\xff\xff" + Marked("unreadable")});
  }
  ASSERT_TRUE(Traces("/vendor.Extras/Login"));
  EXPECT_TRUE(Traces("<secrets.token>"));

  const Outcome scrape =
      RunToEnd({"curl", "-sS", "--noproxy", "*", "http://" + metrics + "/metrics"});
  EXPECT_THAT(scrape.out, testing::AllOf(HasSubstr("NodeStageVolume"), Not(HasSubstr(kMark))));
  ExpectUnmarkedCommands();
  ExpectUnmarkedFiles();
  ASSERT_EQ(shim->Stop(SIGTERM), 0);
  EXPECT_THAT(shim->Out() + shim->Errors(), Not(HasSubstr(kMark)));
  ExpectUnmarkedFiles();
}

TEST_F(Secrets, ASecretsFileThatHangsHoldsUpNoCall) {
  const std::string file = Path("secrets.toml");
  Write("secrets.toml", "[secrets]\ntoken = 'first'");
  StartPlugin();
  StartShim({"--secrets-file", file});
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  std::filesystem::rename(Path("pipe"), file);
  // A pipe opens for writing only once it has a reader, which then waits for bytes.
  absl::StatusOr<os::Descriptor> writer;
  ASSERT_TRUE(Eventually([&] { return (writer = os::Open(file, O_WRONLY | O_NONBLOCK)).ok(); }));
  EXPECT_EQ(PluginState(engine.VolumeInUse("data")), "published");
  EXPECT_EQ(shim->Stop(SIGTERM), 0);
}

TEST_F(Secrets, ASecretsFileIsReadAgainAndKeepsItsLastGoodContents) {
  Write("secrets.toml", "[secrets]\ntoken = 'first'");
  const csi::SecretsFile file(Path("secrets.toml"));
  const auto token = [&] { return file.contents()->all.secrets.value().at("token"); };
  EXPECT_EQ(token(), "first");
  Write("secrets.toml", "[secrets]\ntoken = 'second'");
  ASSERT_TRUE(Eventually([&] { return token() == "second"; }));
  Write("secrets.toml", "[secrets");
  ASSERT_TRUE(Eventually([&] { return !file.health().ok(); }));
  EXPECT_EQ(token(), "second");
}

TEST_F(Secrets, ASecretsFileThatIsWrongIsNotQuoted) {
  for (const std::string& text : {"[secrets]\ntoken = " + Marked("bare"),
                                  "[secrets]\ntoken = \"" + Marked("open"), Marked("alone")}) {
    Write("secrets.toml", text);
    const Outcome outcome = RunToEnd(ServeCommand({"--secrets-file", Path("secrets.toml")}));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, testing::AllOf(HasSubstr("secrets.toml:"), Not(HasSubstr(kMark))));
  }
}

}  // namespace
}  // namespace shim::harness
