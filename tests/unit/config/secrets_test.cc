#include "proxy/config/secrets.h"

#include <gmock/gmock.h>

#include "lib/base/text.h"

namespace shim::config {
namespace {

TEST(Secrets, AVolumesOwnBeatThoseForAll) {
  const absl::StatusOr<Secrets> file = ParseSecrets(R"(
    secrets = { userKey = "common" }
    [volumes."zookeeper[0]"]
    secrets = {}
    [volumes.vol-1]
    mount-flags = ["noatime"]
  )",
                                                    "secrets.toml");
  ASSERT_TRUE(file.ok()) << file.status();
  EXPECT_EQ(file->For({"other"}).secrets.value().at("userKey"), "common");
  EXPECT_FALSE(file->For({"other"}).mount_flags.has_value());
  const VolumeSecrets both = file->For({"vol-1", "zookeeper[0]"});
  EXPECT_TRUE(both.secrets.value().empty());
  EXPECT_EQ(both.mount_flags, std::vector<std::string>{"noatime"});
}

TEST(Secrets, NoErrorQuotesOne) {
  for (const char* text : {"[secrets]\nkey = hunter2", "[secrets]\nkey = \"hunter2", "\nhunter2",
                           "[secrets]\nkey = ['hunter2']", "\nsecrets = 'hunter2'",
                           "\nmount-flags = ['hunter2', 1]", "\nsecret = 'hunter2'"}) {
    const std::string error = base::Why(ParseSecrets(text, "secrets.toml").status());
    EXPECT_THAT(error, testing::StartsWith("secrets.toml:2: ")) << text;
    EXPECT_THAT(error, testing::Not(testing::HasSubstr("hunter")));
  }
}

}  // namespace
}  // namespace shim::config
