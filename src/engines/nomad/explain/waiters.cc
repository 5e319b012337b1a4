#include "engines/nomad/explain/waiters.h"

#include <absl/strings/str_cat.h>

namespace shim::nomad {
namespace {

// A job can be stopped, and a volume registered, without a change to what waits.
constexpr absl::Duration kJobMemory = absl::Seconds(3);
constexpr absl::Duration kOtherJobMemory = absl::Minutes(5);
constexpr int kNodesPerPoll = 4;

// A blocked evaluation does not say which of a group's allocations it is about.
std::vector<VolumeName> VolumesOf(const Unstarted& unstarted, const Job::Group& group) {
  const Allocation& allocation = unstarted.allocation;
  std::vector<VolumeName> names;
  names.reserve(group.sources.size());
  for (const std::string& id : group.sources) names.push_back({allocation.job.space, id});
  for (const std::string& id : group.per_alloc) {
    for (int64_t index = 0; index < group.count; ++index) {
      const std::string suffix = absl::StrCat("[", index, "]");
      if (unstarted.state == Unstarted::State::kBlocked || allocation.name.ends_with(suffix))
        names.push_back({allocation.job.space, id + suffix});
    }
  }
  return names;
}

async::Task<absl::StatusOr<std::vector<VolumeName>>> AskedFor(Api& api, Unstarted unstarted,
                                                              bool& stopped) {
  const Allocation& waiter = unstarted.allocation;
  // Its job may have changed since, or be gone.
  if (waiter.told_to_stop) {
    const auto there = co_await api.AllocationsOn(waiter.node_id);
    if (!there.ok()) co_return there.status();
    const auto whole = std::ranges::find(*there, waiter.id, &Allocation::id);
    co_return whole == there->end() ? std::vector<VolumeName>() : whole->asks_for;
  }
  const auto job = co_await api.ReadJob(waiter.job);
  if (!job.ok()) co_return job.status();
  if (!job->has_value() || !(*job)->groups.contains(unstarted.group))
    co_return std::vector<VolumeName>();
  stopped = (*job)->stopped;
  co_return VolumesOf(unstarted, (*job)->groups.at(unstarted.group));
}

}  // namespace

async::Task<> Waiters::Run() {
  while (!link_.operations.stopping) {
    co_await async::Sleep(2 * link_.deployment.watch_interval);
    if (!watcher_.IsFresh()) continue;
    const absl::Status status = co_await Poll();
    link_.Report(Need::kWaits, status);
    co_await LookForFailedPlugins();
  }
}

async::Task<absl::Status> Waiters::Poll() {
  const auto listed = co_await link_.api.UnstartedAllocations();
  if (!listed.ok()) co_return listed.status();
  std::map<std::string, Known> known;
  std::vector<Waiter> waiters;
  for (const Unstarted& unstarted : *listed) {
    const std::string key = unstarted.allocation.id + " " + unstarted.group;
    Known& one = known[key] = known_[key];
    if (link_.Now() - one.read > (one.volumes.empty() ? kOtherJobMemory : kJobMemory)) {
      const absl::StatusOr<Known> read = co_await Read(unstarted, one);
      if (!read.ok()) co_return read.status();
      known_[key] = one = *read;
    }
    if (one.volumes.empty() || one.stopped) continue;
    const absl::Time stamp = unstarted.allocation.since.value_or(absl::InfiniteFuture());
    waiters.push_back({unstarted, one.volumes, one.missing, stamps_.Keep(key, stamp),
                       one.earlier_failure.value_or("")});
  }
  stamps_.EndPoll();
  known_ = std::move(known);
  waiters_ = std::move(waiters);
  co_return absl::OkStatus();
}

async::Task<absl::StatusOr<Waiters::Known>> Waiters::Read(Unstarted unstarted, Known before) {
  Known known = {.read = link_.Now(), .earlier_failure = before.earlier_failure};
  const auto names = co_await AskedFor(link_.api, unstarted, known.stopped);
  if (!names.ok()) co_return names.status();
  for (const VolumeName& name : *names) {
    bool ours = watcher_.view()->Find(name) != nullptr;
    if (!ours) {
      const auto volume = co_await link_.api.ReadVolume(name);
      if (!volume.ok() && !absl::IsNotFound(volume.status())) co_return volume.status();
      const bool missing = volume.ok() && !volume->has_value();
      if (missing) known.missing.push_back(name);
      ours = missing || (volume.ok() && (*volume)->plugin == link_.deployment.plugin);
    }
    if (ours) known.volumes.push_back(name);
  }
  if (!known.volumes.empty() && !unstarted.replaces.empty() && !known.earlier_failure) {
    const auto failure =
        co_await link_.api.ReadSetupFailure(unstarted.allocation.job, unstarted.replaces);
    if (failure.ok()) known.earlier_failure = failure->value_or("");
  }
  co_return known;
}

// The nodes that lack the plugin take turns, as many may never be meant to have it.
async::Task<> Waiters::LookForFailedPlugins() {
  const std::shared_ptr<const ClusterView> view = watcher_.view();
  std::vector<std::string> lacking;
  for (const auto& [id, node] : view->nodes) {
    if (node.status == Node::Status::kReady && !node.node_plugin) lacking.push_back(id);
  }
  std::erase_if(failed_, [&](const auto& one) { return !std::ranges::count(lacking, one.first); });
  std::rotate(lacking.begin(), std::ranges::upper_bound(lacking, last_node_), lacking.end());
  lacking.resize(std::min<size_t>(lacking.size(), kNodesPerPoll));
  for (const std::string& id : lacking) {
    last_node_ = id;
    const auto allocations = co_await link_.api.AllocationsOn(id);
    if (!allocations.ok()) co_return;
    failed_.erase(id);
    for (const Allocation& allocation : *allocations) {
      const auto failure = allocation.failed_plugins.find(link_.deployment.plugin);
      if (failure != allocation.failed_plugins.end() && !allocation.told_to_stop)
        failed_[id] = {allocation.job, failure->second};
    }
  }
}

}  // namespace shim::nomad
