#include "commands/mover/mover.h"

#include <absl/time/clock.h>

namespace shim::mover {
namespace {

constexpr absl::Duration kSweepEvery = absl::Minutes(10);
// For an outcome whose command has gone. `doctor` shows a failure for that long.
constexpr absl::Duration kSuccessKept = absl::Minutes(1);
constexpr absl::Duration kFailureKept = absl::Hours(24);

bool HasExpired(const pb::Order& order, absl::Time now) {
  const bool failed = !order.last().error().empty() && !order.cancelled();
  return !order.has_run() && !order.has_due() &&
         now - admin::TimeOf(order.last().ended()) > (failed ? kFailureKept : kSuccessKept);
}

// Whether the name has gone, or is another disk's.
bool IsGone(const Platform& platform, const std::string& name, const std::string& csi_id) {
  const absl::StatusOr<Volume> volume = platform.Find(name);
  if (!volume.ok()) return absl::IsNotFound(volume.status());
  return !csi_id.empty() && !volume->csi_id.empty() && volume->csi_id != csi_id;
}

// Unless it has changed since it was listed.
template <typename T>
void EraseAsItIs(const Store& store, const T& listed) {
  Change(store, listed, [&](std::optional<T>& stored) {
    if (stored && Encode(*stored) == Encode(listed)) stored.reset();
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace

Mover::~Mover() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    if (platform_) platform_->Cancel();
  }
  changed_.notify_all();
  if (watcher_.joinable()) watcher_.join();
  runs_.clear();
}

void Mover::Tell(Facts facts) {
  const std::scoped_lock lock(mutex_);
  const bool changed = facts.standing != facts_.standing;
  if (facts.standing.sees && (!platform_ || facts.standing.standalone != standalone_)) {
    standalone_ = facts.standing.standalone;
    if (platform_) platform_->Cancel();
    platform_ = connect_(facts.standing);
  }
  facts_ = std::move(facts);
  if (platform_ && !watcher_.joinable()) watcher_ = std::thread(&Mover::Watch, this);
  if (changed) changed_.notify_all();
}

bool Mover::IsBusy() const {
  const std::scoped_lock lock(mutex_);
  return running_ > 0;
}

void Mover::Annotate(core::Report& report) const {
  const std::scoped_lock lock(mutex_);
  if (facts_.standing.sees) Describe(overview_, Now(), report);
}

absl::Time Mover::Now() const { return absl::Now(); }

bool Mover::Pause(absl::Duration time) const {
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, absl::ToChronoNanoseconds(time),
                            [this] { return stopping_ || !facts_.standing.acts; });
}

api::Offers Mover::offers() const {
  const std::scoped_lock lock(mutex_);
  return facts_.offers;
}

std::optional<core::Wait> Mover::WaitFor(const std::string& volume) const {
  const std::scoped_lock lock(mutex_);
  for (const core::Wait& wait : facts_.waits) {
    const bool is_it = wait.volume == volume || wait.volume + "@default" == volume;
    if (is_it && (wait.task.empty() || wait.service.starts_with(kOwnPrefix))) return wait;
  }
  return std::nullopt;
}

void Mover::Watch() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const core::Standing standing = facts_.standing;
    const std::shared_ptr<const Platform> platform = platform_;
    lock.unlock();
    std::erase_if(runs_, [](const auto& run) {
      return run.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    absl::StatusOr<Overview> overview = absl::UnavailableError("");
    if (standing.sees) overview = ReadOverview(*platform, standing.driver);
    if (overview.ok() && standing.acts) {
      for (const pb::Order& order : overview->orders) Begin(platform, order);
      Sweep(*platform, *overview);
    }
    lock.lock();
    if (overview.ok()) overview_ = *std::move(overview);
    changed_.wait_for(lock, absl::ToChronoNanoseconds(interval_),
                      [&] { return stopping_ || facts_.standing != standing; });
  }
}

void Mover::Begin(const std::shared_ptr<const Platform>& platform, const pb::Order& order) {
  if (runs_.contains(order.name()) || !HasWork(order, Now())) return;
  const auto claim = ClaimRun(platform->store(), order, runner_, NewId(), Now());
  if (!claim.ok() || !*claim) return;
  const std::scoped_lock lock(mutex_);
  ++running_;
  runs_[order.name()] = std::async(std::launch::async, [this, platform, own = **claim] {
    const std::string what = WordsFor(own.order.request());
    const auto say = [this](const std::string& text) {
      trace_.Write({.event = "notice", .reason = text, .cause = "backup"});
    };
    say((own.taken_over ? "carrying on with " : "beginning ") + what);
    if (const std::optional<pb::Outcome> outcome = CarryOut(*platform, *this, own))
      say(what + (outcome->error().empty() ? " is done" : " has failed: " + outcome->error()));
    const std::scoped_lock ending(mutex_);
    --running_;
  });
}

// Whatever fails is tried again after a later look.
void Mover::Sweep(const Platform& platform, const Overview& overview) {
  const Store& store = platform.store();
  for (const pb::Order& order : overview.orders) {
    if (HasExpired(order, Now())) EraseAsItIs(store, order);
  }
  for (const pb::Unfinished& mark : overview.unfinished) {
    if (!overview.targets.contains(mark.volume()) &&
        IsGone(platform, mark.volume(), mark.volume_id()))
      EraseAsItIs(store, mark);
  }
  if (Now() < next_sweep_) return;
  next_sweep_ = Now() + kSweepEvery;
  for (const pb::LastBackup& last : overview.backups) {
    if (IsGone(platform, last.backup().volume(), last.volume_id())) EraseAsItIs(store, last);
  }
}

}  // namespace shim::mover
