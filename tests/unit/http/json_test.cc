#include "lib/http/json.h"

#include <gtest/gtest.h>

namespace shim::http {
namespace {

TEST(Json, ErrorsGiveTheLineAndNoText) {
  EXPECT_EQ(ParseJson("{\n\"a\": hush}").status().message(), "not valid JSON on line 2");
  EXPECT_EQ(ParseJson("[1,").status().message(), "JSON ends too soon on line 1");
  EXPECT_FALSE(ParseJson("{} {}").ok());
}

TEST(Json, DepthHasALimit) {
  const auto nested = [](size_t n) { return std::string(n, '[') + std::string(n, ']'); };
  EXPECT_TRUE(ParseJson(nested(kMaxJsonDepth)).ok());
  EXPECT_EQ(ParseJson(nested(1000000)).status().message(), "JSON is nested more than 64 deep");
}

TEST(Json, VisitsOnlyTheNamedList) {
  std::vector<std::string> seen;
  const auto note = [&](const Json& item) { seen.push_back(Dump(item)); };
  const auto rest =
      VisitList(R"({"Volumes": [{"a": [1]}, 2], "Warnings": ["w"]})", "Volumes", note);
  EXPECT_EQ(seen, (std::vector<std::string>{R"({"a":[1]})", "2"}));
  EXPECT_EQ(Texts(*rest, {"Warnings"}), std::vector<std::string>{"w"});
}

TEST(Json, AMissingListIsNotAnEmptyOne) {
  const auto ignore = [](const Json&) {};
  EXPECT_TRUE(VisitList(R"({"Volumes": null})", "Volumes", ignore).ok());
  EXPECT_FALSE(VisitList("{}", "Volumes", ignore).ok());
  EXPECT_FALSE(VisitList("{}", "", ignore).ok());
  EXPECT_FALSE(VisitList("", "", ignore).ok());
}

TEST(Json, AValueOfAnotherTypeReadsAsEmpty) {
  const Json value = *ParseJson(R"({"a": {"b": "text", "n": 3}})");
  EXPECT_EQ(Text(value, {"a", "b"}), "text");
  EXPECT_EQ(Text(value, {"a", "n"}), "");
  EXPECT_EQ(Number(value, {"a", "b", "c"}), 0);
  EXPECT_TRUE(Items(value, {"a"}).empty());
  EXPECT_EQ(Dump("\xFF"), "\"\xEF\xBF\xBD\"");
}

}  // namespace
}  // namespace shim::http
