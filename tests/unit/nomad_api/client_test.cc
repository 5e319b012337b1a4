#include "engines/nomad/api/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/http/json.h"
#include "lib/os/file.h"
#include "support/await.h"
#include "support/fake_http.h"

namespace shim::nomad_api {
namespace {

using absl::StatusCode;
using http::Json;
using test::HttpCall;
using test::HttpReply;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

HttpReply Listing(const Json& items, const std::string& next = "") {
  return {.body = items.dump(), .headers = {{"X-Nomad-Index", "42"}, {"X-Nomad-NextToken", next}}};
}

Json Stub(const std::string& id, const std::string& plugin = "ebs") {
  return {{"ID", id},         {"Namespace", "team"}, {"PluginID", plugin}, {"ExternalID", "vol-1"},
          {"AccessMode", ""}, {"CreateIndex", 5},    {"ModifyIndex", 7}};
}

Json Placed(const std::string& id, const std::string& client, const std::string& desired = "run") {
  return {{"ID", id},
          {"Name", "zk.main[2]"},
          {"NodeID", "n1"},
          {"ClientStatus", client},
          {"DesiredStatus", desired}};
}

Json Whole() {
  Json volume = Stub("zookeeper[0]");
  volume.update({{"ReadAllocs", Json::object()},
                 {"WriteAllocs", {{"a", nullptr}, {"b", nullptr}, {"c", nullptr}}},
                 {"Allocations", {Placed("a", "running", "stop"), Placed("b", "unknown")}},
                 {"Secrets", nullptr},
                 {"Capacity", 9007199254740993},
                 {"FromALaterVersion", {1, 2}},
                 {"MountOptions", {{"FSType", "xfs"}, {"MountFlags", {"[REDACTED]"}}}}});
  return volume;
}

class NomadClient : public testing::Test {
 protected:
  void Serve(test::FakeHttpServer::Handler handler) {
    api_.reset();
    server_.emplace(std::move(handler), folder_ / "api.sock");
    Access access = AccessFrom({{"NOMAD_SECRETS_DIR", folder_.path()}});
    access.timeout = access.list_timeout = timeout_;
    api_ =
        MakeClient(loop_, access,
                   {[this] { return file_; }, [this](const std::string& id) { return seen_[id]; }});
  }
  void Answer(const HttpReply& reply) {
    Serve([reply](const HttpCall&) { return reply; });
  }

  template <typename T>
  T Await(async::Future<T> future) {
    return test::Await(loop_, std::move(future));
  }

  void Put(const std::string& name, const std::string& text) {
    ASSERT_TRUE(os::ReplaceFile(folder_ / name, text).ok());
  }
  void PutSecrets(const std::string& text) {
    file_ = std::make_shared<config::Secrets>(*config::ParseSecrets(text, "secrets.toml"));
  }
  HttpCall Last() const { return server_->calls().back(); }

