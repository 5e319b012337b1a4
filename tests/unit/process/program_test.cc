#include "lib/process/program.h"

#include <gmock/gmock.h>

namespace shim::process {
namespace {

std::string Moved(const std::string& word) {
  Program program = {{word}, {{"NAME", word}}};
  MovePath(program, "/csi/csi.sock", "/own/p.sock");
  EXPECT_EQ(program.environment["NAME"], program.words.front());
  return program.words.front();
}

TEST(MovePath, ReplacesThePathHoweverItIsWritten) {
  EXPECT_EQ(Moved("/csi/csi.sock"), "/own/p.sock");
  EXPECT_EQ(Moved("--endpoint=unix:///csi/csi.sock"), "--endpoint=unix:///own/p.sock");
  EXPECT_EQ(Moved("unix://csi/csi.sock"), "unix://own/p.sock");
  EXPECT_EQ(Moved("-e/csi/csi.sock"), "-e/own/p.sock");
  EXPECT_EQ(Moved("rm /csi/csi.sock; run '/csi/csi.sock'"), "rm /own/p.sock; run '/own/p.sock'");
}

TEST(MovePath, LeavesLongerPathsAlone) {
  for (const char* word : {"/var/csi/csi.sock", "/csi/csi.socket", "/csi/csi.sock/x"}) {
    EXPECT_EQ(Moved(word), word);
  }
}

}  // namespace
}  // namespace shim::process
