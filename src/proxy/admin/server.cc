#include "proxy/admin/server.h"

#include <absl/synchronization/notification.h>

#include <filesystem>
#include <future>
#include <thread>

#include "core/model/places.h"
#include "core/ports/plugin.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/socket.h"
#include "lib/rpc/server.h"
#include "proxy/admin/conversion.h"
#include "proxy/admin/self_check.h"
#include "proxy/admin/sockets.h"

namespace shim::admin {
namespace {

constexpr absl::Duration kSocketCheck = absl::Seconds(2);
constexpr absl::Duration kAskAgain = absl::Minutes(1);
// A plugin that hangs is just when `status` is needed.
constexpr absl::Duration kPluginTimeout = absl::Seconds(1);

constexpr char kNoAnswerYet[] = "the plugin has not answered yet";

struct Observation {
  std::optional<core::Report> report;
  std::optional<core::PluginFacts> facts;
  std::string node_id;
  std::shared_ptr<const core::MountTable> mounts;
  bool engine_has_called = false;
  core::Policy policy;
  core::Report annotations;  // Without a core.
};

template <typename T>
async::Task<> Deliver(async::Task<T> task, std::shared_ptr<std::promise<T>> promise) {
  T result = co_await std::move(task);
  promise->set_value(std::move(result));
}

// The trace is named from the state folder if it is in there, since the host sees both elsewhere.
std::string TraceName(const config::Settings& settings) {
  const std::string folder = settings.state_dir + "/";
  const std::string path =
      settings.trace.empty() ? trace::DefaultPath(settings.state_dir) : settings.trace;
  std::error_code ignored;
  return path.starts_with(folder) ? path.substr(folder.size())
                                  : std::filesystem::absolute(path, ignored).string();
}

}  // namespace

api::Offers OffersOf(const core::PluginFacts& facts, const core::Policy& policy) {
  api::Offers offers;
  offers.set_usage(facts.reports_usage);
  offers.set_size_is_nominal(policy.size_is_nominal);
  offers.set_resize((facts.controller_expands || facts.node_expands) && !policy.size_is_nominal &&
                    !policy.hidden.resize);
  offers.set_online_resize(offers.resize() && !facts.expands_offline_only);
  offers.set_snapshots(facts.snapshots && !policy.hidden.snapshots);
  offers.set_clones(facts.clones && !policy.hidden.clones);
  for (const std::string& option : policy.snapshot_options)
    offers.add_snapshot_options(Utf8(option));
  for (const std::string& option : policy.place_options) offers.add_place_options(Utf8(option));
  offers.set_restore_drops_owners(!policy.restore_owners_flag.empty());
  offers.set_restore_owners_flag(Utf8(policy.restore_owners_flag));
  offers.set_snapshots_copy_files(policy.snapshots_copy_files);
  return offers;
}

class Server::State {
 public:
  explicit State(Subject subject) : shim_(std::move(subject)) {
    KeepListening();
    listener_ = std::thread([this] {
      while (!stopping_.WaitForNotificationWithTimeout(kSocketCheck)) KeepListening();
    });
  }

  ~State() {
    stopping_.Notify();
    listener_.join();
  }

 private:
  struct Listening {
    std::string path;
    os::Descriptor lock;
    os::ShortPath name;
    std::unique_ptr<rpc::Server> server;
  };

  void KeepListening() {
    if (listening_ && os::Exists(listening_->path)) return;
    listening_.reset();
    const absl::Status status = Listen();
    if (!std::exchange(failing_, !status.ok()) && failing_) {
      shim_.trace.Write(
          {.event = "notice",
           .reason = "status and the other commands cannot reach this shim: " + base::Why(status),
           .cause = "admin"});
    }
  }

