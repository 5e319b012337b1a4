#include "commands/serve/shim.h"

#include <absl/strings/str_cat.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "commands/mover/mover.h"
#include "commands/serve/driver_api.h"
#include "commands/serve/engines.h"
#include "commands/serve/fence_client.h"
#include "commands/serve/plugin_link.h"
#include "commands/serve/router.h"
#include "commands/serve/slow_start.h"
#include "engines/nomad/state/names.h"
#include "lib/base/text.h"
#include "lib/os/socket.h"
#include "lib/process/memory.h"
#include "lib/process/supervisor.h"
#include "lib/rpc/socket.h"
#include "proxy/admin/crash_log.h"
#include "proxy/admin/server.h"
#include "proxy/config/profile.h"
#include "proxy/metrics/counters.h"
#include "proxy/metrics/server.h"
#include "proxy/sqlite/storage.h"
#include "proxy/trace/writer.h"

namespace shim::serve {
namespace {

// With the plugin gone, only the ledger's last write is worth waiting for.
constexpr absl::Duration kGraceWithoutPlugin = absl::Milliseconds(500);
constexpr absl::Duration kSocketCheck = absl::Milliseconds(100);
constexpr absl::Duration kMetricsRetry = absl::Seconds(2);
constexpr absl::Duration kInformMoverEvery = absl::Seconds(1);
constexpr unsigned kSecondsToClose = 4;

trace::Options TraceOptions(const config::Settings& settings) {
  return {.path = settings.trace.empty() ? trace::DefaultPath(settings.state_dir) : settings.trace,
          .file_bytes = settings.trace_file_bytes,
          .files = settings.trace_files};
}

// The shim sets them for a plugin that it starts.
void RemarkOnVitalVariables(const std::string& profile, core::Report& report) {
  const config::PluginFacts facts = config::FactsOf(profile).value_or(config::PluginFacts());
  for (const std::string& variable : facts.environment) {
    const auto danger = facts.dangers.find(variable.substr(0, variable.find('=')));
    report.remarks.push_back(
        {{"profile",
          absl::StrCat("the shim cannot tell whether the plugin has ", variable,
                       danger == facts.dangers.end() ? "" : "; without it, " + danger->second),
          "set that variable, or start the plugin through the shim: csi-shim serve -- PLUGIN"},
         /*warning=*/true});
  }
}

bool HasFlag(const std::vector<std::string>& command, const std::string& flag) {
  return std::ranges::any_of(
      command, [&](const std::string& word) { return word == flag || word == flag + "=true"; });
}

// All parts of the proxy's process, and the order in which they start and end.
class Shim {
 public:
  Shim(const Launch& launch, pid_t plugin)
      : launch_(launch),
        settings_(launch.settings),
        supervised_(plugin != 0),
        host_(loop_, mailbox_, settings_.upstream, plugin, crashes_.last_ending) {}

  ~Shim() {
    mailbox_->Close();
    loop_.executor().Stop();
  }

  absl::Status Run() {
    StopOn(SIGTERM, *settings_.shutdown_timeout);
    StopOn(SIGINT, *settings_.shutdown_timeout);
    if (supervised_) StopOn(process::kPluginEndedSignal, kGraceWithoutPlugin);
    if (!settings_.metrics.empty()) loop_.executor().Spawn(ServeMetrics());
    if (under_nomad_) loop_.executor().Spawn(slow_start_.Watch());
    if (supervised_ && under_nomad_) loop_.executor().Spawn(GuardSocket());
    loop_.executor().Spawn(Start());
    loop_.Run();
    return outcome_;
  }

 private:
  async::Task<> Start() {
    const auto greeting = Begin(loop_.executor(), link_.Greet(settings_.plugin_timeout));
    co_await greeting.Within(kListenAtTheLatest);
    if (!greeting.ready() && !Listen()) co_return;
    const absl::StatusOr<std::string> name = co_await greeting;
    if (!name.ok()) {
      const std::string error = reached_ ? base::Why(name.status()) : "";
      Fail(absl::DeadlineExceededError(absl::StrCat(
          "the plugin did not ", reached_ ? "answer" : "listen", " on ", settings_.upstream,
          " within ", absl::FormatDuration(settings_.plugin_timeout), " (plugin-timeout)",
          error.empty() ? "" : ": ", error)));
    } else if (admin_ || Listen()) {
      ChooseProfile(*name);
      OpenCore(*name);
      process::ShedStartupMemory();
    }
  }

  // Nomad would otherwise find the plugin healthy, and call it past the shim.
  async::Task<> GuardSocket() {
    while (rpc::ListenerOf(settings_.listen).value_or(getpid()) == getpid()) {
      if (core_ || stopping_) co_return;
      co_await async::Sleep(kSocketCheck);
    }
    const core::Notice notice = {
        "socket",
        "the plugin itself listens on " + settings_.listen + ", as when a script names that path",
        "in the csi_plugin block, set mount_dir to another folder, such as /engine, and run "
        "csi-shim serve --upstream " +
            settings_.listen + " -- PLUGIN",
        "", /*problem=*/true};
    admin::LeavePartingNotice(settings_.state_dir, notice).IgnoreError();
    Fail(absl::InvalidArgumentError(notice.text + ": " + notice.remedy));
  }