  const nomad::VolumeName name_ = {"team", "zookeeper[0]"};
  absl::Duration timeout_ = absl::Seconds(30);
  const os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
  std::shared_ptr<const config::Secrets> file_ = std::make_shared<config::Secrets>();
  std::map<std::string, std::map<std::string, std::string>> seen_;
  loop::Loop loop_;
  std::optional<test::FakeHttpServer> server_;
  std::shared_ptr<nomad::Api> api_;
};

TEST_F(NomadClient, AsksForAListInOnePiece) {
  Answer(Listing({Stub("a"), Stub("b"), Stub("c", "nfs")}));
  const auto list = Await(api_->Volumes("ebs", "", {41, absl::Seconds(1)}));
  ASSERT_TRUE(list.ok()) << list.status();
  EXPECT_EQ(list->index, 42);
  ASSERT_EQ(list->volumes.size(), 2);
  EXPECT_EQ(list->volumes[1].name.ToString(), "b@team");
  EXPECT_EQ(Last().query["namespace"], "*");
  EXPECT_EQ(Last().query["index"], "41");
  EXPECT_EQ(Last().query["wait"], "1000ms");
  EXPECT_FALSE(Last().query.contains("per_page"));
}

TEST_F(NomadClient, AListIsWholeOrAnError) {
  Answer(Listing(Json::array({Stub("a")}), "more"));
  EXPECT_THAT(Await(api_->Volumes("ebs", "", {})).status().ToString(), HasSubstr("first page"));

  Answer({.body = "[]"});
  EXPECT_EQ(Await(api_->Nodes()).status().code(), StatusCode::kDataLoss);

  for (const char* body : {"", "[{\"ID\": \"n1\", \"Sta", "<html>", "{}", "[{\"ID\": \"n1\"}]"}) {
    Answer({.body = body, .headers = {{"X-Nomad-Index", "1"}}});
    EXPECT_EQ(Await(api_->Nodes()).status().code(), StatusCode::kDataLoss) << body;
  }
}

TEST_F(NomadClient, AVolumesIdStaysTextInAFilter) {
  Answer(Listing(Json::array()));
  ASSERT_TRUE(Await(api_->Volumes("ebs", "x\" or ID != \"", {})).ok());
  EXPECT_EQ(Last().query["filter"], "PluginID == \"ebs\"");
}

TEST_F(NomadClient, OnlyTheClientsWordEndsAnAllocation) {
  Answer({.body = Whole().dump()});
  const auto volume = Await(api_->ReadVolume(name_));
  ASSERT_TRUE(volume.ok()) << volume.status();
  EXPECT_EQ(Last().path, "/v1/volume/csi/zookeeper[0]");
  EXPECT_EQ(Last().query["namespace"], "team");
  const std::vector<nomad::Allocation>& claims = (*volume)->claims;
  ASSERT_EQ(claims.size(), 3);
  EXPECT_TRUE(!claims[0].ended && claims[0].told_to_stop);
  EXPECT_FALSE(claims[1].ended);
  EXPECT_TRUE(claims[2].ended && claims[2].node_id.empty());
}

TEST_F(NomadClient, AnOmissionNeverReadsAsUnused) {
  for (const char* field : {"WriteAllocs", "ReadAllocs", "Allocations", "ExternalID"}) {
    Json volume = Whole();
    volume.erase(field);
    Answer({.body = volume.dump()});
    EXPECT_THAT(Await(api_->ReadVolume(name_)).status().ToString(), HasSubstr(field));
  }
  Answer(Listing(Json::array({Placed("a", "running")})));
  EXPECT_THAT(Await(api_->AllocationsOn("n1")).status().ToString(), HasSubstr("task group"));
}

TEST_F(NomadClient, OnlyNomadCanSayThatANodeIsUnknown) {
  Answer({404, "node not found"});
  const auto node = Await(api_->ReadNode("n1", "ebs", {}));
  EXPECT_TRUE(node.ok() && !node->has_value());
  for (const HttpReply& reply : {HttpReply{404, "no route"}, HttpReply{200, "null"}}) {
    Answer(reply);
    EXPECT_FALSE(Await(api_->ReadNode("n1", "ebs", {})).ok()) << reply.body;
  }
}

TEST_F(NomadClient, NamesTheVolumeOfEachAllocation) {
  Json allocation = Placed("a", "running");
  allocation.update(
      Json::parse(R"({"Namespace": "team", "TaskGroup": "main", "Job": {"TaskGroups": [
      {"Name": "other", "Volumes": {"x": {"Type": "csi", "Source": "x"}}},
      {"Name": "main", "Volumes": {"a": {"Type": "csi", "Source": "zk", "PerAlloc": true},
                                   "b": {"Type": "host", "Source": "logs"}}}]}})"));
  Answer(Listing(Json::array({allocation})));
  const auto there = Await(api_->AllocationsOn("n1"));
  ASSERT_TRUE(there.ok()) << there.status();
  EXPECT_THAT(there->at(0).asks_for, ElementsAre(nomad::VolumeName{"team", "zk[2]"}));
}

TEST_F(NomadClient, ReadsTheTokenAnewForEachCall) {
  Answer(Listing(Json::array()));
  ASSERT_TRUE(Await(api_->Nodes()).ok());
  EXPECT_FALSE(Last().headers.contains("x-nomad-token"));
  for (const std::string token : {"first", "second"}) {
    Put("nomad_token", token + "\n");
    ASSERT_TRUE(Await(api_->Nodes()).ok());
    EXPECT_EQ(Last().headers["x-nomad-token"], token);
  }
  Put("nomad_token", "two\nlines");
  EXPECT_EQ(Await(api_->Nodes()).status().message(), "the token is not one word");
}

TEST_F(NomadClient, NamesTheMissingRight) {
  for (const HttpReply& reply :
       {HttpReply{403, ""}, HttpReply{500, "rpc error: Permission denied"}}) {
    Answer(reply);
    const absl::Status status = Await(api_->Nodes()).status();
    EXPECT_EQ(status.code(), StatusCode::kPermissionDenied);
    EXPECT_THAT(status.ToString(), HasSubstr("node:read"));
  }
}

TEST_F(NomadClient, GivesUpOnAServerThatHangsOrDrips) {
  timeout_ = absl::Milliseconds(100);
  HttpReply dripping = Listing(Json::array());
  dripping.drip_millis = 50;
  for (const HttpReply& reply : {HttpReply{.hang = true}, dripping}) {
    Answer(reply);
    EXPECT_EQ(Await(api_->Nodes()).status().code(), StatusCode::kDeadlineExceeded);
  }
}

