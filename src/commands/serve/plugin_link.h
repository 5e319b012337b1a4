#pragma once

#include "commands/serve/plugin_host.h"
#include "commands/serve/router.h"
#include "core/ports/plugin.h"
#include "proxy/csi/translator.h"

namespace shim::serve {

// The core's way to the plugin. It lives on the loop.
class PluginLink : public core::Plugin {
 public:
  // What else the secrets file may call a volume.
  using Names = std::function<std::vector<std::string>(const std::string& volume_id)>;

  PluginLink(async::Executor& executor, Router& router, const csi::Translator& translator,
             PluginHost& host, Names names);

  async::Future<core::Answer> Send(const core::Request& request, absl::Duration limit) override;
  core::Request AsReceived(const core::Request& create) override {
    return translator_.AsReceived(create);
  }
  core::NewVolume VolumeIn(const core::Request& create, const core::Answer& answer) override {
    return csi::Translator::NewVolumeIn(create, answer);
  }
  async::Future<absl::StatusOr<core::PluginFacts>> Facts() override;
  async::Future<absl::StatusOr<std::string>> NodeId() override;
  async::Future<absl::StatusOr<core::Segments>> NodeTopology() override;
  void ChangeNodeInfo() override { router_.ChangeNodeInfo(); }
  async::Future<absl::StatusOr<core::StoredVolumes>> ListVolumes() override;
  async::Future<core::VolumeStats> Stats(const std::string& volume_id, const std::string& path,
                                         const std::string& staging_path) override;

  // Waits for the plugin's first answer, and gives its name: empty if it answered with an error.
  // If it only ever says "not now", the status has its last words.
  async::Task<absl::StatusOr<std::string>> Greet(absl::Duration limit);

  // Whatever answers next may be another plugin.
  void Forget();

 private:
  async::Task<core::Answer> Carry(core::Request request, absl::Duration limit);
  // Gives what `read` makes of the answer, or else the call's error.
  template <typename Read>
  auto Ask(const char* method, Read read, std::string body = "")
      -> async::Task<decltype(read(body))>;
  async::Task<absl::StatusOr<core::PluginFacts>> AskFacts();
  async::Task<absl::StatusOr<core::StoredVolumes>> AskVolumes();
  async::Task<core::VolumeStats> AskStats(std::string request);

  async::Executor& executor_;
  Router& router_;
  const csi::Translator& translator_;
  PluginHost& host_;
  const Names names_;
  std::optional<async::Future<absl::StatusOr<core::PluginFacts>>> facts_;
  std::optional<async::Future<absl::StatusOr<std::string>>> node_id_;
  std::optional<async::Future<absl::StatusOr<core::Segments>>> node_topology_;
};

}  // namespace shim::serve
