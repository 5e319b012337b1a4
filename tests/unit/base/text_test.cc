#include "lib/base/text.h"

#include <gmock/gmock.h>

namespace shim::base {
namespace {

TEST(Printable, KeepsText) {
  EXPECT_EQ(Printable("zookeeper[0] größe 日本"), "zookeeper[0] größe 日本");
}

TEST(Printable, LeavesNothingThatATerminalWouldActOn) {
  for (const std::string bad :
       {"\n", "\r", "\x1b", "\x7f", "\xc2\x9b", "\xff", "\xe2\x80", "\xc0\x8a"}) {
    EXPECT_THAT(Printable("a" + bad + "z"), testing::MatchesRegex(R"(a\\[ -~]+z)"));
  }
}

}  // namespace
}  // namespace shim::base