TEST_F(NomadClient, ALeaseIsRenewedWhileEveryReadHangs) {
  Serve([](const HttpCall& call) {
    return HttpReply{.body = R"({"ModifyIndex": 9})", .hang = call.method == "GET"};
  });
  std::vector<nomad::Reply<nomad::Variable>> reads;
  reads.reserve(60);
  for (int i = 0; i < 60; ++i) reads.push_back(api_->ReadVariable("csi-shim/a", {}));
  EXPECT_EQ(Await(api_->WriteVariable("csi-shim/b", {{"format", "1"}}, 8)).value_or(0), 9);
  for (const auto& read : reads) EXPECT_FALSE(read.ready());
}

TEST_F(NomadClient, WritesOnlyByCompareAndSet) {
  Answer({409, "{}"});
  EXPECT_EQ(Await(api_->WriteVariable("csi-shim/a", {{"k", "v"}}, 0)).status().code(),
            StatusCode::kAborted);
  EXPECT_EQ(Last().query["cas"], "0");
  EXPECT_EQ(Await(api_->DeleteVariable("csi-shim/a", 7)).code(), StatusCode::kAborted);
  EXPECT_EQ(Last().query["cas"], "7");
}

TEST_F(NomadClient, RegistersEveryFieldAgainWithWhatTheSecretsFileHasNow) {
  Answer({.body = Whole().dump()});
  const nomad::Volume volume = **Await(api_->ReadVolume(name_));
  const nomad::Withheld withheld = {name_, "vol-1", {{"password"}}, volume.has_mount_flags};

  PutSecrets("secrets = { other = \"x\" }\n");
  const absl::Status refused = Await(api_->Register(name_, volume.spec, withheld));
  EXPECT_EQ(refused.code(), StatusCode::kFailedPrecondition);
  EXPECT_THAT(refused.ToString(), HasSubstr("the secret password and its mount-flags"));
  EXPECT_EQ(server_->calls().size(), 1);

  PutSecrets(R"([volumes."zookeeper[0]@team"]
                         secrets = { password = "hunter2", other = "x" }
                         mount-flags = ["noatime"])");
  ASSERT_TRUE(Await(api_->Register(name_, volume.spec, withheld)).ok());
  EXPECT_EQ(Json::parse(Last().body)["Volumes"][0], Json::parse(R"({
      "ID": "zookeeper[0]", "Namespace": "team", "PluginID": "ebs", "ExternalID": "vol-1",
      "Capacity": 9007199254740993, "FromALaterVersion": [1, 2], "Secrets": {"password": "hunter2"},
      "MountOptions": {"FSType": "xfs", "MountFlags": ["noatime"]}})"));

  Answer({500, "the plugin refuses hunter2"});
  const absl::Status failed = Await(api_->Register(name_, volume.spec, withheld));
  EXPECT_FALSE(failed.ok());
  EXPECT_THAT(failed.ToString(), Not(HasSubstr("hunter2")));
}

TEST_F(NomadClient, SecretsThatNobodySawNeedTheOperatorsWord) {
  Answer({});
  const nomad::Withheld unseen = {name_, "vol-1"};
  PutSecrets("");
  EXPECT_THAT(Await(api_->Register(name_, "{}", unseen)).ToString(), HasSubstr("secrets = {}"));
  PutSecrets("volumes.vol-1.secrets = {}");
  EXPECT_TRUE(Await(api_->Register(name_, "{}", unseen)).ok());
}

TEST_F(NomadClient, SecretsThatACallHasBroughtAreAtHandUnlessTheFileHasOthers) {
  Answer({});
  const nomad::Withheld withheld = {name_, "vol-1", std::vector<std::string>{"password", "user"}};
  EXPECT_FALSE(api_->CheckAtHand(withheld).ok());
  seen_["vol-1"] = {{"password", "old"}, {"user", "me"}};
  EXPECT_TRUE(api_->CheckAtHand(withheld).ok());
  PutSecrets("volumes.vol-1.secrets = { password = \"new\" }");
  ASSERT_TRUE(Await(api_->Register(name_, "{}", withheld)).ok());
  EXPECT_EQ(Json::parse(Last().body)["Volumes"][0]["Secrets"],
            Json::parse(R"({"password": "new", "user": "me"})"));
}

TEST_F(NomadClient, EvaluatesEachBlockedJobOnce) {
  Answer(Listing(Json::parse(R"([{"JobID": "a b"}, {"JobID": "a b"}])")));
  EXPECT_TRUE(Await(api_->EvaluateBlocked("team")).ok());
  EXPECT_EQ(server_->calls().size(), 2);
  EXPECT_EQ(Last().path, "/v1/job/a b/evaluate");
}

}  // namespace
}  // namespace shim::nomad_api
