#pragma once

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "commands/inspect/inventory.h"

namespace shim::inspect {

// A shim on the manager a of a swarm that also has the worker b, with a fresh view.
inline constexpr char kOnManager[] = R"(
  shims { plugin: "disks" running: true node: "a" node_id: "i-a" engine: "swarm" sees_cluster: true
          engine_version: "28.5.2" controller: true attaches: true now { seconds: 100 }
          seen { seconds: 100 } controllers_need_plugin: true }
  nodes { name: "a" engine_id: "aaaaaaaaaaaa" csi_id: "i-a" up: true controller: true self: true }
  nodes { name: "b" engine_id: "bbbbbbbbbbbb" csi_id: "i-b" up: true })";

inline constexpr char kOnWorker[] = R"(
  shims { plugin: "disks" running: true node: "b" engine: "swarm" node_only: true ask_hosts: "a"
          attaches: true }
  nodes { name: "b" up: true self: true })";

// The volume "data", with these further fields.
inline std::string Data(const std::string& fields = "") {
  return R"( volumes { volume_id: "vol-1" name: "data" )" + fields + "}";
}

inline ShimReport ShimReportOf(const std::string& text) {
  ShimReport source;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &source.report)) << text;
  return source;
}

inline std::vector<Plugin> Seen(const std::string& text) { return {Join({ShimReportOf(text)})}; }

}  // namespace shim::inspect
