// Nomad's servers: nodes, the scheduler and the release of claims.
#include "models/nomad.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engines/nomad/state/names.h"

namespace shim::sim {
namespace {

using Status = nomad::Node::Status;

constexpr absl::Duration kHeartbeatLimit = absl::Seconds(20);
constexpr absl::Duration kLongestCall = absl::Seconds(70);  // That the model's plugin takes.
constexpr absl::Duration kTimeToRecord = absl::Seconds(30);

bool HasForgotten(const Nomad::Host& host, int losses_before) {
  return !host.listed || host.machine->losses > losses_before;
}

}  // namespace

Nomad::Nomad(Sim& sim, Storage& storage, const Options& how)
    : options(how), sim_(sim), storage_(storage) {
  storage.detach_is_trusted = options.policy.detach_fences;
  storage.was_down = [this](const std::string& name) {
    const Host* host = FindHost(name);
    return host != nullptr &&
           (host->node.status == Status::kDown || sim_.Now() - host->back < kLateAction);
  };
  storage.switch_off = [this](const std::string& name) {
    if (Host* host = FindHost(name); host->machine->powered()) PowerOff(*host);
  };
  sim.Spawn(Schedule());
}

Nomad::Host& Nomad::AddNode(const std::string& name) {
  Host& host = hosts.emplace_back();
  host.node = {.id = "id-" + name,
               .name = name,
               .status = Status::kReady,
               .modified = ++index_,
               .version = options.current ? "1.11.3" : "1.5.6",
               .csi_id = options.one_csi_id ? "same" : name,
               .controller = true,
               .node_plugin = true};
  host.machine = std::make_unique<Machine>(sim_, storage_, name, options.policy, RulesFor(host));
  host.machine->csi_id = host.node.csi_id;
  host.machine->Start();
  return host;
}

Nomad::Host* Nomad::FindHost(const std::string& name_or_id) {
  for (Host& host : hosts) {
    if (host.node.name == name_or_id || host.node.id == name_or_id) return &host;
  }
  return nullptr;
}

void Nomad::PowerOff(Host& host) {
  host.machine->PowerOff();
  host.users.clear();
  ++host.boots;
  sim_.Spawn(Miss(host, ++host.outages));
  changed_.Notify();
}

void Nomad::Register(Host& host, bool with_plugin) {
  if (host.node.csi_id.empty() != with_plugin) return;
  sim_.Tell(host.node.name +
            (with_plugin ? ": reports its plugin" : ": registers without its plugin"));
  host.node.csi_id = with_plugin ? host.machine->csi_id : "";
  host.node.modified = ++index_;
}

void Nomad::PowerOn(Host& host) {
  sim_.Tell(host.node.name + ": starts");
  Register(host, /*with_plugin=*/true);
  host.machine->Start();
  CutOff(host, false);
}

void Nomad::CutOff(Host& host, bool cut) {
  if (std::exchange(host.cut_off, cut) != cut) {
    sim_.Tell(host.node.name + (cut ? ": is cut off" : ": is connected again"));
  }
  ++host.outages;
  if (cut) {
    sim_.Spawn(Miss(host, host.outages));
  } else if (host.node.status != Status::kReady) {
    host.back = sim_.Now();
    host.node.status = Status::kReady;
    host.node.modified = ++index_;
  }
  changed_.Notify();
}

async::Task<> Nomad::Miss(Host& host, int outage) {
  co_await async::Sleep(kHeartbeatLimit);
  if (host.outages != outage || !host.listed || host.node.status == Status::kDown) co_return;
  sim_.Tell("nomad: " + host.node.name + " is down");
  Lose(host);
}

void Nomad::Lose(Host& host) {
  host.node.status = Status::kDown;
  host.node.modified = ++index_;
  for (auto& [id, allocation] : allocations) {
    if (allocation.host != &host) continue;
    // Unless it is told to hold, the shim waits for the unmount only on a node that is ready.
    const bool awaited = Claimed(allocation) != nullptr || !storage_.kind.attaches;
    if ((allocation.ended || allocation.exposed) && awaited &&
        !options.policy.hold_down_node_detach &&
        storage_.Held(allocation.csi_id).find("mounted on " + host.node.name) !=
            std::string::npos) {
      storage_.Excuse(allocation.csi_id, kNomadsOrder);
    }
    if (allocation.ended) continue;
    allocation.state = "lost";
    allocation.ended = allocation.told_to_stop = true;
  }
}

void Nomad::Purge(Host& host) {
  sim_.Tell("operator: purges " + host.node.name);
  host.listed = false;
  Lose(host);
}

// That shim may lose its lease, or go on without one.
void Nomad::FailRequest(Host& host) {
  api_failed_ = host.api_failed = sim_.Now();
  storage_.shims_may_overlap = true;
}

// Once its node is purged, nothing else tells of an attachment.
void Nomad::CheckAttachesRecorded() {
  for (auto& [what, attach] : unrecorded_) {
    const auto& [id, node] = what;
    const auto can_record = [](const auto& entry) {
      const Host& host = *entry.first;
      return host.has_api && !host.api_down && !host.cut_off && host.machine->shim() != nullptr &&
             !HasForgotten(host, entry.second);
    };
    if (!std::ranges::all_of(attach.controllers, can_record) ||
        !storage_.disks[id].attached.contains(node) ||
        variables.contains(nomad::Paths("model").Attachment(id, node))) {
      attach.asked = sim_.Now();
    }
    if (sim_.Now() - attach.asked > kTimeToRecord)
      sim_.Fail(absl::StrCat(id, " is attached to ", node, ", and no Variable says so"));
  }
}

bool Nomad::HasLostAttachment(const std::string& csi_id) const {
  const auto has_lost_it = [](const auto& entry) {
    return entry.first->api_failed != absl::UnixEpoch() && HasForgotten(*entry.first, entry.second);
  };
  return std::ranges::any_of(hosts, [&](const Host& host) {
    const auto attach = unrecorded_.find({csi_id, host.node.name});
    return !host.listed && attach != unrecorded_.end() &&
           std::ranges::any_of(attach->second.controllers, has_lost_it) &&
           storage_.disks.at(csi_id).attached.contains(host.node.name);
  });
}

void Nomad::Drain(Host& host) {
  host.node.draining = true;
  host.node.modified = ++index_;
  written_.Notify();
}

async::Task<> Nomad::ForceDrain(Host& host) {
  sim_.Tell("operator: drains " + host.node.name + " by force");
  host.registered = !options.current;
  host.node.controller = host.node.node_plugin = false;
  Drain(host);
  for (auto& [id, allocation] : allocations) {
    if (allocation.host == &host && !std::exchange(allocation.told_to_stop, true))
      allocation.told = sim_.Now();
  }
  changed_.Notify();
  if (core::Core* shim = host.machine->shim()) {
    const async::Future<> finished = shim->Finish();
    co_await finished.Within(kKillTimeout);
  }
  host.machine->Crash();
  host.registered = false;
}

void Nomad::EndDrain(Host& host) {
  sim_.Tell("operator: makes " + host.node.name + " eligible");
  host.machine->Start();
  host.registered = host.node.controller = host.node.node_plugin = true;
  host.node.draining = false;
  host.node.modified = ++index_;
  written_.Notify();
}

void Nomad::RestartClient(Host& host) {
  sim_.Tell(host.node.name + ": Nomad's client restarts");
  host.users.clear();
}

void Nomad::CreateVolume(const nomad::VolumeName& name, bool single_node, bool secret,
                         const std::string& csi_id) {
  Volume& volume = volumes[name];
  volume.name = name;
  volume.csi_id = csi_id.empty() ? absl::StrCat("vol-", storage_.disks.size() + 1) : csi_id;
  volume.spec = absl::StrCat(volume.csi_id, single_node ? " single" : " multi");
  volume.single_node = volume.one_writer = single_node;
  volume.plugin = "model";
  volume.secret = secret;
  if (secret) secret_.insert(name);
  storage_.disks[volume.csi_id].name = name.ToString();
  Wrote(&volume);
  volume.created = volume.modified;
}

void Nomad::Deregister(const nomad::VolumeName& name) {
  volumes.erase(name);
  Wrote(nullptr);
}

void Nomad::Run(const std::string& name, Job job) { Place(name, jobs[name] = std::move(job)); }

void Nomad::Stop(const std::string& name) {
  if (const auto last = allocations.find(jobs[name].allocation); last != allocations.end()) {
    last->second.told_to_stop = true;
    last->second.told = sim_.Now();
  }
  jobs.erase(name);
  changed_.Notify();
}

void Nomad::Collect() {
  for (auto& [id, allocation] : allocations) allocation.collected = allocation.ended;
}

async::Task<> Nomad::Schedule() {
  while (true) {
    co_await async::Sleep(absl::Seconds(5));
    if (sim_.Now() - api_failed_ > kLongestCall) storage_.shims_may_overlap = false;
    CheckAttachesRecorded();
    for (auto& [name, job] : jobs) {
      const auto last = allocations.find(job.allocation);
      if (last == allocations.end() || (last->second.ended && job.reschedules)) Place(name, job);
    }
  }
}

// A job that finds its volume missing, or pinned, is blocked until it is evaluated.
void Nomad::Place(const std::string& name, Job& job) {
  if (job.blocked) return;
  const auto volume = volumes.find(job.volume);
  job.blocked = volume == volumes.end();
  if (!job.blocked && volume->second.single_node) {
    for (const auto& [id, begun] : volume->second.holders) {
      job.blocked |= !allocations[id].host->listed;
    }
  }
  job.placed = sim_.Now();
  if (job.blocked) return sim_.Tell("nomad: " + name + " is blocked");
  std::vector<Host*> fit;
  for (Host& host : hosts) {
    if (host.node.status == Status::kReady && !host.node.draining &&
        (job.node.empty() || job.node == host.node.name)) {
      fit.push_back(&host);
    }
  }
  if (fit.empty()) return;
  const std::string replaces = std::exchange(job.allocation, absl::StrCat("a", ++made_));
  Allocation& allocation = allocations[job.allocation];
  allocation.replaces = replaces;
  allocation.host = fit[sim_.Below(fit.size())];
  allocation.id = job.allocation;
  allocation.name = name;
  allocation.job = {job.volume.space, name};
  allocation.since = sim_.WallClock();
  allocation.node_id = allocation.host->node.id;
  allocation.state = "pending";
  allocation.asks_for = {job.volume};
  allocation.volume = job.volume;
  allocation.csi_id = volume->second.csi_id;
  allocation.linger = job.linger;
  allocation.reads = job.reads;
  allocation.one_writer = volume->second.one_writer;
  sim_.Tell(absl::StrCat("nomad: places ", name, " on ", allocation.host->node.name, " as ",
                         allocation.id));
  sim_.Spawn(Live(allocation));
}

void Nomad::Wrote(Volume* volume) {
  volumes_index_ = ++index_;
  if (volume != nullptr) volume->modified = index_;
  for (const auto& [name, one] : volumes) {
    if (one.holders.empty()) continue;
    const auto [entry, idle] = reaping_.insert_or_assign(name, true);
    if (idle) sim_.Spawn(Reap(name));
  }
}

bool Nomad::IsOver(const Allocation& allocation) const {
  return allocation.ended || (allocation.told_to_stop && !options.current);
}

async::Task<> Nomad::Reap(nomad::VolumeName name) {
  while (std::exchange(reaping_[name], false) && volumes.contains(name)) {
    const std::map<std::string, bool> holders = volumes[name].holders;
    for (const auto& [id, begun] : holders) {
      if (!begun && !IsOver(allocations[id])) continue;
      const bool released = co_await Release(allocations[id]);
      // Older versions do not pause at all. Where no call is made, the model saves its steps.
      const bool calls = !options.current && allocations[id].host->IsReachable();
      if (!released) co_await async::Sleep(calls ? absl::Milliseconds(50) : absl::Seconds(1));
    }
  }
  reaping_.erase(name);
}

Nomad::Volume* Nomad::Claimed(const Allocation& allocation) {
  const auto volume = volumes.find(allocation.volume);
  return volume != volumes.end() && volume->second.holders.contains(allocation.id) ? &volume->second
                                                                                   : nullptr;
}

// The client and the watcher both call this, and nothing keeps them apart.
async::Task<bool> Nomad::Release(Allocation& allocation) {
  Volume* volume = Claimed(allocation);
  if (volume == nullptr) co_return true;
  Host& host = *allocation.host;
  volume->holders[allocation.id] = true;
  const bool down = host.node.status == Status::kDown;
  Wrote(volume);
  bool done = true;
  if (!down && !volume->unmounted.contains(allocation.id)) {
    allocation.exposed = true;
    done = co_await Unmount(allocation);
  }
  volume = Claimed(allocation);
  bool detach = done && volume != nullptr && storage_.kind.attaches;
  if (done && volume != nullptr) {
    volume->unmounted.insert(allocation.id);
    for (const auto& [id, begun] : volume->holders) {
      Allocation& other = allocations[id];
      if (id == allocation.id || other.host != &host) continue;
      detach = detach && IsOver(other);
      // Nomad does not wait for the other's unmount.
      if (detach && !volume->unmounted.contains(id))
        storage_.Excuse(allocation.csi_id, kNomadsOrder);
    }
  }
  if (detach && !host.listed) {
    done = options.current;
  } else if (detach && host.node.csi_id.empty()) {
    done = false;
  } else if (detach) {
    const auto call = detaching_.insert(allocation.csi_id + host.node.name);
    const core::Answer answer =
        co_await CallController(core::DetachRequest(allocation.csi_id, host.node.name));
    detaching_.erase(call);
    done = answer.ok();
  }
  volume = Claimed(allocation);
  if (done && volume != nullptr) {
    sim_.Tell("nomad: releases the claim of " + allocation.id);
    volume->holders.erase(allocation.id);
    volume->unmounted.erase(allocation.id);
  }
  if (volume != nullptr) Wrote(volume);
  co_return done;
}

async::Task<core::Answer> Nomad::CallController(core::Request request) {
  while (options.current && calling_) co_await changed_.Wait();
  std::vector<Host*> controllers;
  for (Host& host : hosts) {
    if (host.IsReachable() && host.listed && host.node.controller) controllers.push_back(&host);
  }
  if (controllers.empty()) co_return core::Refusal(core::Code::kUnavailable, "no controller");
  calling_ = true;
  Host& host = *controllers[options.current ? 0 : sim_.Below(controllers.size())];
  if (request.method == core::Method::kAttach) {
    Attach& attach = unrecorded_[{request.volume_id, request.node_id}];
    attach.controllers.emplace(&host, host.machine->losses);
    attach.asked = sim_.Now();
  }
  const core::Answer answer = co_await host.machine->Call(request, absl::Minutes(2));
  calling_ = false;
  changed_.Notify();
  co_return answer;
}

}  // namespace shim::sim
