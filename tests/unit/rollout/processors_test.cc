#include <elf.h>
#include <gmock/gmock.h>

#include <atomic>
#include <sstream>

#include "commands/rollout/rollout.h"
#include "commands/wrap/contents.h"
#include "lib/base/text.h"
#include "lib/http/json.h"
#include "lib/os/file.h"
#include "support/fake_http.h"

namespace shim::rollout {
namespace {

using ::testing::HasSubstr;

// A swarm whose node b has another processor. It goes no further than the images.
class ProcessorsTest : public testing::Test {
 protected:
  std::string RollOut(const std::vector<std::string>& binaries) {
    std::ostringstream said;
    return base::Why(rollout::Run({.wrap = {.action = wrap::Request::Action::kReplace,
                                            .source = "disk",
                                            .environment = {{"DOCKER_HOST", server_.url()}}},
                                   .repository = "example.com/shim",
                                   .binaries = binaries},
                                  {said, said}));
  }

  test::HttpReply Handle(const test::HttpCall& call) {
    const std::string path = call.path.substr(call.path.find('/', 1));
    if (path == "/info")
      return {.body = http::Dump(
                  {{"Swarm", {{"ControlAvailable", true}}},
                   {"SecurityOptions", {remaps_users_ ? "name=userns" : "name=cgroupns"}}})};
    if (path == "/plugins") return {.body = "[]"};
    if (path == "/nodes") {
      return {.body = R"([{"ID": "b", "Description": {"Hostname": "b",
          "Platform": {"OS": "linux", "Architecture": "s390x"},
          "CSIInfo": [{"PluginName": "disk:latest", "NodeID": "b"}]}}])"};
    }
    if (call.method == "GET") return {404, "absent"};
    const std::lock_guard lock(mutex_);
    changes_.push_back(call);
    return {500, "enough"};
  }

  std::vector<test::HttpCall> Changes() {
    const std::lock_guard lock(mutex_);
    return changes_;
  }

  os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
  std::atomic<bool> remaps_users_ = false;
  std::mutex mutex_;
  std::vector<test::HttpCall> changes_;
  test::FakeHttpServer server_{[this](const test::HttpCall& call) { return Handle(call); },
                               folder_ / "docker.sock"};
};

TEST_F(ProcessorsTest, WithoutItsBinaryNothingIsChanged) {
  ASSERT_TRUE(os::ReplaceFile(folder_ / "shim.deb", "!<arch>").ok());
  EXPECT_EQ(RollOut({}), "node b is s390x: give the csi-shim for s390x as --binary FILE");
  EXPECT_THAT(RollOut({folder_ / "shim.deb"}), HasSubstr("is no program"));
  EXPECT_THAT(RollOut({folder_ / "absent"}), HasSubstr("No such file"));
  EXPECT_THAT(RollOut({"/proc/self/exe"}), HasSubstr("is for " + wrap::OwnArchitecture()));
  EXPECT_THAT(Changes(), testing::IsEmpty());
}

TEST_F(ProcessorsTest, UserNamespacesAreNamedBeforeAnythingElse) {
  remaps_users_ = true;
  EXPECT_THAT(RollOut({}), HasSubstr("dockerd runs with userns-remap"));
  EXPECT_THAT(Changes(), testing::IsEmpty());
}

TEST_F(ProcessorsTest, ItsImageHasThatBinary) {
  std::string program = ELFMAG + std::string(16, '\0') + "for b";
  program[EI_DATA] = ELFDATA2MSB;
  program[offsetof(Elf64_Ehdr, e_machine) + 1] = EM_S390;
  ASSERT_TRUE(os::ReplaceFile(folder_ / "other", program).ok());
  EXPECT_THAT(RollOut({folder_ / "other"}), HasSubstr("enough"));
  const std::vector<test::HttpCall> changes = Changes();
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].query.at("platform"), "linux/s390x");
  EXPECT_THAT(changes[0].body, HasSubstr(program));
}

}  // namespace
}  // namespace shim::rollout