  absl::Status Listen() {
    RETURN_IF_ERROR(os::MakeFolders(shim_.settings.state_dir));
    for (const SocketPaths& paths : SocketsIn(shim_.settings.state_dir)) {
      absl::StatusOr<os::Descriptor> lock = os::TryLock(paths.lock);
      if (absl::IsUnavailable(lock.status())) continue;
      RETURN_IF_ERROR(lock.status());
      ASSIGN_OR_RETURN(os::ShortPath name, os::Shorten(paths.socket));
      const auto handler = [this](const std::shared_ptr<rpc::Call>& call) {
        absl::StatusOr<std::string> body = Handle(*call);
        call->Answer(body.ok() ? rpc::Success(*std::move(body)) : rpc::Failure(body.status()));
      };
      ASSIGN_OR_RETURN(auto server, rpc::Server::Listen(name.path, handler, {.owner_only = true}));
      listening_ = {paths.socket, *std::move(lock), std::move(name), std::move(server)};
      return absl::OkStatus();
    }
    return absl::UnavailableError("too many shims share its state folder");
  }

  absl::StatusOr<std::string> Handle(const rpc::Call& call) {
    const rpc::Request& request = call.request();
    if (api::DescribeRequest asked;
        request.method == kDescribe && asked.ParseFromString(request.body)) {
      return Describe(call, asked);
    }
    if (api::ReleaseRequest asked;
        request.method == kRelease && asked.ParseFromString(request.body)) {
      return Release(call, {asked.volume_id(), asked.node_gone(), asked.dry_run()});
    }
    if (request.method == kExamine) return Examine(call);
    return absl::UnimplementedError("the running shim does not understand " + request.method);
  }

  // Runs the task that `start` makes on the loop, and waits for as long as the caller does.
  template <typename T>
  absl::StatusOr<T> OnLoop(const rpc::Call& call, std::function<async::Task<T>()> start) {
    const auto promise = std::make_shared<std::promise<T>>();
    std::future<T> result = promise->get_future();
    shim_.loop.Post([&loop = shim_.loop, start = std::move(start), promise] {
      loop.executor().Spawn(Deliver(start(), promise));
    });
    while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      if (call.Left()) return absl::CancelledError("the caller has left");
    }
    return result.get();
  }

  // NodeGetInfo may reach the storage system, so polling must not repeat one that fails.
  async::Task<std::string> NodeId() {
    const absl::Time now = shim_.loop.executor().Now();
    if (now - node_id_asked_ > kAskAgain) {
      node_id_asked_ = now;
      node_id_ = shim_.plugin.NodeId();
    }
    const auto node_id = co_await node_id_.Within(kPluginTimeout);
    co_return node_id ? node_id->value_or("") : "";
  }

  async::Task<Observation> Observe(std::string volume_id, bool with_mounts, bool survey) {
    Observation seen = {.engine_has_called = shim_.engine_has_called(),
                        .policy = shim_.settings.policy};
    if (!shim_.core) {
      shim_.annotate(seen.annotations);
      co_return seen;
    }
    // A command picks its way by whether the host is in a swarm, which it may just have joined.
    const async::Future<> surveyed = survey || shim_.core->standing().standalone
                                         ? shim_.core->Survey()
                                         : async::Future<>::Ready({});
    const auto asked_facts = shim_.plugin.Facts();
    const auto facts = co_await asked_facts.Within(kPluginTimeout);
    if (facts && facts->ok()) {
      seen.facts = **facts;
      seen.node_id = co_await NodeId();
    }
    co_await surveyed.Within(survey ? absl::InfiniteDuration() : kPluginTimeout);
    if (with_mounts) seen.mounts = co_await shim_.host.Mounts();
    seen.report = shim_.core->Describe(volume_id);
    co_return seen;
  }

