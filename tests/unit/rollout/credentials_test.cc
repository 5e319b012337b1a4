#include "commands/rollout/credentials.h"

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "lib/http/json.h"
#include "lib/os/file.h"

namespace shim::rollout {
namespace {

class CredentialsTest : public testing::Test {
 protected:
  void Put(const std::string& name, const std::string& text) const {
    ASSERT_TRUE(os::ReplaceFile(folder_ / name, text, 0755).ok());
  }

  // "USER:PASSWORD:TOKEN", or the error.
  std::string LoginFor(const std::string& repository, const std::string& variable = "") {
    const absl::StatusOr<std::string> header =
        RegistryAuth(repository,
                     {{"DOCKER_CONFIG", folder_.path()},
                      {"PATH", folder_.path()},
                      {"DOCKER_AUTH_CONFIG", variable}},
                     [this](const std::string& line) { warned_ += line; });
    if (!header.ok()) return base::Why(header.status());
    EXPECT_EQ(header->size() % 4, 0);
    std::string text;
    EXPECT_TRUE(absl::WebSafeBase64Unescape(*header, &text));
    const http::Json auth = http::ParseJson(text).value();
    return http::Text(auth, {"username"}) + ":" + http::Text(auth, {"password"}) + ":" +
           http::Text(auth, {"identitytoken"});
  }

  std::string warned_;
  os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
};

TEST_F(CredentialsTest, EachRegistryGetsOnlyItsOwn) {
  EXPECT_EQ(LoginFor("example.com/shim"), "::");
  Put("config.json",
      "\xEF\xBB\xBF"
      R"({"auths": {"https://example.com/v2/": {"auth": "YTpiOmM="},
      "https://index.docker.io/v1/": {"auth": "aHViOmtleQ=="}}})");
  EXPECT_EQ(LoginFor("example.com/team/shim"), "a:b:c:");
  EXPECT_EQ(LoginFor("example.com:5000/shim"), "::");
  EXPECT_EQ(LoginFor("localhost/shim"), "::");
  EXPECT_EQ(LoginFor("team/shim"), "hub:key:");
}

TEST_F(CredentialsTest, AHelperIsAskedAsDockerAsksIt) {
  Put("config.json", R"({"credsStore": "absent", "credHelpers":
      {"a.example": "own", "b.example": "own", "c.example": "own", "d.example": "own"}})");
  Put("docker-credential-own", R"(#!/bin/sh
read -r server
case "$1 $server" in
  "get a.example") echo '{"Username": "a", "Secret": "hush"}' ;;
  "get b.example") echo '{"Username": "<token>", "Secret": "hush"}' ;;
  "get c.example") echo "credentials not found in native keychain"; exit 1 ;;
  *) echo hush; exit 1 ;;
esac
)");
  EXPECT_EQ(LoginFor("a.example/shim"), "a:hush:");
  EXPECT_EQ(LoginFor("b.example/shim"), "::hush");
  EXPECT_EQ(LoginFor("c.example/shim"), "::");
  EXPECT_EQ(LoginFor("d.example/shim"),
            "docker-credential-own gave no credentials: run docker login d.example");
  EXPECT_EQ(LoginFor("e.example/shim"), "cannot run docker-credential-absent, which Docker uses");
}

TEST_F(CredentialsTest, TheVariableComesFirstUnlessDockerWouldIgnoreIt) {
  Put("config.json",
      R"({"auths": {"a.example": {"auth": "YTpiOmM="}, "b.example": {"auth": "YTpiOmM="}}})");
  const std::string login = R"({"auths": {"a.example": {"auth": "aHViOmtleQ=="}})";
  EXPECT_EQ(LoginFor("a.example/shim", login + "}"), "hub:key:");
  EXPECT_EQ(LoginFor("b.example/shim", login + "}"), "a:b:c:");
  EXPECT_EQ(warned_, "");
  for (const char* end : {R"(, "credsStore": "own"})", ""}) {
    EXPECT_EQ(LoginFor("a.example/shim", login + end), "a:b:c:");
    EXPECT_THAT(std::exchange(warned_, ""),
                testing::AllOf(testing::HasSubstr("is ignored"), Not(testing::HasSubstr("aHVi"))));
  }
}

TEST_F(CredentialsTest, ABrokenFileIsNamedButNotQuoted) {
  Put("config.json", R"({"auths": hush)");
  EXPECT_THAT(LoginFor("example.com/shim"),
              testing::AllOf(testing::HasSubstr("config.json"), Not(testing::HasSubstr("hush"))));
}

}  // namespace
}  // namespace shim::rollout
