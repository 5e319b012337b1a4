#include "lib/docker/client.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "lib/docker/own_image.h"
#include "lib/os/file.h"
#include "support/fake_http.h"

namespace shim::docker {
namespace {

using test::FakeHttpServer;
using test::HttpCall;
using test::HttpReply;

TEST(Docker, IsFoundAsItsOwnCommandFindsIt) {
  const auto found = [](const std::map<std::string, std::string>& environment) {
    return FindEndpoint("", environment)->ToString();
  };
  EXPECT_EQ(found({}), "unix:///var/run/docker.sock");
  EXPECT_EQ(found({{"DOCKER_HOST", "tcp://a"}}), "http://a:2375");
  EXPECT_EQ(found({{"DOCKER_HOST", "a:80"}}), "http://a:80");
  EXPECT_EQ(found({{"DOCKER_HOST", "tcp://a"}, {"DOCKER_TLS_VERIFY", "1"}}), "https://a:2376");
  EXPECT_TRUE(absl::IsInvalidArgument(FindEndpoint("fd://", {}).status()));
}

TEST(Docker, IsReachedThroughSsh) {
  using Words = std::vector<std::string>;
  EXPECT_EQ(FindEndpoint("ssh://me@a:22", {})->command,
            (Words{"ssh", "-T", "--", "ssh://me@a:22", "docker system dial-stdio"}));
  EXPECT_EQ(FindEndpoint("ssh://a/run/a b.sock", {})->command.back(),
            "docker --host 'unix:///run/a b.sock' system dial-stdio");
  const absl::Status refused = FindEndpoint("ssh://me:secret@a", {}).status();
  EXPECT_TRUE(absl::IsInvalidArgument(refused));
  EXPECT_EQ(refused.message().find("secret"), std::string::npos);

  const std::string server =
      R"(read -r _ target _; sed -n '/^.$/q'; printf 'HTTP/1.1 200 OK\r\n\r\n"%s"' "$target")";
  const Client docker({.host = "a", .command = {"sh", "-c", server}});
  EXPECT_EQ(http::Text(docker.Get("/info").value()), "/v1.44/info");
  EXPECT_EQ(Client({.host = "a", .command = {"absent"}}).Get("/info").status().message(),
            "absent://a: cannot run absent: No such file or directory");
}

TEST(Docker, IsFoundThroughAContext) {
  const os::TemporaryFolder folder = *os::TemporaryFolder::Make();
  const auto put = [&](const std::string& path, const http::Json& json) {
    ASSERT_TRUE(os::MakeFolders(os::Parent(folder / path)).ok());
    ASSERT_TRUE(os::ReplaceFile(folder / path, http::Dump(json)).ok());
  };
  for (const auto& [name, host] : std::map<std::string, std::string>{
           {"own", "unix:///run/own.sock"}, {"far", "tcp://a"}, {"pipe", "npipe://a"}}) {
    put("contexts/meta/id-" + name + "/meta.json",
        {{"Name", name}, {"Endpoints", {{"docker", {{"Host", host}}}}}});
  }
  put("contexts/tls/id-far/docker/ca.pem", "");
  put("config.json", {{"currentContext", "own"}});
  const auto found = [&](std::map<std::string, std::string> environment) {
    environment["DOCKER_CONFIG"] = folder.path();
    const absl::StatusOr<http::Endpoint> endpoint = FindEndpoint("", environment);
    return endpoint.ok() ? endpoint->ToString() : std::string(endpoint.status().message());
  };
  EXPECT_EQ(found({}), "unix:///run/own.sock");
  EXPECT_EQ(found({{"DOCKER_CONTEXT", "far"}}), "https://a:2376");
  EXPECT_EQ(found({{"DOCKER_CONTEXT", "default"}}), "unix:///var/run/docker.sock");
  EXPECT_EQ(found({{"DOCKER_CONTEXT", "far"}, {"DOCKER_HOST", "tcp://b"}}), "http://b:2375");
  EXPECT_TRUE(found({{"DOCKER_CONTEXT", "pipe"}}).ends_with("set DOCKER_CONTEXT=default"));
  EXPECT_TRUE(found({{"DOCKER_CONTEXT", "absent"}}).ends_with("see docker context ls"));
}

TEST(Docker, AnOlderEngineIsSpokenToInItsVersion) {
  const FakeHttpServer server([](const HttpCall& call) -> HttpReply {
    if (call.path == "/v1.42/info") return {.body = R"({"Name": "a"})"};
    return {400, R"({"message": "client version 1.44 is too new"})", {{"Api-Version", "1.42"}}};
  });
  const Client docker(*http::ParseEndpoint(server.url()));
  for (int i = 0; i < 2; ++i) EXPECT_EQ(http::Text(*docker.Get("/info"), {"Name"}), "a");
  EXPECT_EQ(server.calls().size(), 3);
}

TEST(Docker, ASpecIsPostedBackAtTheEnginesOwnVersion) {
  const FakeHttpServer server([](const HttpCall&) {
    return HttpReply{.body = "{}", .headers = {{"Api-Version", "1.52"}}};
  });
  const Client docker(*http::ParseEndpoint(server.url()));
  const Client own = docker.AtOwnVersion().value();
  EXPECT_TRUE(own.Post("/services/a/update", own.Get("/services/a").value()).ok());
  EXPECT_TRUE(docker.Get("/info").ok());
  std::vector<std::string> paths;
  for (const HttpCall& call : server.calls()) paths.push_back(call.path);
  EXPECT_EQ(paths, (decltype(paths){"/v1.44/_ping", "/v1.52/services/a", "/v1.52/services/a/update",
                                    "/v1.44/info"}));
  docker.Cancel();
  EXPECT_TRUE(absl::IsCancelled(own.Get("/services/a").status()));
}

TEST(Docker, ASpecIsPostedAtNoOtherVersion) {
  const FakeHttpServer downgraded([](const HttpCall& call) -> HttpReply {
    if (call.path.starts_with("/v1.44")) return {.headers = {{"Api-Version", "1.52"}}};
    return {400, R"({"message": "client version 1.52 is too new"})", {{"Api-Version", "1.51"}}};
  });
  const Client own = Client(*http::ParseEndpoint(downgraded.url())).AtOwnVersion().value();
  EXPECT_EQ(own.Post("/services/a/update").status().message(), "client version 1.52 is too new");

  const FakeHttpServer silent([](const HttpCall&) { return HttpReply{.body = "OK"}; });
  EXPECT_FALSE(Client(*http::ParseEndpoint(silent.url())).AtOwnVersion().ok());
}

TEST(Docker, AnErrorHasTheEnginesWords) {
  const FakeHttpServer server([](const HttpCall&) {
    return HttpReply{503, R"({"message": "not a swarm manager"})"};
  });
  EXPECT_EQ(Client(*http::ParseEndpoint(server.url())).Get("/nodes").status(),
            absl::UnavailableError("not a swarm manager"));
}

TEST(Docker, ImportsThisProgramAndSeesALateError) {
  const FakeHttpServer server([](const HttpCall&) {
    return HttpReply{.body = "{\"status\": \"Importing\"}\r\n{\"error\": \"disk full\"}\r\n"};
  });
  EXPECT_EQ(ImportOwnImage(Client(*http::ParseEndpoint(server.url())), "holder:1").message(),
            "cannot import holder:1: disk full");
  std::map<std::string, uintmax_t> sizes;
  const auto note = [&](const tar::Entry& entry, const tar::Source&) {
    sizes[entry.path] = entry.size;
    return absl::OkStatus();
  };
  ASSERT_TRUE(tar::ReadArchive(tar::TextSource(server.calls().at(0).body), note).ok());
  EXPECT_EQ(sizes, (decltype(sizes){{"csi-shim", std::filesystem::file_size("/proc/self/exe")}}));
}

}  // namespace
}  // namespace shim::docker
