#pragma once

#include "core/rules/attach.h"

namespace shim::core {

// Retries the unstages and detaches that the ledger shows to be owed, and settles its uncertain
// publishes by the mount table.
class CleanupLoop {
 public:
  CleanupLoop(async::Executor& executor, Host& host, Ledger& ledger, OperationTable& operations,
              const CallHistory& history, StageRule& stages, const AttachRule& attaches);

  void Consider(const std::string& volume_id);

 private:
  async::Task<> Resume();
  async::Task<> CleanUp(std::string volume_id);
  async::Task<> SettlePublishes(std::string volume_id);
  bool NeedsCleanup(const std::string& volume_id) const;

  async::Executor& executor_;
  Host& host_;
  Ledger& ledger_;
  OperationTable& operations_;
  const CallHistory& history_;
  StageRule& stages_;
  const AttachRule& attaches_;
  std::set<std::string> running_;
};

}  // namespace shim::core