  bool Listen() {
    if (stopping_) return false;
    std::function<void(int)> posted;
    if (under_swarm_) posted = std::bind_front(&DriverApi::Adopt, &driver_api_);
    const absl::Status status = router_.proxy().Listen(settings_.listen, posted);
    if (!status.ok()) {
      Fail(status);
      return false;
    }
    admin_.emplace(admin::Subject{settings_, loop_, core_, link_, host_, trace_,
                                  [this] { return router_.HasBeenCalled(); },
                                  std::bind_front(&Shim::Annotate, this)});
    os::NotifyReady();
    return true;
  }

  // The port may still be that of the shim that this one replaces, so it is tried until it is free.
  async::Task<> ServeMetrics() {
    const auto text = [this] {
      return counters_.Text() + CrashGauges() + (core_ ? metrics::Gauges(core_->Describe()) : "");
    };
    while (true) {
      const bool was_well = metrics_.ok();
      metrics_ = metrics::Server::Listen(settings_.metrics, loop_, text);
      if (absl::IsInvalidArgument(metrics_.status())) Fail(metrics_.status());
      if (metrics_.ok() || stopping_) co_return;
      if (was_well) Notice("metrics", base::Why(metrics_.status()));
      co_await async::Sleep(kMetricsRetry);
    }
  }

  std::string CrashGauges() const {
    std::string text;
    metrics::Family family(text, "crashes", "gauge",
                           "How often a process has ended unasked in the last day.");
    for (const char* process : {"proxy", "plugin"}) {
      family.Add({{"process", process}},
                 static_cast<double>(admin::CrashesOf(crashes_, process, absl::Now()).size()));
    }
    return text;
  }

  void Annotate(core::Report& report) {
    report.shim_version = launch_.version;
    std::vector<core::Notice>& notices = report.notices;
    if (launch_.bad_file) notices.push_back(*launch_.bad_file);
    if (core_ && !connected_) {
      notices.push_back({"plugin", "the plugin is not listening on " + settings_.upstream,
                         "read the plugin's log, and start it again", "", /*problem=*/true});
    }
    if (const absl::Status file = keyring_.FileHealth(); !file.ok()) {
      notices.push_back({"secrets", base::Why(file),
                         "mend the secrets file; until then, the shim uses what it has read from "
                         "it since it started"});
    }
    std::ranges::move(admin::CrashNotices(crashes_, absl::Now()), std::back_inserter(notices));
    mover_.Annotate(report);
    if (!supervised_) RemarkOnVitalVariables(settings_.profile, report);
    if (slow_start_.notice()) notices.push_back(*slow_start_.notice());
    if (!metrics_.ok()) {
      notices.push_back(
          {"metrics", base::Why(metrics_.status()), "free the port, or name another"});
    }
  }

  // A profile speaks of the plugin's habits, so the places that are in use by now stay.
  void ChooseProfile(const std::string& plugin_name) {
    if (!settings_.profile.empty() || config::ProfileFor(plugin_name).empty()) return;
    config::Sources sources = launch_.sources;
    sources.plugin_name = plugin_name;
    const absl::StatusOr<config::Settings> chosen = config::Load(sources);
    if (!chosen.ok()) return Notice("profile", "no profile is used: " + base::Why(chosen.status()));
    settings_.profile = chosen->profile;
    settings_.policy = chosen->policy;
    settings_.volume = chosen->volume;
  }

  void OpenCore(const std::string& plugin_name) {
    std::string& owners_flag = settings_.policy.restore_owners_flag;
    if (HasFlag(launch_.plugin_command, owners_flag)) owners_flag.clear();
    translator_.SetDefaults(csi::ParseOptions(settings_.volume).value_or(csi::Options()),
                            under_swarm_);
    core_.emplace(core::World{loop_.executor(), link_, host_, *ledger_, events_, fence_},
                  settings_.policy, EngineFor(settings_, loop_, keyring_),
                  std::bind_front(&Shim::Annotate, this));
    if (launch_.bad_file) Notice("settings", launch_.bad_file->text);
    Notice("start", absl::StrCat("serving ", plugin_name.empty() ? "the plugin" : plugin_name,
                                 " on ", settings_.listen, ", with the profile ",
                                 settings_.profile.empty() ? "none" : settings_.profile));
    router_.Open(*core_, under_nomad_ ? nomad::kWakeVolume : "");
    driver_api_.Open(*core_);
    if (under_swarm_ || under_nomad_) loop_.executor().Spawn(InformMover());
  }

  async::Task<> InformMover() {
    for (; !stopping_; co_await async::Sleep(kInformMoverEvery)) {
      mover::Mover::Facts facts = {core_->standing()};
      if (facts.standing.acts) {
        const auto asked = link_.Facts();
        const auto known = co_await asked.Within(kInformMoverEvery);
        facts.standing.acts = known && known->ok();
        if (facts.standing.acts) facts.offers = admin::OffersOf(**known, settings_.policy);
        if (mover_.IsBusy()) facts.waits = core_->Describe().waits;
      }
      mover_.Tell(std::move(facts));
    }
    mover_.Tell({});
  }

