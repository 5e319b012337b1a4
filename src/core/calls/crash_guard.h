#pragma once

#include "core/ledger/ledger.h"
#include "core/model/notice.h"
#include "core/model/request.h"

namespace shim::core {

// The code of the shim's own answer to a call that it has given up.
inline constexpr Code kGivenUp = Code::kDataLoss;

// A stored request is repeated after a restart, so one that crashes the proxy or the plugin would
// do so for ever. This gives a call up once it has been under way at two crashes, and tries it
// again only after an orderly restart.
class CrashGuard {
 public:
  CrashGuard(const World& world, Ledger& ledger);

  // It was under way at a crash. Such calls take turns, so that only the guilty one is given up.
  bool IsSuspect(const Request& request) const;
  // Docker disables a plugin that ends just after its start, so a suspect is not sent before this.
  absl::Time EndOfStart() const;
  // The refusal, if it is given up.
  std::optional<Reason> Check(const Request& request) const;

  // Around the work. The ledger has to be committed after Begin.
  void Begin(const Request& request);
  void End(const Request& request);
  // The same after the plugin has answered, or has left.
  void End(const Request& request, const Answer& answer);
  // A plugin that the shim has not started may end without the proxy.
  void PluginLost() { lost_ = begins_; }

  std::vector<Notice> Notices() const;

 private:
  async::Task<> Resume();
  // With what the last run's end adds. A call can come between the ledger's opening and Resume.
  int BlameOf(const std::string& key) const;
  async::Task<> EndUnlessPluginHasLeft(Request request, uint64_t begun);

  async::Executor& executor_;
  Ledger& ledger_;
  std::optional<Ending> last_ending_;  // Until the ledger has its blame.
  const absl::Time started_ = executor_.Now();
  std::map<std::string, uint64_t> under_way_;  // By key: the number of its last Begin.
  uint64_t begins_ = 0;
  uint64_t lost_ = 0;  // The last Begin before the connection to the plugin broke.
};

}  // namespace shim::core