  absl::StatusOr<std::string> Describe(const rpc::Call& call, const api::DescribeRequest& asked) {
    const auto observe = [this, id = asked.volume_id(), survey = asked.survey()] {
      return Observe(id, !id.empty(), survey);
    };
    ASSIGN_OR_RETURN(Observation seen, OnLoop<Observation>(call, observe));
    if (!seen.report) {
      seen.report = ReadLedger(shim_.settings.state_dir).value_or(core::Report{absl::Now()});
      std::ranges::copy(seen.annotations.notices, std::back_inserter(seen.report->notices));
      seen.report->shim_version = seen.annotations.shim_version;
    }
    api::Report report = Encode(*seen.report, asked.host_name(), seen.node_id);
    if (seen.mounts) AddMounts(report, *seen.mounts);

    api::Shim& shim = *report.mutable_shims(0);
    shim.set_running(true);
    *shim.mutable_started() = StampOf(started_);
    shim.set_trace(Utf8(TraceName(shim_.settings)));
    shim.set_engine_has_called(seen.engine_has_called);
    shim.set_ignores_topology(seen.policy.ignore_topology);
    if (seen.facts) {
      shim.set_plugin_name(Utf8(seen.facts->name));
      shim.set_plugin_version(Utf8(seen.facts->version));
      shim.set_controller(seen.facts->controller);
      shim.set_stages(seen.facts->stages);
      if (seen.facts->controller) shim.set_attaches(seen.facts->attaches);
      *shim.mutable_offers() = OffersOf(*seen.facts, seen.policy);
    } else {
      (*report.add_notices() = NoticeOf("plugin", kNoAnswerYet, "read the plugin's log"))
          .set_problem(true);
    }
    if (const absl::Status health = shim_.trace.Health(); !health.ok()) {
      *report.add_notices() = NoticeOf("trace", "the trace loses lines: " + base::Why(health),
                                       "mend its disk; it then goes on by itself");
    }
    return report.SerializeAsString();
  }

  absl::StatusOr<std::string> Examine(const rpc::Call& call) {
    ASSIGN_OR_RETURN(const Observation seen, OnLoop<Observation>(call, [this] {
                       return Observe("", /*with_mounts=*/true, /*survey=*/false);
                     }));
    const config::Settings& settings = shim_.settings;
    const core::Report report = seen.report.value_or(core::Report());
    const core::Advice& advice = report.advice;
    api::Findings findings;
    ExaminePlugin(settings.upstream, advice, findings);
    ExamineStateDir(settings.state_dir, findings);
    for (const auto& [notice, warning] : report.remarks) {
      const Level level = warning ? Level::kWarning : Level::kNote;
      Add(findings, notice.problem ? Level::kProblem : level, notice.topic, notice.text,
          notice.remedy);
    }
    if (seen.node_id.empty() ||
        std::ranges::count(report.notices, core::kMountsTopic, &core::Notice::topic) > 0)
      return findings.SerializeAsString();
    if (!seen.mounts) {
      Add(findings, Level::kWarning, core::kMountsTopic,
          "the plugin's mount table cannot be seen, so some unused stages have to be kept",
          "start the plugin through the shim: csi-shim serve -- PLUGIN");
    } else if (settings.state_dir.ends_with(core::kStateFolder)) {
      // Under either engine, that folder lies in the one where the plugin publishes.
      ASSIGN_OR_RETURN(const std::string mountinfo, os::ReadMountinfo());
      ExaminePropagation(mountinfo, os::Parent(settings.state_dir), advice, findings);
    }
    return findings.SerializeAsString();
  }

  async::Task<core::ReleaseResult> Undo(core::ReleaseRequest release) {
    core::ReleaseResult too_early = {.status = absl::UnavailableError(kNoAnswerYet)};
    if (!shim_.core) co_return too_early;
    const async::Future<core::ReleaseResult> result = shim_.core->Release(std::move(release));
    co_return co_await result;
  }

  absl::StatusOr<std::string> Release(const rpc::Call& call, const core::ReleaseRequest& release) {
    ASSIGN_OR_RETURN(const core::ReleaseResult result,
                     OnLoop<core::ReleaseResult>(call, [this, release] { return Undo(release); }));
    api::Released released;
    for (const std::string& step : result.steps) released.add_steps(Utf8(step));
    if (!result.status.ok()) {
      released.set_error(Utf8(result.status.message().empty() ? result.status.ToString()
                                                              : base::Why(result.status)));
    }
    return released.SerializeAsString();
  }

  const Subject shim_;
  const absl::Time started_ = absl::Now();
  async::Future<absl::StatusOr<std::string>> node_id_;  // This and the next only on the loop.
  absl::Time node_id_asked_ = absl::InfinitePast();
  bool failing_ = false;
  absl::Notification stopping_;
  std::thread listener_;
  std::optional<Listening> listening_;  // Last, so that its calls end first.
};

Server::Server(Subject subject) : state_(std::make_unique<State>(std::move(subject))) {}
Server::~Server() = default;

}  // namespace shim::admin
