#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "commands/wrap/plugin_config.h"
#include "commands/wrap/wrap.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::wrap {

using ::testing::HasSubstr;
using Words = std::vector<std::string>;

inline Json Parse(const std::string& text) { return http::ParseJson(text).value(); }
inline std::string Slurp(const std::string& path) { return os::ReadFile(path, 1 << 20).value(); }

inline void Put(const std::string& path, const std::string& text, mode_t mode = 0644) {
  ASSERT_TRUE(os::MakeFolders(os::Parent(path)).ok());
  ASSERT_TRUE(os::ReplaceFile(path, text, mode).ok());
}

// The first bytes of a program for this processor.
inline std::string NativeProgram() {
  std::string head(20, '\0');
  std::ifstream("/proc/self/exe").read(head.data(), std::ssize(head));
  return head;
}

// A plugin folder at `source_`, whose plugin takes its socket from a variable.
class WrapTest : public testing::Test {
 protected:
  WrapTest() {
    Put(source_ + "/rootfs/bin/plugin", NativeProgram(), 0755);
    Configure("{}");
  }

  void Configure(const std::string& changes) const {
    Json config = Parse(R"({
      "entrypoint": ["/bin/plugin"], "propagatedMount": "/data/published",
      "interface": {"socket": "own.sock", "types": ["docker.csinode/1.0"]},
      "env": [{"name": "CSI_ENDPOINT", "value": "unix:///run/docker/plugins/own.sock"},
              {"name": "TOKEN", "settable": ["value"]}]})");
    config.merge_patch(Parse(changes));
    Put(source_ + "/config.json", http::Dump(config));
  }

  absl::Status Do(const Request& request) { return wrap::Run(request, {said_, said_}); }

  os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
  std::string source_ = folder_ / "source";
  std::ostringstream said_;
};

}  // namespace shim::wrap
