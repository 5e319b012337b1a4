#include "engines/nomad/node/node_reconciler.h"

#include "core/ports/host.h"
#include "core/ports/plugin.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kPassInterval = absl::Seconds(15);
constexpr absl::Duration kPassIntervalInDoubt = absl::Seconds(3);
constexpr absl::Duration kPassIntervalInHurry = absl::Milliseconds(500);
// The core's own unstages give no signal.
constexpr absl::Duration kLedgerPoll = absl::Seconds(1);
constexpr absl::Duration kRecordPatience = absl::Seconds(2);
constexpr absl::Duration kCatchUpPatience = absl::Seconds(5);
constexpr absl::Duration kPassingTrouble = absl::Seconds(12);

}  // namespace

async::Task<> NodeReconciler::Run() {
  co_await link_.ledger.Read();
  users_.NoteBoot(host_.BootId());
  link_.Spawn(unmounter_.UnpublishLostMounts());
  if (link_.api.IsSetUp()) link_.Spawn(users_.Run(changed_));
  absl::Time last_pass = absl::InfinitePast();
  // A controller without a container learns its role only later.
  while (link_.deployment.role != Deployment::Role::kController &&
         !absl::IsUnimplemented(trouble_)) {
    const bool in_doubt = unmounter_.HasSuspects() || !unmounter_.HasAdopted() || !trouble_.ok();
    const absl::Duration interval = hurried_   ? kPassIntervalInHurry
                                    : in_doubt ? kPassIntervalInDoubt
                                               : kPassInterval;
    const bool due = link_.Now() >= last_pass + interval && !link_.operations.stopping;
    const bool behind =
        looks_done_ < looks_asked_ || (records_.AreBehind() && (trouble_.ok() || awaited_));
    if (link_.own_node_id.empty() || !(due || behind)) {
      co_await changed_.Wait(std::min(kLedgerPoll, interval));
      continue;
    }
    if (due) last_pass = link_.Now();
    writing_ = true;
    awaited_ = false;
    trouble_ = co_await Round(due);
    troubled_since_ =
        trouble_.ok() ? absl::InfiniteFuture() : std::min(troubled_since_, link_.Now());
    writing_ = false;
    written_.Notify();
  }
}

async::Task<absl::Status> NodeReconciler::Round(bool with_pass) {
  const uint64_t looks = looks_asked_;
  const absl::StatusOr<std::string> node = co_await plugin_.NodeId();
  absl::Status status = node.status();
  if (node.ok()) status = co_await records_.Write(*node, unmounter_.HasAdopted());
  looks_done_ = looks;
  written_.Notify();
  if (!node.ok()) co_return status;
  if (with_pass) {
    const bool had_adopted = unmounter_.HasAdopted();
    status.Update(co_await unmounter_.Pass(hurried_));
    if (status.ok() && !had_adopted)
      status = co_await records_.Write(*node, unmounter_.HasAdopted());
  }
  link_.Report(Need::kMounts, status);
  co_return status;
}

async::Task<absl::Status> NodeReconciler::Announce(core::Operation& operation, bool required) {
  operation.waits_for = "the record of its mount";
  const absl::Time limit = required ? link_.Now() + kRecordPatience
                                    : std::min(link_.Now(), troubled_since_) + kPassingTrouble;
  users_.Renew(operation.request.target_path);
  records_.Begin(operation.request);
  awaited_ = awaited_ || link_.Now() < limit;
  Changed();
  while (!records_.Has(operation.request) && !link_.own_node_id.empty() && link_.Now() < limit &&
         !IsRevoked(operation.request.volume_id)) {
    co_await written_.Wait(limit - link_.Now());
  }
  if (records_.Has(operation.request)) co_return absl::OkStatus();
  co_return trouble_.ok() ? absl::DeadlineExceededError("its record is not written yet") : trouble_;
}

async::Task<> NodeReconciler::CatchUp(core::Operation& operation) {
  if (!link_.Guards() || records_.empty()) co_return;
  operation.waits_for = "the record of its mount";
  const uint64_t look = ++looks_asked_;
  const absl::Time limit = link_.Now() + kCatchUpPatience;
  Changed();
  while (looks_done_ < look && link_.Now() < limit) co_await written_.Wait(limit - link_.Now());
}

void NodeReconciler::Withdraw(const std::string& volume_id) {
  records_.End(volume_id);
  users_.Review();
  Changed();
}

void NodeReconciler::Hurry() {
  hurried_ = true;
  Changed();
}

async::Task<> NodeReconciler::AwaitRecords(absl::Duration limit) {
  const absl::Time end = link_.Now() + limit;
  Changed();
  while (HasRecords() && link_.Now() < end) co_await written_.Wait(end - link_.Now());
}

}  // namespace shim::nomad
