#include "commands/sample/plugin.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <endian.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <linux/nbd.h>
#include <unistd.h>

#include <future>

#include "commands/sample/connection.h"
#include "csi.pb.h"
#include "lib/os/file.h"
#include "lib/rpc/client.h"

namespace shim::sample {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Sample : public testing::Test {
 protected:
  void Start(const std::string& node, Options options = {.no_mounts = true}) {
    options.root = folder / "root";
    options.node_id = node;
    plugins.erase(node);
    plugins[node] = *Plugin::Listen(folder / node, options);
  }

  // "OK" and the answer, or the code and the message.
  std::string Call(const std::string& node, const std::string& method, const std::string& text) {
    const auto make = [&method](const char* suffix) {
      const auto* file = csi::v1::ProbeRequest::descriptor()->file();
      return std::unique_ptr<google::protobuf::Message>(
          google::protobuf::MessageFactory::generated_factory()
              ->GetPrototype(file->FindMessageTypeByName(method + suffix))
              ->New());
    };
    const auto request = make("Request");
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, request.get()));
    const std::string service = method.starts_with("Node") ? "Node/" : "Controller/";
    const rpc::Response response = rpc::Client(folder / node, true)
                                       .Call({"/csi.v1." + service + method,
                                              request->SerializeAsString(),
                                              {},
                                              absl::Minutes(1)});
    if (!response.ok()) return rpc::ToStatus(response.status).ToString();
    const auto answer = make("Response");
    answer->ParseFromString(*response.body);
    return answer->ByteSizeLong() == 0 ? "OK" : "OK " + answer->ShortDebugString();
  }

  std::string Create(const std::string& name = "a", const std::string& more = "") {
    return Call("n1", "CreateVolume", "name:'" + name + "' volume_capabilities" + single + more);
  }
  std::string Attach(const std::string& node, const std::string& via = "n1",
                     const std::string& id = "vol-1") {
    return Call(via, "ControllerPublishVolume",
                "volume_id:'" + id + "' node_id:'" + node + "' volume_capability" + single);
  }
  std::string Detach(const std::string& node) {
    return Call("n1", "ControllerUnpublishVolume", volume + "node_id:'" + node + "'");
  }
  std::string Stage(const std::string& node) {
    return Call(node, "NodeStageVolume", volume + staging + context + "volume_capability" + single);
  }
  std::string Publish() {
    return Call("n1", "NodePublishVolume",
                volume + staging + target + "volume_capability" + single);
  }
  std::string Log(const std::string& name = "calls.jsonl") {
    return os::ReadFile(folder / "root/" + name, 1 << 20).value_or("");
  }
  void SetFaults(const std::string& rules) {
    ASSERT_TRUE(os::ReplaceFile(folder / "root/faults", rules).ok());
  }

  os::TemporaryFolder folder = *os::TemporaryFolder::Make();
  std::map<std::string, std::unique_ptr<Plugin>> plugins;
  const std::string single = "{mount{} access_mode{mode:SINGLE_NODE_WRITER}} ";
  const std::string volume = "volume_id:'vol-1' ";
  const std::string staging = "staging_target_path:'" + folder / "staged' ";
  const std::string target = "target_path:'" + folder / "published' ";
  std::string context = "publish_context{key:'device' value:'/dev/disk/by-id/vol-1'} ";
};

TEST_F(Sample, RefusesEveryCallThatIsOutOfOrder) {
  Start("n1");
  EXPECT_THAT(Create(), HasSubstr("vol-1"));
  EXPECT_EQ(Stage("n1"), "FAILED_PRECONDITION: volume vol-1 is not attached to node n1");
  EXPECT_THAT(Attach("n1"), StartsWith("OK"));
  EXPECT_EQ(Attach("n2"), "FAILED_PRECONDITION: volume vol-1 is attached to node n1");
  EXPECT_THAT(Publish(), HasSubstr("is not staged"));
  EXPECT_THAT(Stage("n1"), HasSubstr("the staging folder"));
  ASSERT_TRUE(os::MakeFolders(folder / "staged").ok());
  const std::string right = std::exchange(context, "");
  EXPECT_THAT(Stage("n1"), HasSubstr("the publish context"));
  context = right;
  EXPECT_EQ(Stage("n1"), "OK");
  EXPECT_EQ(Publish(), "OK");
  EXPECT_THAT(Call("n1", "NodeUnstageVolume", volume + staging), HasSubstr("still published"));
  EXPECT_EQ(Call("n1", "NodeUnpublishVolume", volume + target), "OK");
  EXPECT_EQ(Detach("n1"), "FAILED_PRECONDITION: volume vol-1 is still staged on node n1");
  const std::string same_place = "staging_target_path:'" + folder / "/./staged/'";
  EXPECT_EQ(Call("n1", "NodeUnstageVolume", volume + same_place), "OK");
  EXPECT_THAT(Call("n1", "DeleteVolume", volume), HasSubstr("still attached"));
  EXPECT_EQ(Detach("n1"), "OK");
  EXPECT_EQ(Call("n1", "DeleteVolume", volume), "OK");
  EXPECT_THAT(Create(), HasSubstr("vol-2"));
}

