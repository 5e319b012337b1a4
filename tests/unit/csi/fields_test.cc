#include "proxy/csi/fields.h"

#include <gtest/gtest.h>

namespace shim::csi {
namespace {

using namespace std::string_literals;

TEST(Fields, AMapEntryWithoutItsEmptyValueEqualsOneWithIt) {
  const MethodFacts& method = MethodCalled("DeleteVolume");
  const std::string whole = "\x12\x05\x0a\x01k\x12\x00"s;
  EXPECT_EQ(Canonical(*ParseRequest(method, "\x12\x03\x0a\x01k")), whole);
  EXPECT_EQ(Canonical(*ParseRequest(method, whole)), whole);
}

TEST(Fields, AnEmptyValueThatIsSetSurvivesEncoding) {
  const core::Context map = {{"", "no key"}, {"no value", ""}, {"whole", "1"}};
  v1::CreateVolumeRequest request;
  SetMap(request, "parameters", map);
  v1::CreateVolumeRequest again;
  ASSERT_TRUE(Parse(Canonical(request), again));
  EXPECT_EQ(MapIn(again, "parameters"), map);
}

}  // namespace
}  // namespace shim::csi
