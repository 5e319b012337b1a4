#include "scenarios/fixture.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "core/model/report.h"

namespace shim::sim {
namespace {

std::map<std::string, FixtureMaker>& Makers() {
  static std::map<std::string, FixtureMaker> makers;
  return makers;
}

Command Parse(const std::string& line) {
  Command command;
  const std::vector<std::string> words = absl::StrSplit(line.substr(1), ' ', absl::SkipEmpty());
  for (const std::string& word : words) {
    if (const size_t at = word.find('='); at != std::string::npos) {
      command.values[word.substr(0, at)] = word.substr(at + 1);
    } else if (command.verb.empty()) {
      command.verb = word;
    } else {
      command.words.push_back(word);
    }
  }
  return command;
}

core::Policy PolicyOf(const Command& start) {
  core::Policy policy = {
      .order = start.Has("one-at-a-time") ? core::Order::kPlugin : core::Order::kNode,
      .max_in_flight = std::stoi(start.Value("max-in-flight", "0")),
      .queue_limit = std::stoi(start.Value("queue-limit", "4096")),
      .call_timeout = start.Span("call-timeout", absl::Minutes(10)),
      .detach_not_found_ok = start.Has("detach-not-found-ok")};
  if (start.values.contains("node-gone-after"))
    policy.node_gone_after = start.Span("node-gone-after", {});
  policy.failover_after = start.Span("failover-after", absl::Seconds(30));
  policy.detach_fences = start.Has("detach-fences");
  policy.has_fence_service = start.Has("fence-url");
  policy.hold_down_node_detach = !start.Has("pass");
  if (start.Has("report-holders")) policy.repairs.holders = core::Mode::kReport;
  if (start.Has("never-defer")) policy.defer_after.reset();
  if (start.Has("no-query")) policy.repairs.query = core::Mode::kOff;
  if (start.values.contains("place-option")) policy.place_options = {start.Value("place-option")};
  policy.names_are_shared = start.Has("names-are-shared");
  policy.hidden.snapshots = start.Has("hide-snapshots");
  return policy;
}

core::Code CodeNamed(const std::string& name) {
  auto code = core::Code::kUnauthenticated;
  while (code != core::Code::kOk && absl::StatusCodeToString(code) != name) {
    code = static_cast<core::Code>(static_cast<int>(code) - 1);
  }
  return code;
}

class Player {
 public:
  Player() { sim_.telling = true; }
  ~Player() { sim_.Stop(); }

  // With "quietly" in front, a command prints only a failure.
  std::string Do(Command command) {
    const bool quietly = command.verb == "quietly";
    if (quietly) {
      command.verb = command.Word(0);
      command.words.erase(command.words.begin());
    }
    const bool known = command.verb == "start"
                           ? Start(command)
                           : fixture_ && (Common(command) || fixture_->Do(command));
    if (!known) sim_.Fail("no such command: " + command.verb);
    sim_.Run(command.Span("for", absl::ZeroDuration()));
    const std::string story = sim_.TakeStory();
    return command.verb == "start" || (quietly && sim_.failure().empty()) ? "" : story;
  }

 private:
  bool Start(const Command& command) {
    storage_.emplace(sim_, PluginKind{.attaches = !command.Has("no-attach"),
                                      .stages = !command.Has("no-stage"),
                                      .strict = !command.Has("lax"),
                                      .idempotent = !command.Has("not-idempotent"),
                                      .fences = command.Has("detach-fences")});
    if (command.values.contains("node-gone-after"))
      storage_->excuse_to_take = "the operator has chosen to trust time";
    const auto maker = Makers().find(command.Word(0));
    if (maker != Makers().end())
      fixture_ = maker->second(sim_, *storage_, PolicyOf(command), command);
    return fixture_ != nullptr;
  }

