#include "fixture.h"

namespace shim::wrap {
namespace {

std::string ConfigError(const std::string& text) {
  const absl::Status status = ParsePluginConfig(text, "config.json").status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
  return base::Why(status);
}

TEST(PluginConfig, ReadsAsDockerReadsIt) {
  const Json clean = Parse(R"({"propagatedMount": "/p", "env": [{"name": "A"}], "linux": {}})");
  for (const char* text :
       {R"({"PropagatedMount": "/p", "Env": [{"NAME": "A", "Value": null}], "Linux": {}})",
        "\xEF\xBB\xBF{\"propagatedmount\": \"/p\",\r\n\"env\": [null, {\"name\": \"A\"}],\r\n"
        "\"linux\": {\"devices\": null}, \"rootfs\": {\"type\": \"layers\"}}\r\n"}) {
    EXPECT_EQ(ParsePluginConfig(text, "config.json").value(), clean);
  }
}

TEST(PluginConfig, AMistakeIsNamedWithItsLine) {
  EXPECT_EQ(ConfigError("{\"env\": [{\"name\": \"A\"},\n{\"name\": \"B\",\n\"setable\": []}]}"),
            "config.json:3: unknown key \"setable\": the nearest is \"settable\"");
  EXPECT_EQ(ConfigError("{\"env\": [{\"value\": \"\"},\n{\"value\": 5}]}"),
            "config.json:2: env/1/value: expected a string in quotes");
  EXPECT_EQ(ConfigError("{\n\"entrypoint\": [1]}"),
            "config.json:2: entrypoint/0: expected a string in quotes");
  EXPECT_EQ(ConfigError("{\"Env\": [],\n\"env\": []}"), "config.json:2: env is given twice");
  EXPECT_EQ(ConfigError("{\n\"env\": [],\n}"), "config.json: not valid JSON on line 3");
  EXPECT_EQ(ConfigError("[]"), "config.json:1: expected an object");
}

TEST(PluginConfig, WhatANewerDockerKnowsIsKept) {
  EXPECT_EQ(NormalPluginConfig(Parse(R"({"Novel": 1, "WorkDir": "/"})")).value(),
            Parse(R"({"Novel": 1, "workdir": "/"})"));
}

}  // namespace
}  // namespace shim::wrap
