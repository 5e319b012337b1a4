#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "commands/serve/mailbox.h"
#include "core/core.h"
#include "lib/rpc/proxy.h"
#include "proxy/csi/translator.h"

namespace shim::serve {

// Large changing calls are refused while those that wait hold this much.
inline constexpr size_t kMaxWaitingBytes = 256 << 20;

// Takes the engine's calls. Those that change something go to the core, on the loop. All others
// go on to the plugin from gRPC's thread.
class Router {
 public:
  // Must be safe on any thread, and must not block.
  struct Observers {
    std::function<void(const core::Event&)> notable;  // A method's first call, and failures.
    std::function<void(const core::Event&)> routine;  // Other calls that changed nothing.
    std::function<void(bool connected)> connection;
  };

  // An engine that `asks_once` keeps whatever its first Probe and capability calls gave it, so it
  // is never told that they failed.
  Router(async::Executor& executor, std::shared_ptr<Mailbox> mailbox, const std::string& upstream,
         const csi::Translator& translator, Observers observers, bool asks_once);

  rpc::Proxy& proxy() { return proxy_; }
  // Sends one call to the plugin. The future is resolved on the loop.
  async::Future<rpc::Response> Exchange(rpc::Request request);

  // On the loop. Until then, calls that need the core or the translator are held. `sentinel`
  // is the ID of a volume that the shim registers with the engine and the plugin does not have.
  void Open(core::Core& core, std::string sentinel);
  // As core::Plugin has it.
  void ChangeNodeInfo() { node_info_->change_due = true; }

  bool HasBeenCalled() const { return called_; }
  // An engine makes other calls only once a probe has found the plugin healthy.
  bool IsPastProbes() const { return past_probes_; }

 private:
  using CallPtr = std::shared_ptr<rpc::Call>;
  struct NodeInfo {
    std::atomic<bool> change_due;
    std::atomic<bool> altered;
  };

  rpc::Route Arrived(const std::string& path);
  void Ended(const rpc::Passed& call);
  void Take(const CallPtr& call);
  void TellNodeInfo(const CallPtr& call, const csi::MethodFacts& method);
  void WhenOpen(const CallPtr& call, std::function<void()> work);
  std::shared_ptr<void> Reserve(size_t bytes);
  void Change(const CallPtr& call, const csi::MethodFacts& method, std::shared_ptr<void> room);
  async::Task<> Handshake(CallPtr call, const csi::MethodFacts& method);
  void LookUp(const CallPtr& call, const csi::MethodFacts& method);
  void Refuse(rpc::Call& call, const csi::MethodFacts& method, const char* cause,
              const absl::Status& why) const;

  async::Executor& executor_;
  const bool asks_once_;
  const std::shared_ptr<Mailbox> mailbox_;
  const csi::Translator& translator_;
  const Observers observers_;
  const std::shared_ptr<std::atomic<size_t>> waiting_bytes_ =
      std::make_shared<std::atomic<size_t>>();
  const std::shared_ptr<NodeInfo> node_info_ = std::make_shared<NodeInfo>();
  core::Core* core_ = nullptr;
  bool claims_attach_ = false;
  std::string sentinel_;
  std::atomic<bool> open_ = false;  // Publishes the three above.
  std::atomic<bool> called_ = false;
  std::atomic<bool> past_probes_ = false;
  std::map<uint64_t, std::function<void()>> held_;
  uint64_t arrivals_ = 0;
  bool connected_early_ = false;
  std::mutex seen_mutex_;
  std::set<std::string> seen_;  // The methods that have been called.
  rpc::Proxy proxy_;            // Last, because its hooks use the rest.
};

}  // namespace shim::serve