  bool Common(const Command& command) {
    Machine* machine = fixture_->FindMachine(command.Value("on"));
    const std::optional<core::Method> method = core::MethodNamed(command.Word(0));
    if (command.verb == "clock") {
      sim_.clock_step += command.Span("by", {});
    } else if (command.verb == "fence-service") {
      storage_->fence_service_fails = command.Has("fails");
    } else if (command.verb == "plugin" && method && command.Has("crashes")) {
      storage_->crashes_at = method;
    } else if (command.verb == "plugin" && method) {
      Storage::Script& script =
          storage_->scripts[*method] = {.code = CodeNamed(command.Value("fails")),
                                        .takes = command.Span("takes", absl::Milliseconds(10)),
                                        .times = std::stoi(command.Value("times", "1")),
                                        .works_anyway = command.Has("works-anyway")};
      if (command.values.contains("lands-after"))
        script.lands_after = command.Span("lands-after", {});
    } else if (command.verb == "plugin" && command.Has("recovers")) {
      storage_->scripts.clear();
      storage_->crashes_at.reset();
    } else if (command.verb == "plugin" && command.Has("has")) {
      storage_->disks[command.Word(1)].name = command.Value("name");
    } else if (command.verb == "plugin" && command.Has("loses")) {
      storage_->disks.erase(command.Word(1));
    } else if (command.verb == "plugin" && command.Has("attaches")) {
      storage_->disks.at(command.Word(1)).attached.insert(command.Value("node"));
    } else if (machine == nullptr) {
      return false;
    } else if (command.verb == "crash" || command.verb == "reboot") {
      command.verb == "crash" ? machine->Crash() : machine->PowerOff();
      if (command.Has("ledger-lost")) machine->disk.Wipe();
      machine->Start();
    } else if (command.verb == "restart") {
      machine->Crash(core::Ending::kOrderly);
      machine->Start();
    } else if (command.verb == "disk") {
      machine->disk.full = command.Has("full");
      machine->disk.hangs = command.Has("hangs");
    } else if (command.verb == "waits") {
      for (const core::Wait& wait : machine->shim()->Describe().waits) {
        sim_.Tell(absl::StrCat(wait.task, " waits for ", wait.volume, ": ", wait.text,
                               wait.error.empty() ? "" : ": ", wait.error));
        if (command.Has("remedies")) sim_.Tell("  " + wait.remedy);
      }
    } else if (command.verb == "doctor") {
      for (const core::Remark& remark : machine->shim()->Describe().remarks) {
        if (remark.notice.topic != "failover") continue;
        sim_.Tell(remark.notice.text);
        if (!remark.notice.remedy.empty()) sim_.Tell("  " + remark.notice.remedy);
      }
    } else if (command.verb == "status") {
      Status(*machine);
    } else if (command.verb == "release") {
      sim_.Spawn(Release(*machine, command));
      sim_.Run(absl::Seconds(1));
    } else {
      return command.verb == "wait";
    }
    return true;
  }

  void Status(Machine& machine) {
    const core::Report report = machine.shim()->Describe();
    for (const core::VolumeReport& one : report.volumes) {
      const std::string& id = one.volume.id;
      const std::string held = storage_->Held(id);
      sim_.Tell(absl::StrCat(
          id, " is ", Name(LevelOf(one.volume)), IsUncertain(one.volume) ? ", uncertain" : "",
          one.stuck ? ", stuck" : "", "; in truth ", held.empty() ? "free" : held));
      for (const core::Notice& notice : one.outlook) sim_.Tell("  " + notice.text);
    }
    for (const core::Creation& orphan : report.orphans)
      sim_.Tell("possible orphan: " + orphan.name);
    for (const core::Notice& notice : report.notices) sim_.Tell("notice: " + notice.text);
  }

  async::Task<> Release(Machine& machine, Command command) {
    const async::Future<core::ReleaseResult> asked = machine.shim()->Release(
        {command.Word(0), command.Value("node-gone"), command.Has("dry-run")});
    const core::ReleaseResult result = co_await asked;
    for (const std::string& step : result.steps) sim_.Tell("release: " + step);
    if (!result.status.ok()) sim_.Tell(absl::StrCat("release refused: ", result.status.message()));
  }

  Sim sim_{1};
  std::optional<Storage> storage_;
  std::unique_ptr<Fixture> fixture_;
};

}  // namespace

bool Command::Has(const std::string& word) const {
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::string Command::Value(const std::string& key, const std::string& fallback) const {
  const auto found = values.find(key);
  return found == values.end() ? fallback : found->second;
}

absl::Duration Command::Span(const std::string& key, absl::Duration fallback) const {
  absl::Duration span;
  return absl::ParseDuration(Value(key), &span) ? span : fallback;
}

bool RegisterFixture(const std::string& name, FixtureMaker maker) {
  return Makers().emplace(name, std::move(maker)).second;
}

std::string Play(const std::string& scenario) {
  Player player;
  std::string text;
  std::vector<std::string> lines = absl::StrSplit(scenario, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (const std::string& line : lines) {
    if (line.empty() || line[0] == '#' || line[0] == '>') absl::StrAppend(&text, line, "\n");
    if (line.starts_with('>')) text += player.Do(Parse(line));
  }
  return text;
}

}  // namespace shim::sim
