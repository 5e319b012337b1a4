#include "proxy/sqlite/storage.h"

#include "lib/loop/worker.h"
#include "proxy/sqlite/store.h"

namespace shim::sqlite {
namespace {

// Long enough that a burst of creates shares one checkpoint.
constexpr absl::Duration kScrubAfter = absl::Seconds(30);

class DiskLedger : public core::LedgerStorage {
 public:
  DiskLedger(loop::Loop& loop, const std::string& state_dir, core::Trace& trace)
      : loop_(loop), trace_(trace), store_(state_dir), worker_(loop), gap_worker_(loop) {}

  using Opened = absl::StatusOr<std::shared_ptr<const core::Records>>;

  async::Future<Opened> Open() override {
    return worker_.Do([this]() -> Opened {
      absl::StatusOr<core::Records> records = store_.Open();
      Tell();
      if (!records.ok()) return records.status();
      return std::make_shared<const core::Records>(*std::move(records));
    });
  }

  async::Future<absl::Status> Write(core::Changes changes) override {
    if (!changes.creations.empty() && !std::exchange(scrub_due_, true)) {
      loop_.executor().Spawn(ScrubLater(self_));
    }
    return worker_.Do([this, changes = std::move(changes)] {
      absl::Status status = store_.Write(changes);
      Tell();
      return status;
    });
  }

  async::Future<> SetGap(bool gap) override {
    return gap_worker_.Do([this, gap] {
      store_.SetGap(gap);
      return std::monostate();
    });
  }

 private:
  using Self = std::weak_ptr<DiskLedger*>;

  static async::Task<> ScrubLater(Self self) {  // NOLINT(performance-unnecessary-value-param)
    co_await async::Sleep(kScrubAfter);
    if (const auto alive = self.lock()) (*alive)->Scrub();
  }

  void Scrub() {
    scrub_due_ = false;
    worker_.Do([this] { return store_.Scrub(); });
  }

  void Tell() {
    for (std::string& news : store_.TakeNews()) {
      loop_.Post([self = Self(self_), news = std::move(news)] {
        if (const auto alive = self.lock()) {
          (*alive)->trace_.Write({.event = "notice", .reason = news, .cause = "ledger"});
        }
      });
    }
  }

  loop::Loop& loop_;
  core::Trace& trace_;
  // Lets work that is left on the loop see that the ledger has gone.
  const std::shared_ptr<DiskLedger*> self_ = std::make_shared<DiskLedger*>(this);
  bool scrub_due_ = false;
  Store store_;
  loop::Worker worker_;
  loop::Worker gap_worker_;
};

}  // namespace

std::unique_ptr<core::LedgerStorage> Make(loop::Loop& loop, const std::string& state_dir,
                                          core::Trace& trace) {
  return std::make_unique<DiskLedger>(loop, state_dir, trace);
}

}  // namespace shim::sqlite
