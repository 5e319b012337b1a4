// Each .txt file below this folder is a story: commands after ">", and under each what then
// happens, with the time in seconds. REWRITE=1 writes what happens now into the files; read the
// difference.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "scenarios/fixture.h"

namespace shim::sim {
namespace {

constexpr char kScenarioFolder[] = SOURCE_DIR "/tests/scenarios/";

std::set<std::string> ScenarioFiles() {
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(kScenarioFolder)) {
    if (entry.path().extension() != ".txt" || entry.path().stem() == "CMakeLists") continue;
    files.insert(entry.path().lexically_relative(kScenarioFolder).replace_extension());
  }
  return files;
}

class Scenario : public testing::TestWithParam<std::string> {};

TEST_P(Scenario, PlaysAsWritten) {
  const std::string path = kScenarioFolder + GetParam() + ".txt";
  std::stringstream written;
  written << std::ifstream(path).rdbuf();
  const std::string played = Play(written.str());
  EXPECT_THAT(played, testing::Not(testing::HasSubstr("FAILED: ")));
  if (std::getenv("REWRITE") != nullptr) {
    std::ofstream(path) << played;
  } else {
    EXPECT_EQ(written.str(), played);
  }
}

INSTANTIATE_TEST_SUITE_P(, Scenario, testing::ValuesIn(ScenarioFiles()), [](const auto& test) {
  std::string name = test.param;
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '/' || c == '-'; }, '_');
  return name;
});

}  // namespace
}  // namespace shim::sim
