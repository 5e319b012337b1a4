#include "scenarios/stage.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::sim {
namespace {

std::map<std::string, StageMaker>& Makers() {
  static std::map<std::string, StageMaker> makers;
  return makers;
}

Order Parse(const std::string& line) {
  Order order;
  const std::vector<std::string> words = absl::StrSplit(line.substr(1), ' ', absl::SkipEmpty());
  for (const std::string& word : words) {
    if (const size_t at = word.find('='); at != std::string::npos) {
      order.values[word.substr(0, at)] = word.substr(at + 1);
    } else if (order.verb.empty()) {
      order.verb = word;
    } else {
      order.words.push_back(word);
    }
  }
  return order;
}

core::Policy PolicyOf(const Order& start) {
  core::Policy policy = {
      .order = start.Has("one-at-a-time") ? core::Order::kPlugin : core::Order::kNode,
      .max_in_flight = std::stoi(start.Value("max-in-flight", "0")),
      .queue_limit = std::stoi(start.Value("queue-limit", "4096")),
      .call_timeout = start.Span("call-timeout", absl::Minutes(10)),
      .detach_not_found_ok = start.Has("detach-not-found-ok")};
  if (start.values.contains("node-gone-after"))
    policy.node_gone_after = start.Span("node-gone-after", {});
  if (start.Has("report-holders")) policy.repairs.holders = core::Mode::kReport;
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

  // With "quietly" in front, an order prints only a failure.
  std::string Do(Order order) {
    const bool quietly = order.verb == "quietly";
    if (quietly) {
      order.verb = order.Word(0);
      order.words.erase(order.words.begin());
    }
    const bool known =
        order.verb == "start" ? Start(order) : stage_ && (Common(order) || stage_->Do(order));
    if (!known) sim_.Fail("no such order: " + order.verb);
    sim_.Run(order.Span("for", absl::ZeroDuration()));
    const std::string story = sim_.TakeStory();
    return order.verb == "start" || (quietly && sim_.failure().empty()) ? "" : story;
  }

 private:
  bool Start(const Order& order) {
    storage_.emplace(sim_, PluginKind{.attaches = !order.Has("no-attach"),
                                      .stages = !order.Has("no-stage"),
                                      .strict = !order.Has("lax"),
                                      .idempotent = !order.Has("not-idempotent")});
    const auto maker = Makers().find(order.Word(0));
    if (maker != Makers().end()) stage_ = maker->second(sim_, *storage_, PolicyOf(order), order);
    return stage_ != nullptr;
  }

  bool Common(const Order& order) {
    Machine* machine = stage_->FindMachine(order.Value("on"));
    const std::optional<core::Method> method = core::MethodNamed(order.Word(0));
    if (order.verb == "plugin" && method) {
      Storage::Script& script =
          storage_->scripts[*method] = {.code = CodeNamed(order.Value("fails")),
                                        .takes = order.Span("takes", absl::Milliseconds(10)),
                                        .times = std::stoi(order.Value("times", "1"))};
      if (order.values.contains("lands-after")) script.lands_after = order.Span("lands-after", {});
    } else if (order.verb == "plugin" && order.Has("recovers")) {
      storage_->scripts.clear();
    } else if (order.verb == "plugin" && order.Has("loses")) {
      storage_->disks.erase(order.Word(1));
    } else if (order.verb == "plugin" && order.Has("attaches")) {
      storage_->disks.at(order.Word(1)).attached.insert(order.Value("node"));
    } else if (machine == nullptr) {
      return false;
    } else if (order.verb == "crash" || order.verb == "reboot") {
      order.verb == "crash" ? machine->Crash() : machine->PowerOff();
      if (order.Has("ledger-lost")) machine->disk.Wipe();
      machine->Start();
    } else if (order.verb == "disk") {
      machine->disk.full = order.Has("full");
      machine->disk.hangs = order.Has("hangs");
    } else if (order.verb == "status") {
      Status(*machine);
    } else if (order.verb == "release") {
      sim_.Spawn(Release(*machine, order));
      sim_.Run(absl::Seconds(1));
    } else {
      return order.verb == "wait";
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

  async::Task<> Release(Machine& machine, Order order) {
    const async::Future<core::ReleaseResult> asked =
        machine.shim()->Release({order.Word(0), order.Value("node-gone"), order.Has("dry-run")});
    const core::ReleaseResult result = co_await asked;
    for (const std::string& step : result.steps) sim_.Tell("release: " + step);
    if (!result.status.ok()) sim_.Tell(absl::StrCat("release refused: ", result.status.message()));
  }

  Sim sim_{1};
  std::optional<Storage> storage_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace

bool Order::Has(const std::string& word) const {
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::string Order::Value(const std::string& key, const std::string& fallback) const {
  const auto found = values.find(key);
  return found == values.end() ? fallback : found->second;
}

absl::Duration Order::Span(const std::string& key, absl::Duration fallback) const {
  absl::Duration span;
  return absl::ParseDuration(Value(key), &span) ? span : fallback;
}

bool RegisterStage(const std::string& name, StageMaker maker) {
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