TEST_F(Sample, DetachesFromADeadNodeAndForgetsMountsThatAreLost) {
  const Options options = {.make_staging = true, .no_mounts = true};
  Start("n1");
  Start("n2", options);
  Create();
  Attach("n2");
  EXPECT_EQ(Stage("n2"), "OK");
  Start("n2", options);
  EXPECT_THAT(Detach("n2"), HasSubstr("still staged"));
  plugins.erase("n2");
  EXPECT_EQ(Detach("n2"), "OK");

  Start("n2", options);
  Attach("n2");
  EXPECT_EQ(Stage("n2"), "OK");
  rmdir((folder / "staged").c_str());
  Start("n2", options);
  EXPECT_EQ(Detach("n2"), "OK");
}

TEST_F(Sample, LogsTwoNodesOnASingleNodeVolume) {
  for (const char* node : {"n1", "n2"}) {
    Start(node, {.make_staging = true, .no_attach = true, .no_mounts = true});
  }
  Create();
  EXPECT_THAT(Attach("n1"), StartsWith("UNIMPLEMENTED"));
  EXPECT_EQ(Stage("n1"), "OK");
  EXPECT_THAT(Log(), Not(HasSubstr("violation")));
  EXPECT_EQ(Stage("n2"), "OK");
  EXPECT_THAT(Log(), HasSubstr("\"two_nodes\":true"));
}

TEST_F(Sample, WhenLaxOnlyLogs) {
  Start("n1", {.lax = true, .no_mounts = true});
  Create();
  EXPECT_EQ(Publish(), "OK");
  EXPECT_THAT(Log(), HasSubstr("\"violation\":\"volume vol-1 is not staged"));
}

TEST_F(Sample, CreatesOnceUnlessToldOtherwise) {
  Start("n1");
  EXPECT_EQ(Create(), Create());
  EXPECT_THAT(Create("a", "capacity_range{limit_bytes:1}"), StartsWith("ALREADY_EXISTS"));
  Start("n1", {.not_idempotent = true});
  EXPECT_THAT(Create(), HasSubstr("vol-2"));
}

TEST_F(Sample, FailsAsItsFileSays) {
  Start("n1");
  SetFaults("CreateVolume fail=unavailable times=2\r\n");
  EXPECT_THAT(Create(), StartsWith("UNAVAILABLE"));
  EXPECT_THAT(Create(), StartsWith("UNAVAILABLE"));
  EXPECT_THAT(Create(), StartsWith("OK"));
  SetFaults("* node=n2 after fail=ABORTED");
  EXPECT_THAT(Attach("n2"), StartsWith("ABORTED"));
  EXPECT_THAT(Attach("n1"), HasSubstr("is attached to node n2"));
  SetFaults("CreateVolume fial=ABORTED");
  EXPECT_THAT(Create(), HasSubstr("has \"fial=ABORTED\""));
}

TEST_F(Sample, DeviceNamesCollideOnlyBetweenControllers) {
  for (const char* node : {"n1", "n2"}) Start(node, {.device_names = true});
  for (const char* name : {"a", "b", "c", "d"}) Create(name);
  const auto overlap = [&](const std::string& via, const std::string& a, const std::string& b) {
    SetFaults("ControllerPublishVolume hang");
    auto first = std::async([&] { return Attach("n3", "n1", a); });
    auto second = std::async([&] { return Attach("n3", via, b); });
    for (const std::string& id : {a, b}) {
      while (!absl::StrContains(Log("started.jsonl"), id)) absl::SleepFor(absl::Milliseconds(1));
    }
    SetFaults("");
    return first.get() + second.get();
  };
  EXPECT_THAT(overlap("n1", "vol-1", "vol-2"), Not(HasSubstr("INTERNAL")));
  EXPECT_THAT(overlap("n2", "vol-3", "vol-4"), HasSubstr("/dev/sample3 is already in use"));
}

TEST_F(Sample, DemandsItsSecretAndNeverLogsIt) {
  Start("n1", {.secret = "token=hunter2"});
  EXPECT_THAT(Create(), StartsWith("UNAUTHENTICATED"));
  EXPECT_THAT(Create("a", "secrets{key:'token' value:'hunter2'}"), StartsWith("OK"));
  EXPECT_THAT(Log() + Log("started.jsonl"), Not(HasSubstr("hunter2")));
}

TEST_F(Sample, RestoresASnapshotAndExpands) {
  Start("n1");
  Create();
  ASSERT_TRUE(os::ReplaceFile(folder / "root/volumes/vol-1/file", "data").ok());
  EXPECT_THAT(Call("n1", "CreateSnapshot", "name:'s' source_volume_id:'vol-1'"),
              HasSubstr("snap-1"));
  Create("b", "volume_content_source{snapshot{snapshot_id:'snap-1'}}");
  EXPECT_EQ(Log("volumes/vol-2/file"), "data");
  EXPECT_THAT(
      Call("n1", "ControllerExpandVolume", volume + "capacity_range{required_bytes:4000000000}"),
      HasSubstr("capacity_bytes: 4000000000"));
  EXPECT_EQ(Call("n1", "DeleteVolume", "volume_id:'../snapshots'"), "OK");
  EXPECT_EQ(Log("snapshots/snap-1/file"), "data");
}

