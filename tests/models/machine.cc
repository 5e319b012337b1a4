#include "models/machine.h"

#include <absl/strings/str_cat.h>

#include "core/generic_engine.h"
#include "core/ledger/step_change.h"
#include "core/model/report.h"
#include "engines/nomad/state/names.h"
#include "engines/swarm/engine.h"

namespace shim::sim {
namespace {

async::Task<> GiveUpAfter(absl::Duration limit, async::Future<core::Answer> answer) {
  co_await answer.Within(limit);
  answer.Resolve(core::Refusal(core::Code::kDeadlineExceeded, "no answer in time"));
}

template <typename T>
async::Task<> ResolveAfter(absl::Duration delay, async::Future<T> future, T value) {
  co_await async::Sleep(delay);
  future.Resolve(std::move(value));
}

}  // namespace

Machine::Machine(Sim& sim, Storage& storage, std::string node, const core::Policy& limits,
                 core::EngineFactory rules)
    : name(std::move(node)),
      disk(sim),
      sim_(sim),
      storage_(storage),
      policy_(limits),
      rules_(rules ? std::move(rules) : core::GenericFactory({swarm::kLayout, nomad::kLayout})) {}

Machine::~Machine() {
  if (process_) sim_.Leave(process_->executor);
}

void Machine::Start() {
  if (process_) return;
  powered_ = true;
  ++lives_;
  started_ = sim_.Now();
  process_ = std::make_unique<Process>(sim_.Now());
  if (!paused_) sim_.Join(process_->executor);
  const core::World world = {process_->executor, *this, *this, disk, *this, *this};
  process_->core = std::make_unique<core::Core>(
      world, policy_, rules_, [](core::Report& report) { report.shim_version = "model"; });
}

void Machine::Crash(core::Ending how) {
  if (!process_) return;
  last_ending_ = how;
  sim_.Tell(name +
            (how == core::Ending::kCrashed ? ": the plugin crashes" : ": the shim is killed"));
  for (const auto& [caller, answer] : process_->callers) {
    answer.Resolve(core::Refusal(core::Code::kUnavailable, "the connection broke"));
  }
  losses += disk.behind() ? 1 : 0;
  for (const auto& [subject, time] : touched_) {
    if (!disk.behind() || time < disk.kept_until()) continue;
    storage_.Excuse(subject, kLostRecords);
    stale_.insert(subject);
  }
  storage_.Disconnect(name, this);
  disk.Crash();
  sim_.Leave(process_->executor);
  process_.reset();
}

void Machine::Pause(bool paused) {
  sim_.Tell(name + (paused ? ": is paused" : ": goes on"));
  paused_ = paused;
  if (process_) paused ? sim_.Leave(process_->executor) : sim_.Join(process_->executor);
}

void Machine::PowerOff() {
  Crash(core::Ending::kOrderly);  // It leaves no note of a crash.
  sim_.Tell(name + ": loses power");
  powered_ = false;
  ++boots_;
  ++losses;
  disk.PowerOff();
  storage_.PowerOff(name);
}

async::Task<core::Answer> Machine::Call(core::Request request, absl::Duration deadline) {
  if (!process_ || paused_) co_return core::Refusal(core::Code::kUnavailable, "nothing listens");
  request.digest =
      absl::StrCat(Name(request.method), "|", request.volume_id, "|", request.name, "|",
                   request.node_id, "|", request.staging_path, "|", request.target_path, "|",
                   request.has_publish_context, "|", request.own_keys.size(), "|", request.digest);
  const async::Future<core::Answer> answer;
  const int life = lives_;
  const core::CallerId caller =
      shim()->Accept(std::move(request), [answer](const core::Answer& it) { answer.Resolve(it); });
  process_->callers[caller] = answer;
  const std::optional<core::Answer> got = co_await answer.Within(deadline);
  if (process_ && life == lives_) {
    process_->callers.erase(caller);
    shim()->CallerLeft(caller);
  }
  co_return got.value_or(core::Refusal(core::Code::kDeadlineExceeded, "the caller left"));
}

async::Task<absl::StatusOr<core::DriverReply>> Machine::Drive(core::DriverCall call) {
  const absl::Time deadline = sim_.Now() + absl::Seconds(30);
  const int boot = boots_;
  const auto waits = [&] { return boots_ == boot && sim_.Now() < deadline; };
  while ((!process_ || paused_) && waits()) co_await async::Sleep(absl::Seconds(1));
  if (!waits()) co_return absl::UnavailableError("nothing listens");
  const int life = lives_;
  const auto reply = shim()->ServeDriver(std::move(call));
  while (!reply.ready() && process_ && life == lives_ && waits())
    co_await reply.Within(absl::Seconds(1));
  if (reply.ready()) co_return reply.value();
  co_return absl::UnavailableError("no answer");
}

async::Task<> Machine::Misbehave() {
  while (sim_.faults) {
    co_await async::Sleep(sim_.UpTo(absl::Seconds(60)));
    if (sim_.Fault(20)) disk.full = !disk.full;
    if (sim_.Percent(50)) disk.full = false;
    if (sim_.Fault(10)) clock_skew = sim_.UpTo(absl::Hours(2)) - absl::Hours(1);
    // Just before or after something that matters, rather than at an idle moment.
    co_await traced_.Wait(absl::Seconds(5));
    if (sim_.Percent(50)) co_await async::Sleep(sim_.UpTo(absl::Milliseconds(60)));
    if (!process_ || paused_ || !sim_.Fault(60)) continue;
    Crash();
    co_await async::Sleep(sim_.UpTo(absl::Seconds(2)));
    if (powered_) Start();
  }
  disk.full = false;
}

std::string Machine::Recorded(const std::string& volume_id) {
  std::string steps;
  for (const core::VolumeReport& one : shim()->Describe(volume_id).volumes) {
    for (const core::Step& step : one.volume.steps) {
      absl::StrAppend(&steps, steps.empty() ? "" : ", ", Name(step.level), " ", step.place,
                      step.uncertain() ? " (uncertain)" : "");
    }
  }
  return steps;
}

void Machine::ExpectNothingRecorded(const std::string& volume_id) {
  const std::string steps = Recorded(volume_id);
  if (steps.empty()) return;
  sim_.Fail(absl::StrCat(volume_id, " is unused, but ", steps, " by the ledger on ", name),
            stale_.contains(volume_id) ? kLostRecords : storage_.ExcuseToKeep(volume_id));
}

async::Task<> Machine::ReleaseAtRandom() {
  while (true) {
    co_await async::Sleep(sim_.UpTo(absl::Minutes(2)));
    if (!sim_.faults) co_return;
    if (!process_ || paused_ || storage_.disks.empty()) continue;
    const std::string& id =
        std::next(storage_.disks.begin(), sim_.Below(storage_.disks.size()))->first;
    sim_.Tell("operator: releases " + id + " on " + name);
    shim()->Release({.volume_id = id});
  }
}

async::Task<> Machine::CrashAndRestart() {
  Crash(core::Ending::kCrashed);
  co_await async::Sleep(absl::Seconds(1));
  Start();
}

async::Future<absl::StatusOr<core::StoredVolumes>> Machine::ListVolumes() {
  core::StoredVolumes stored;
  for (const auto& [id, one] : storage_.disks) stored[id] = one.attached;
  return decltype(ListVolumes())::Ready(stored);
}

async::Future<absl::Status> Machine::Fence(const core::FenceRequest& request) {
  if (request.node == name || !storage_.was_down(request.node))
    sim_.Fail(name + " has " + request.node + " fenced, which is not down");
  async::Future<absl::Status> answer;
  sim_.Spawn(SwitchOff(request.node, answer));
  return answer;
}

async::Task<> Machine::SwitchOff(std::string node, async::Future<absl::Status> answer) {
  co_await async::Sleep(sim_.faults ? sim_.UpTo(absl::Seconds(6)) : absl::Seconds(1));
  const bool fails = storage_.fence_service_fails || sim_.Fault(20);
  if (!fails || sim_.Fault(50)) storage_.switch_off(node);
  answer.Resolve(fails ? absl::UnavailableError("no answer") : absl::OkStatus());
}

async::Future<absl::Status> Machine::ShutDownFileSystem(const std::string& path) {
  storage_.ShutDown(name, path);
  return MakeFolder(path);
}

async::Future<core::Answer> Machine::Send(const core::Request& request, absl::Duration limit) {
  if (storage_.crashes_at == request.method) {
    sim_.Spawn(CrashAndRestart());
    return {};
  }
  async::Future<core::Answer> answer = storage_.Serve(name, this, request);
  process_->executor.Spawn(GiveUpAfter(limit, answer));
  return answer;
}

async::Future<absl::StatusOr<core::PluginFacts>> Machine::Facts() {
  return decltype(Facts())::Ready(core::PluginFacts{.name = "model",
                                                    .version = "1",
                                                    .controller = true,
                                                    .attaches = storage_.kind.attaches,
                                                    .stages = storage_.kind.stages,
                                                    .snapshots = true,
                                                    .clones = true,
                                                    .controller_expands = true,
                                                    .node_expands = true,
                                                    .lists_nodes = storage_.kind.strict});
}

async::Future<absl::StatusOr<std::string>> Machine::NodeId() {
  return decltype(NodeId())::Ready(csi_id);
}

async::Future<absl::StatusOr<core::Segments>> Machine::NodeTopology() {
  return decltype(NodeTopology())::Ready(storage_.zones[name]);
}

async::Future<core::VolumeStats> Machine::Stats(const std::string& /*volume_id*/,
                                                const std::string& /*path*/,
                                                const std::string& /*staging_path*/) {
  return async::Future<core::VolumeStats>::Ready({});
}

async::Future<std::shared_ptr<const core::MountTable>> Machine::Mounts() {
  std::shared_ptr<const core::MountTable> table =
      storage_.mounts_hidden ? nullptr : storage_.Table(name);
  if (!sim_.Fault(10)) return decltype(Mounts())::Ready(table);
  decltype(Mounts()) late;
  process_->executor.Spawn(ResolveAfter(sim_.UpTo(absl::Seconds(2)), late, std::move(table)));
  return late;
}

async::Future<absl::Status> Machine::MakeFolder(const std::string& /*path*/) {
  return async::Future<absl::Status>::Ready(absl::OkStatus());
}

async::Future<absl::Status> Machine::RemoveFolder(const std::string& path) {
  return MakeFolder(path);
}

async::Future<absl::Status> Machine::CheckFileSystem(const std::string& path) {
  return async::Future<absl::Status>::Ready(
      storage_.mounts[name].contains(path) ? absl::OkStatus() : absl::NotFoundError(path));
}

async::Future<absl::Status> Machine::MakeVolatileLink(const std::string& link,
                                                      const std::string& target) {
  if (storage_.mounts[name].contains(link))
    return async::Future<absl::Status>::Ready(absl::UnavailableError("busy"));
  links_[link] = target;
  return MakeFolder(link);
}

async::Future<absl::Status> Machine::RemoveVolatileLink(const std::string& link,
                                                        const std::string& target) {
  if (!storage_.mounts[name].contains(target)) links_.erase(link);
  return MakeFolder(link);
}

async::Future<absl::Status> Machine::FindLink(const std::string& link) {
  return async::Future<absl::Status>::Ready(links_.contains(link) ? absl::OkStatus()
                                                                  : absl::NotFoundError(link));
}

std::string Machine::Resolve(const std::string& path) const {
  const auto link = links_.find(path);
  if (link == links_.end()) return path;
  return HostFinds(path) && storage_.mounts[name].contains(link->second) ? link->second : "";
}

async::Task<> Machine::RestartPlugin() {
  co_await async::Sleep(absl::Milliseconds(100));
  if (!process_) co_return;
  Crash(core::Ending::kOrderly);
  restarts_to_propagate = std::max(0, restarts_to_propagate - 1);
  Start();
}

void Machine::LoseMounts() {
  Crash();
  sim_.Tell(name + ": loses its mounts");
  storage_.mounts.erase(name);
  Start();
}

async::Task<> Machine::CheckStale(std::string volume_id) {
  if (Recorded(volume_id).empty()) stale_.erase(volume_id);
  co_return;
}

void Machine::Write(const core::Event& event) {
  traced_.Notify();
  touched_[event.volume_id] = touched_[event.name] = sim_.Now();
  if (event.event == "done" && stale_.contains(event.volume_id))
    process_->executor.Spawn(CheckStale(event.volume_id));
  if (!sim_.telling) return;
  const bool sent = event.event == "call" || event.event == "done";
  std::string line = name + ":";
  if (sent && event.origin == core::Origin::kShim) line += " the shim's own";
  const std::string& subject = event.name.empty() ? event.volume_id : event.name;
  for (const std::string& word :
       {sent ? "" : event.event, event.method, subject, event.node_id, event.path}) {
    if (!word.empty()) line += " " + word;
  }
  std::string end;
  if (event.code) end += " -> " + absl::StatusCodeToString(*event.code);
  if (!event.error.empty() && event.event != "answered") end += " (" + event.error + ")";
  if (!event.reason.empty()) end += ": " + event.reason;
  if (event.event == "call") return sim_.Tell(line + " ...");
  sim_.TellEnd(line, end);
}

}  // namespace shim::sim
