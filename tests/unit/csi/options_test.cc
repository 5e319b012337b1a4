#include "proxy/csi/options.h"

#include <gmock/gmock.h>

namespace shim::csi {
namespace {

absl::StatusOr<Options> Parsed(const std::string& key, const std::string& value) {
  return ParseOptions(core::Context{{"csi-shim." + key, value}});
}

TEST(Options, AnOwnerIsWrittenAsForChown) {
  EXPECT_EQ(Parsed("owner", " 1:2 ")->root.group, 2);
  EXPECT_EQ(Parsed("owner", "1")->root.group, std::nullopt);
  EXPECT_EQ(Parsed("owner", ":2")->root.user, std::nullopt);
  for (const char* wrong : {"1:", "-1", "1:2:3", "4294967295", "root"}) {
    EXPECT_FALSE(Parsed("owner", wrong).ok()) << wrong;
  }
}

TEST(Options, ACommaInQuotesBelongsToItsFlag) {
  EXPECT_THAT(Parsed("mount-flags", R"(ro, context="s0:c1,c2",,)")->mount_flags,
              testing::ElementsAre("ro", R"(context="s0:c1,c2")"));
}

TEST(Options, ASourceIsNeverTakenForNone) {
  EXPECT_EQ(Parsed("from-snapshot", " nightly ")->provision.from_snapshot, "nightly");
  for (const char* key : {"from-snapshot", "from-volume", "import", "keep"})
    EXPECT_FALSE(Parsed(key, "").ok()) << key;
  EXPECT_THAT(Parsed("from-snapshots", "a").status().ToString(),
              testing::EndsWith("csi-shim.from-snapshot"));
  EXPECT_FALSE(
      ParseOptions(core::Context{{"csi-shim.import", "a"}, {"csi-shim.from-volume", "b"}}).ok());
  EXPECT_FALSE(
      ParseOptions(core::Context{{"csi-shim.import", "a"}, {"csi-shim.keep", "false"}}).ok());
}

TEST(Options, MountFlagsThatAreTooLongAreRefusedUnquoted) {
  EXPECT_EQ(Parsed("mount-flags", std::string(kMaxOptionBytes + 1, 'x')).status().message(),
            "csi-shim.mount-flags has more than 4096 bytes");
}

}  // namespace
}  // namespace shim::csi
