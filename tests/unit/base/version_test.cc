#include "lib/base/version.h"

#include <gtest/gtest.h>

namespace shim::base {
namespace {

TEST(ParseVersion, ReadsWhatEnginesReport) {
  EXPECT_EQ(ParseVersion("28.5.2+dfsg1"), (Version{28, 5, 2}));
  EXPECT_EQ(ParseVersion("v1.10.0-beta.1"), (Version{1, 10, 0}));
  EXPECT_EQ(ParseVersion("23.0"), (Version{23, 0, 0}));
  EXPECT_EQ(ParseVersion("1.6-rc.2"), (Version{1, 6, 0}));
}

TEST(ParseVersion, GuessesNothing) {
  for (const char* text : {"", "v", "dev", "28", "28.", "99999999999.1"}) {
    EXPECT_EQ(ParseVersion(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace shim::base
