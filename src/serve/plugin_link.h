#pragma once

#include "core/world.h"
#include "csi/translator.h"
#include "rpc/proxy.h"
#include "serve/plugin_host.h"

namespace shim::serve {

// The core's way to the plugin. It lives on the loop.
class PluginLink : public core::Plugin {
 public:
  // What else the secrets file may call a volume.
  using Names = std::function<std::vector<std::string>(const std::string& volume_id)>;

  PluginLink(flow::Executor& executor, std::shared_ptr<Mailbox> mailbox, rpc::Proxy& proxy,
             const csi::Translator& translator, PluginHost& host, Names names);

  flow::Future<core::Answer> Send(const core::Request& request, absl::Duration limit) override;
  flow::Future<absl::StatusOr<core::PluginFacts>> Facts() override;
  flow::Future<absl::StatusOr<std::string>> NodeId() override;

  // Waits for the plugin's first answer, and gives its name: empty if it answered with an error.
  flow::Task<std::optional<std::string>> Greet(absl::Duration limit);

 private:
  flow::Future<rpc::Response> Exchange(rpc::Request request);
  flow::Task<core::Answer> Carry(core::Request request, absl::Duration limit);
  flow::Task<absl::StatusOr<std::string>> Ask(const char* method);
  flow::Task<absl::StatusOr<core::PluginFacts>> AskFacts();
  flow::Task<absl::StatusOr<std::string>> AskNodeId();

  flow::Executor& executor_;
  const std::shared_ptr<Mailbox> mailbox_;
  rpc::Proxy& proxy_;
  const csi::Translator& translator_;
  PluginHost& host_;
  const Names names_;
  std::optional<flow::Future<absl::StatusOr<core::PluginFacts>>> facts_;
  std::optional<flow::Future<absl::StatusOr<std::string>>> node_id_;
};

}  // namespace shim::serve