  void ConnectionChanged(bool connected) {
    const bool again = std::exchange(reached_, true);
    connected_ = connected;
    host_.ConnectionChanged();
    if (!connected && core_) core_->PluginLost();
    if (!connected) link_.Forget();
    if (!again || stopping_) return;
    Notice("plugin", connected ? "the plugin is back" : "the connection to the plugin broke");
  }

  std::vector<std::string> NamesOf(const std::string& volume_id) {
    return keyring_.FileNamesVolumes() ? core_->NamesOf(volume_id) : std::vector<std::string>();
  }

  Router::Observers Observers() {
    return {.notable = [this](const core::Event& event) { events_.Write(event); },
            .routine =
                [this](const core::Event& event) {
                  if (&events_ == &counters_) counters_.Count(event);
                },
            .connection =
                [this](bool connected) {
                  mailbox_->Post([this, connected] { ConnectionChanged(connected); });
                }};
  }

  void StopOn(int signal, absl::Duration grace) {
    loop_.OnSignal(signal, [this, grace] { loop_.executor().Spawn(Stop(grace)); });
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  }

  async::Task<> Stop(absl::Duration grace) {
    const absl::Time deadline = loop_.executor().Now() + grace;
    stopping_ = true;
    if (core_) {
      if (!finished_) finished_ = core_->Finish();
      co_await finished_->Within(grace);
      while (!router_.proxy().Drain(absl::ZeroDuration()) && loop_.executor().Now() < deadline) {
        co_await async::Sleep(absl::Milliseconds(2));
      }
    }
    loop_.Stop();
  }

  void Fail(absl::Status why) {
    outcome_ = std::move(why);
    stopping_ = true;
    loop_.Stop();
  }

  void Notice(const char* cause, std::string text) {
    trace_.Write({.event = "notice", .reason = std::move(text), .cause = cause});
  }

  const Launch& launch_;
  config::Settings settings_;
  const bool supervised_;
  const admin::CrashLog crashes_ = admin::NoteStart(admin::CrashLogIn(settings_.state_dir));
  const bool under_swarm_ = settings_.engine == config::EngineKind::kSwarm;
  const bool under_nomad_ = settings_.engine == config::EngineKind::kNomad;
  bool reached_ = false;
  bool connected_ = false;
  bool stopping_ = false;
  std::optional<async::Future<>> finished_;
  absl::Status outcome_;

  loop::Loop loop_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>(loop_);
  trace::Writer trace_{TraceOptions(settings_)};
  metrics::Counters counters_{trace_};
  core::Trace& events_ = settings_.metrics.empty() ? static_cast<core::Trace&>(trace_) : counters_;
  csi::Keyring keyring_{settings_.secrets_file};
  csi::Translator translator_{keyring_};
  const std::unique_ptr<core::LedgerStorage> ledger_ =
      sqlite::Make(loop_, settings_.state_dir, trace_);
  PluginHost host_;
  DriverApi driver_api_{loop_.executor(), mailbox_, settings_.state_dir};
  Router router_{loop_.executor(), mailbox_,    settings_.upstream,
                 translator_,      Observers(), under_swarm_};
  PluginLink link_{loop_.executor(), router_, translator_, host_,
                   [this](const std::string& volume_id) { return NamesOf(volume_id); }};
  SlowStart slow_start_{loop_, settings_.state_dir, [this] { return router_.IsPastProbes(); }};
  FenceClient fence_{loop_, settings_.fence_url};
  mover::Mover mover_{std::bind_front(PlatformFor, std::cref(settings_), std::ref(keyring_)),
                      settings_.watch_interval, trace_};
  std::optional<core::Core> core_;
  std::optional<admin::Server> admin_;  // From when the engine's socket is there.
  absl::StatusOr<std::unique_ptr<metrics::Server>> metrics_{nullptr};
};

void PrepareProcess() {
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGHUP}) std::signal(signal, SIG_IGN);
  // With epoll, gRPC is woken each time that a peer reads, to be told that it could write.
  setenv("GRPC_POLL_STRATEGY", "poll", 0);
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);  // A core file would hold secrets.
  mallopt(M_ARENA_MAX, 1);        // What one thread frees, the others can use again.
}

}  // namespace

absl::Status RunShim(const Launch& launch, pid_t plugin) {
  PrepareProcess();
  Shim shim(launch, plugin);
  absl::Status outcome = shim.Run();
  // Closing waits for the disk and the engine's API, and neither may keep the process from ending.
  static volatile std::sig_atomic_t exit_status = 0;
  exit_status = outcome.ok() ? 0 : 1;
  std::signal(SIGALRM, [](int) { _exit(exit_status); });
  alarm(kSecondsToClose);
  return outcome;
}

}  // namespace shim::serve
