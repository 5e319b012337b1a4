#include "commands/serve/plugin_link.h"

#include "lib/base/text.h"
#include "proxy/csi/identity.h"

namespace shim::serve {
namespace {

constexpr absl::Duration kQuestionTimeout = absl::Seconds(10);
constexpr absl::Duration kGreetingPause = absl::Milliseconds(50);

template <typename T>
bool NeedsAsking(const std::optional<async::Future<absl::StatusOr<T>>>& asked) {
  return !asked || (asked->ready() && !asked->value().ok());
}

}  // namespace

PluginLink::PluginLink(async::Executor& executor, Router& router, const csi::Translator& translator,
                       PluginHost& host, Names names)
    : executor_(executor),
      router_(router),
      translator_(translator),
      host_(host),
      names_(std::move(names)) {}

async::Future<core::Answer> PluginLink::Send(const core::Request& request, absl::Duration limit) {
  return Begin(executor_, Carry(request, limit));
}

async::Task<core::Answer> PluginLink::Carry(core::Request request, absl::Duration limit) {
  if (request.method == core::Method::kPublish || request.method == core::Method::kUnpublish)
    co_await host_.EndCheck(request.target_path);
  const bool creates = request.method == core::Method::kCreate;
  csi::Outgoing sent =
      translator_.Encode(request, names_(creates ? request.name : request.volume_id));
  sent.request.timeout = limit;
  const async::Future<rpc::Response> exchange = router_.Exchange(std::move(sent.request));
  rpc::Response response = co_await exchange;
  core::Answer answer = translator_.Read(request, sent, std::move(response));
  if (!answer.ok() || sent.root.empty()) co_return answer;

  const async::Future<absl::Status> setting = host_.SetRoot(request.target_path, sent.root);
  const absl::Status set = co_await setting;
  if (set.ok()) co_return answer;
  // This code leaves the publish uncertain, so it will be undone.
  co_return core::Refusal(core::Code::kAborted,
                          "csi-shim: csi-shim.owner or csi-shim.mode cannot be applied to " +
                              request.target_path + ": " + base::Why(set));
}

void PluginLink::Forget() {
  facts_.reset();
  node_id_.reset();
  node_topology_.reset();
}

async::Task<absl::StatusOr<std::string>> PluginLink::Greet(absl::Duration limit) {
  std::string error;
  const absl::Time deadline = executor_.Now() + limit;
  while (executor_.Now() < deadline) {
    const async::Future<rpc::Response> exchange = router_.Exchange(
        {.method = csi::MethodCalled("GetPluginInfo").path, .timeout = deadline - executor_.Now()});
    const rpc::Response response = co_await exchange;
    if (!core::IsUncertain(response.status.code)) {
      core::PluginFacts facts;
      csi::ReadPluginInfo(response.body.value_or(""), facts).IgnoreError();
      co_return facts.name;
    }
    if (response.status.code != core::Code::kDeadlineExceeded) {
      error = translator_.Describe(&csi::MethodCalled("GetPluginInfo"), "", response.status.message)
                  .error;
    }
    co_await async::Sleep(kGreetingPause);
  }
  co_return absl::DeadlineExceededError(error);
}

template <typename Read>
auto PluginLink::Ask(const char* method, Read read, std::string body)
    -> async::Task<decltype(read(body))> {
  const csi::MethodFacts& facts = csi::MethodCalled(method);
  const async::Future<rpc::Response> exchange =
      router_.Exchange({.method = facts.path, .body = body, .timeout = kQuestionTimeout});
  const rpc::Response response = co_await exchange;
  if (response.ok()) co_return read(response.body.value_or(""));
  const std::string error = translator_.Describe(&facts, body, response.status.message).error;
  co_return absl::Status(response.status.code, facts.name + " failed: " + error);
}

async::Future<absl::StatusOr<core::PluginFacts>> PluginLink::Facts() {
  if (NeedsAsking(facts_)) facts_ = Begin(executor_, AskFacts());
  return *facts_;
}

async::Task<absl::StatusOr<core::PluginFacts>> PluginLink::AskFacts() {
  core::PluginFacts facts;
  const auto into_facts = [&facts](auto read) {
    return [&facts, read](const std::string& body) { return read(body, facts); };
  };
  absl::Status status = co_await Ask("GetPluginInfo", into_facts(csi::ReadPluginInfo));
  if (!status.ok()) co_return status;

  status = co_await Ask("GetPluginCapabilities", into_facts(csi::ReadPluginCapabilities));
  if (!status.ok()) co_return status;

  // One program often serves both roles, and advertises a service that this instance leaves out.
  if (facts.controller) {
    status = co_await Ask("ControllerGetCapabilities", into_facts(csi::ReadControllerCapabilities));
    facts.controller = status.ok();
    if (!status.ok() && !absl::IsUnimplemented(status)) co_return status;
  }
  status = co_await Ask("NodeGetCapabilities", into_facts(csi::ReadNodeCapabilities));
  if (!status.ok() && !absl::IsUnimplemented(status)) co_return status;
  co_return facts;
}

async::Future<absl::StatusOr<std::string>> PluginLink::NodeId() {
  if (NeedsAsking(node_id_)) node_id_ = Begin(executor_, Ask("NodeGetInfo", csi::ReadNodeInfo));
  return *node_id_;
}

async::Future<absl::StatusOr<core::Segments>> PluginLink::NodeTopology() {
  if (NeedsAsking(node_topology_))
    node_topology_ = Begin(executor_, Ask("NodeGetInfo", csi::ReadNodeTopology));
  return *node_topology_;
}

async::Future<absl::StatusOr<core::StoredVolumes>> PluginLink::ListVolumes() {
  return Begin(executor_, AskVolumes());
}

async::Task<absl::StatusOr<core::StoredVolumes>> PluginLink::AskVolumes() {
  core::StoredVolumes volumes;
  const auto add_page = [&](const std::string& body) { return csi::ReadVolumeList(body, volumes); };
  std::set<std::string> pages;
  absl::StatusOr<std::string> page = "";
  while (pages.insert(*page).second) {
    page = co_await Ask("ListVolumes", add_page, csi::ListVolumesRequest(*page));
    if (!page.ok()) co_return page.status();
  }
  co_return volumes;
}

async::Future<core::VolumeStats> PluginLink::Stats(const std::string& volume_id,
                                                   const std::string& path,
                                                   const std::string& staging_path) {
  return Begin(executor_, AskStats(csi::VolumeStatsRequest(volume_id, path, staging_path)));
}

async::Task<core::VolumeStats> PluginLink::AskStats(std::string request) {
  static constexpr char kMethod[] = "NodeGetVolumeStats";
  const auto unknown = [](std::string why) {
    return core::VolumeStats{{.unknown = std::move(why)}};
  };
  const auto asked = Facts();
  const absl::StatusOr<core::PluginFacts> facts = co_await asked;
  if (!facts.ok()) co_return unknown(base::Why(facts.status()));
  if (!facts->reports_usage && !facts->reports_condition)
    co_return unknown("the plugin lacks GET_VOLUME_STATS");
  absl::StatusOr<core::VolumeStats> stats = co_await Ask(kMethod, csi::ReadVolumeStats, request);
  if (!stats.ok()) co_return unknown(base::Why(stats.status()));
  std::optional<std::string>& words = stats->abnormal;
  if (!facts->reports_condition) words.reset();
  if (words) words = translator_.Describe(&csi::MethodCalled(kMethod), request, *words).error;
  co_return *stats;
}

}  // namespace shim::serve
