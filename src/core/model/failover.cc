#include "core/model/failover.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

namespace shim::core {
namespace {

constexpr char kFormat[] = "1";
constexpr size_t kLongestError = 1000;
constexpr std::array kProofs = {"detach", "fence-url", "operator", "time"};
constexpr std::array kStates = {"asked", "begun", "fenced", "moved", "over"};

template <typename Enum, typename Words>
bool ParseWord(const std::string& word, const Words& words, Enum& value) {
  const auto found = std::ranges::find(words, word);
  value = static_cast<Enum>(found - words.begin());
  return found != words.end();
}

}  // namespace

std::string Name(Proof proof) { return kProofs.at(static_cast<size_t>(proof)); }

std::string Failover::NameFor(const std::string& volume_id, const std::string& node_id,
                              int64_t outage) {
  return absl::StrCat(volume_id, " ", node_id, " ", outage);
}

Failover Failover::Renewed(const Failover& decided) const {
  Failover renewed = *this;
  // The node has been back since, and may have mounted this volume or another.
  if (outage != decided.outage) {
    renewed.node_off = false;
    renewed.state = std::min(state, State::kBegun);
  }
  renewed.outage = decided.outage;
  renewed.proof = decided.proof;
  return renewed;
}

std::map<std::string, std::string> Encode(const Failover& failover) {
  return {{"format", kFormat},
          {"name", failover.name},
          {"volume_id", failover.volume_id},
          {"volume", failover.volume_name},
          {"node_id", failover.node_id},
          {"csi_node_id", failover.csi_node},
          {"node", failover.node_name},
          {"outage", absl::StrCat(failover.outage)},
          {"proof", Name(failover.proof)},
          {"down_since", absl::FormatTime(failover.down_since, absl::UTCTimeZone())},
          {"record", failover.record},
          {"state", kStates.at(static_cast<size_t>(failover.state))},
          {"node_off", failover.node_off ? "true" : "false"},
          {"error", failover.error.substr(0, kLongestError)},
          {"took", absl::FormatDuration(failover.took)}};
}

absl::StatusOr<Failover> DecodeFailover(std::map<std::string, std::string> items) {
  if (items["format"] != kFormat) {
    return absl::UnimplementedError("it has format \"" + items["format"] +
                                    "\", and this shim reads " + kFormat);
  }
  Failover failover = {.volume_id = items["volume_id"],
                       .volume_name = items["volume"],
                       .node_id = items["node_id"],
                       .csi_node = items["csi_node_id"],
                       .node_name = items["node"],
                       .record = items["record"],
                       .node_off = items["node_off"] == "true",
                       .error = items["error"],
                       .name = items["name"]};
  if (failover.volume_id.empty() || failover.node_id.empty() || failover.name.empty() ||
      !ParseWord(items["proof"], kProofs, failover.proof) ||
      !ParseWord(items["state"], kStates, failover.state) ||
      !absl::SimpleAtoi(items["outage"], &failover.outage) ||
      !absl::ParseDuration(items["took"], &failover.took) ||
      !absl::ParseTime(absl::RFC3339_full, items["down_since"], &failover.down_since, nullptr)) {
    return absl::DataLossError("it is not a whole record of a failover");
  }
  return failover;
}

}  // namespace shim::core
