#include "admin/server.h"

#include <absl/synchronization/notification.h>

#include <filesystem>
#include <future>
#include <thread>

#include "admin/conversion.h"
#include "admin/self_check.h"
#include "admin/sockets.h"
#include "base/places.h"
#include "base/status.h"
#include "base/text.h"
#include "os/file.h"
#include "os/mounts.h"
#include "os/socket.h"
#include "rpc/server.h"

namespace shim::admin {
namespace {

constexpr absl::Duration kSocketCheck = absl::Seconds(2);
constexpr absl::Duration kAskAgain = absl::Minutes(1);
// A plugin that hangs is just when `status` is needed.
constexpr absl::Duration kPluginPatience = absl::Seconds(1);

constexpr char kNoAnswerYet[] = "the plugin has not answered yet";

struct Sight {
  std::optional<core::Report> report;
  std::optional<core::PluginFacts> facts;
  std::string node_id;
  std::shared_ptr<const core::MountTable> mounts;
  bool engine_has_called = false;
  std::vector<core::Notice> notices;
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

class Server::State {
 public:
  explicit State(Subject subject) : subject_(std::move(subject)) {
    KeepListening();
    keeper_ = std::thread([this] {
      while (!stopping_.WaitForNotificationWithTimeout(kSocketCheck)) KeepListening();
    });
  }

  ~State() {
    stopping_.Notify();
    keeper_.join();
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
      subject_.trace.Write(
          {.event = "notice",
           .reason = "status and the other commands cannot reach this shim: " + base::Why(status),
           .cause = "admin"});
    }
  }

  absl::Status Listen() {
    RETURN_IF_ERROR(os::MakeFolders(subject_.settings.state_dir));
    for (const Seat& seat : SeatsIn(subject_.settings.state_dir)) {
      absl::StatusOr<os::Descriptor> lock = os::TryLock(seat.lock);
      if (absl::IsUnavailable(lock.status())) continue;
      RETURN_IF_ERROR(lock.status());
      ASSIGN_OR_RETURN(os::ShortPath name, os::Shorten(seat.socket));
      const auto handler = [this](const std::shared_ptr<rpc::Call>& call) {
        absl::StatusOr<std::string> body = Handle(*call);
        call->Answer(body.ok() ? rpc::Success(*std::move(body)) : rpc::Failure(body.status()));
      };
      ASSIGN_OR_RETURN(auto server, rpc::Server::Listen(name.path, handler, {.owner_only = true}));
      listening_ = {seat.socket, *std::move(lock), std::move(name), std::move(server)};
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
    subject_.loop.Post([&loop = subject_.loop, start = std::move(start), promise] {
      loop.executor().Spawn(Deliver(start(), promise));
    });
    while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      if (call.Left()) return absl::CancelledError("the caller has left");
    }
    return result.get();
  }

  // NodeGetInfo may reach the storage system, so polling must not repeat one that fails.
  async::Task<std::string> NodeId() {
    const absl::Time now = subject_.loop.executor().Now();
    if (now - node_id_asked_ > kAskAgain) {
      node_id_asked_ = now;
      node_id_ = subject_.plugin.NodeId();
    }
    const auto node_id = co_await node_id_.Within(kPluginPatience);
    co_return node_id ? node_id->value_or("") : "";
  }

  async::Task<Sight> Look(std::string volume_id, bool with_mounts) {
    Sight sight = {.engine_has_called = subject_.engine_has_called(),
                   .notices = subject_.notices()};
    if (!subject_.core) co_return sight;
    const auto asked_facts = subject_.plugin.Facts();
    const auto facts = co_await asked_facts.Within(kPluginPatience);
    if (facts && facts->ok()) {
      sight.facts = **facts;
      sight.node_id = co_await NodeId();
    }
    if (with_mounts) sight.mounts = co_await subject_.host.Mounts();
    sight.report = subject_.core->Describe(volume_id);
    co_return sight;
  }