// The test stands in for a node's kernel.
class SampleDisk : public Sample {
 protected:
  void SetUp() override {
    Start("server", {.serve_disks = address, .no_node = true});
    plugins["n1"] = *Plugin::Listen(
        folder / "n1", {.root = folder / "n1-root", .node_id = "n1", .disk_server = address});
    ASSERT_THAT(Create("a", "capacity_range{required_bytes:16777216}"), HasSubstr("vol-1"));
    ASSERT_THAT(Attach("n1"), HasSubstr("vol-1@1"));
  }

  Connection Open(const std::string& device, const std::string& size = "16777216") {
    Connection disk = *Connection::Dial(address);
    EXPECT_EQ(disk.Ask(Connection::kOpenDisk, device).value_or("refused"), size);
    return disk;
  }

  static bool Request(const Connection& disk, uint32_t type, uint64_t offset, size_t length,
                      const std::string& bytes) {
    const nbd_request request = {.magic = htobe32(NBD_REQUEST_MAGIC),
                                 .type = htobe32(type),
                                 .from = htobe64(offset),
                                 .len = htobe32(length)};
    EXPECT_TRUE(
        disk.Write(std::string(reinterpret_cast<const char*>(&request), sizeof request) + bytes)
            .ok());
    return disk.Read(sizeof(nbd_reply))->substr(4, 4) == std::string(4, '\0');
  }
  static bool Write(const Connection& disk, uint64_t offset, const std::string& bytes) {
    return Request(disk, NBD_CMD_WRITE, offset, bytes.size(), bytes);
  }
  static std::string Read(const Connection& disk, uint64_t offset, size_t length) {
    return Request(disk, NBD_CMD_READ, offset, length, "") ? *disk.Read(length) : "EIO";
  }

  // A loopback address of this process's own.
  const std::string address = absl::StrCat("127.", 1 + (getpid() >> 16), ".", (getpid() >> 8) & 255,
                                           ".", getpid() & 255, ":10809");
};

TEST_F(SampleDisk, HasExt4AndIsForOneNode) {
  EXPECT_EQ(Read(Open("vol-1@1"), 1024 + 56, 2), "\x53\xef");
  EXPECT_THAT(Attach("n2"), HasSubstr("is attached to node n1"));
  EXPECT_EQ(Call("n1", "CreateVolume",
                 "name:'b' volume_capabilities{mount{} access_mode{mode:MULTI_NODE_MULTI_WRITER}}"),
            "INVALID_ARGUMENT: an ext4 disk is for a single node");
}

TEST_F(SampleDisk, ADetachShutsItsConnectionOutForGood) {
  const Connection old = Open("vol-1@1");
  EXPECT_TRUE(Write(old, 0, "first"));
  EXPECT_EQ(Detach("n1"), "OK");
  EXPECT_FALSE(Write(old, 0, "later"));
  EXPECT_EQ(Read(old, 0, 5), "EIO");
  Open("vol-1@1", "refused");
  EXPECT_THAT(Attach("n1"), HasSubstr("vol-1@2"));
  EXPECT_FALSE(Write(old, 0, "later"));
  EXPECT_EQ(Read(Open("vol-1@2"), 0, 5), "first");
}

TEST_F(SampleDisk, GrowsAndIsCopied) {
  const Connection disk = Open("vol-1@1");
  EXPECT_FALSE(Write(disk, 16 << 20, "end"));
  Call("n1", "ControllerExpandVolume", volume + "capacity_range{required_bytes:33554432}");
  Open("vol-1@1", "33554432");
  EXPECT_TRUE(Write(disk, 16 << 20, "one"));
  Call("n1", "CreateSnapshot", "name:'s' source_volume_id:'vol-1'");
  EXPECT_TRUE(Write(disk, 16 << 20, "two"));
  const std::string size = "capacity_range{required_bytes:33554432} ";
  Create("b", size + "volume_content_source{snapshot{snapshot_id:'snap-1'}}");
  Create("c", size + "volume_content_source{volume{volume_id:'vol-1'}}");
  EXPECT_TRUE(Write(disk, 16 << 20, "six"));
  Attach("n1", "n1", "vol-2");
  Attach("n1", "n1", "vol-3");
  EXPECT_EQ(Read(Open("vol-2@2", "33554432"), 16 << 20, 3), "one");
  EXPECT_EQ(Read(Open("vol-3@3", "33554432"), 16 << 20, 3), "two");
}

TEST_F(SampleDisk, IsUnavailableWithoutItsServer) {
  plugins.erase("server");
  EXPECT_THAT(Create("b"), StartsWith("UNAVAILABLE: cannot reach the disk server"));
  EXPECT_THAT(Plugin::Listen(folder / "x", {.root = folder / "x-root", .serve_disks = "nas"})
                  .status()
                  .message(),
              HasSubstr("IPV4:PORT"));
}

}  // namespace
}  // namespace shim::sample
