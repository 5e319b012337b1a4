#include "engines/nomad/state/lease.h"

#include "engines/nomad/state/variables.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kRenewal = absl::Seconds(3);
constexpr absl::Duration kRenewalRetry = absl::Milliseconds(500);
// For clocks that run at different speeds, and for a call on its way.
constexpr absl::Duration kLeaseMargin = absl::Seconds(2);
// Keeps a server that does not block from being asked without a pause.
constexpr absl::Duration kShortestPoll = absl::Milliseconds(20);

Items Beat(const Link& link) {
  return Encode(Holder{link.deployment.process, link.own_node_id}, link.Now() - link.started);
}

}  // namespace

Lease::Lease(Link& link, std::string path) : link_(link), path_(std::move(path)) {}

async::Task<absl::Status> Lease::Take(std::function<bool()> wanted, absl::Duration poll) {
  Variable last;
  absl::Time unchanged_since;
  while (wanted()) {
    // A write of this process whose answer was lost leaves the lease in its own name.
    const bool own = HolderOf(last).process == link_.deployment.process;
    if (last.index == 0 || own || link_.Now() - unchanged_since >= kLife) {
      const absl::Time sent = link_.Now();
      const auto written = co_await link_.api.WriteVariable(path_, Beat(link_), last.index);
      link_.Report(Need::kLeases, written.status());
      if (written.ok()) {
        holder_node_ = link_.own_node_id;
        term_ = std::make_shared<Term>();
        term_->index = *written;
        term_->renewed = sent;
        link_.Spawn(Renew(link_, path_, term_));
        co_return absl::OkStatus();
      }
      if (!absl::IsAborted(written.status())) co_return written.status();
    }
    const Block block = {last.index,
                         std::clamp(unchanged_since + kLife - link_.Now(), kShortestPoll, poll)};
    const auto read = co_await link_.api.ReadVariable(path_, block);
    link_.Report(Need::kLeases, read.status());
    if (!read.ok()) co_return read.status();
    holder_node_ = HolderOf(*read).node_id;
    if (read->index == last.index) {
      co_await async::Sleep(kShortestPoll);
    } else {
      last = *read;
      unchanged_since = link_.Now();
    }
  }
  co_return absl::CancelledError("the lease is no longer wanted");
}

bool Lease::IsHeld() const {
  return term_ && !term_->returned.ready() && !term_->over.ready() &&
         link_.Now() - term_->renewed < kLife - kLeaseMargin;
}

async::Task<> Lease::Return() {
  const std::shared_ptr<Term> term = term_;
  if (!term) co_return;
  term->returned.Resolve();
  co_await term->over;
}

async::Task<> Lease::Renew(Link& link, std::string path, std::shared_ptr<Term> term) {
  absl::Duration pause = kRenewal;
  while (term->index != 0) {
    co_await term->returned.Within(pause);
    if (term->returned.ready()) break;
    const absl::Time sent = link.Now();
    const auto written = co_await link.api.WriteVariable(path, Beat(link), term->index);
    link.Report(Need::kLeases, written.status());
    pause = written.ok() ? kRenewal : kRenewalRetry;
    if (written.ok()) {
      term->index = *written;
      term->renewed = sent;
    } else if (absl::IsAborted(written.status())) {
      const auto read = co_await link.api.ReadVariable(path, Block());
      if (read.ok())
        term->index = HolderOf(*read).process == link.deployment.process ? read->index : 0;
    }
  }
  // If this fails, the lease runs out.
  if (term->index != 0) (co_await link.api.DeleteVariable(path, term->index)).IgnoreError();
  term->over.Resolve();
}

}  // namespace shim::nomad