  absl::StatusOr<std::string> Describe(const rpc::Call& call, const api::DescribeRequest& asked) {
    const auto look = [this, id = asked.volume_id()] { return Look(id, !id.empty()); };
    ASSIGN_OR_RETURN(Sight sight, OnLoop<Sight>(call, look));
    if (!sight.report) {
      sight.report = ReadLedger(subject_.settings.state_dir).value_or(core::Report{absl::Now()});
    }
    std::vector<core::Notice>& notices = sight.report->notices;
    notices.insert(notices.end(), sight.notices.begin(), sight.notices.end());
    api::Report report = Encode(*sight.report, asked.host_name(), sight.node_id);
    if (sight.mounts) AddMounts(report, *sight.mounts);

    api::Shim& shim = *report.mutable_shims(0);
    shim.set_running(true);
    *shim.mutable_started() = StampOf(started_);
    shim.set_trace(Utf8(TraceName(subject_.settings)));
    shim.set_engine_has_called(sight.engine_has_called);
    if (sight.facts) {
      shim.set_plugin_name(Utf8(sight.facts->name));
      shim.set_plugin_version(Utf8(sight.facts->version));
      shim.set_controller(sight.facts->controller);
      shim.set_stages(sight.facts->stages);
      if (sight.facts->controller) shim.set_attaches(sight.facts->attaches);
    } else {
      *report.add_notices() = NoticeOf("plugin", kNoAnswerYet, "read the plugin's log");
    }
    if (const absl::Status health = subject_.trace.Health(); !health.ok()) {
      *report.add_notices() = NoticeOf("trace", "the trace loses lines: " + base::Why(health),
                                       "mend its disk; it then goes on by itself");
    }
    return report.SerializeAsString();
  }

  absl::StatusOr<std::string> Examine(const rpc::Call& call) {
    ASSIGN_OR_RETURN(const Sight sight, OnLoop<Sight>(call, [this] { return Look("", true); }));
    const config::Settings& settings = subject_.settings;
    api::Findings findings;
    ExaminePlugin(settings.upstream, findings);
    ExamineStateDir(settings.state_dir, findings);
    if (sight.node_id.empty()) return findings.SerializeAsString();
    if (!sight.mounts) {
      Add(findings, Level::kWarning, "mounts",
          "the plugin's mount table cannot be seen, so some unused stages have to be kept",
          "start the plugin through the shim: csi-shim serve -- PLUGIN");
    } else if (settings.state_dir.ends_with(base::kStateFolder)) {
      // Under either engine, that folder lies in the one where the plugin publishes.
      ASSIGN_OR_RETURN(const std::string mountinfo, os::ReadMountinfo());
      ExaminePropagation(mountinfo, os::Parent(settings.state_dir), settings.engine, findings);
    }
    return findings.SerializeAsString();
  }

  async::Task<core::ReleaseResult> Undo(core::ReleaseOrder order) {
    core::ReleaseResult too_early = {.status = absl::UnavailableError(kNoAnswerYet)};
    if (!subject_.core) co_return too_early;
    const async::Future<core::ReleaseResult> result = subject_.core->Release(std::move(order));
    co_return co_await result;
  }

  absl::StatusOr<std::string> Release(const rpc::Call& call, const core::ReleaseOrder& order) {
    ASSIGN_OR_RETURN(const core::ReleaseResult result,
                     OnLoop<core::ReleaseResult>(call, [this, order] { return Undo(order); }));
    api::Released released;
    for (const std::string& step : result.steps) released.add_steps(Utf8(step));
    if (!result.status.ok()) {
      released.set_error(Utf8(result.status.message().empty() ? result.status.ToString()
                                                              : base::Why(result.status)));
    }
    return released.SerializeAsString();
  }

  const Subject subject_;
  const absl::Time started_ = absl::Now();
  async::Future<absl::StatusOr<std::string>> node_id_;  // This and the next only on the loop.
  absl::Time node_id_asked_ = absl::InfinitePast();
  bool failing_ = false;
  absl::Notification stopping_;
  std::thread keeper_;
  std::optional<Listening> listening_;  // Last, so that its calls end first.
};

Server::Server(Subject subject) : state_(std::make_unique<State>(std::move(subject))) {}
Server::~Server() = default;

}  // namespace shim::admin
