#pragma once

#include <functional>
#include <list>

#include "core/calls/keyed_queue.h"
#include "core/ledger/ledger.h"
#include "core/model/request.h"
#include "lib/async/future.h"

namespace shim::core {

// The queues that a request waits in: one for each volume, name or snapshot that it touches.
std::vector<std::string> QueueKeysOf(const Request& request, const Ledger& ledger);
std::string VolumeKey(const std::string& volume_id);

// All operations that wait or run.
class OperationTable {
 public:
  explicit OperationTable(const Ledger& ledger) : ledger_(ledger) {}

  const std::list<Operation*>& all() const { return all_; }
  bool IsIdle(const std::string& volume_id) const { return queue.In(VolumeKey(volume_id)).empty(); }
  async::Task<> AwaitEmpty();

  KeyedQueue queue;
  bool stopping = false;  // The shim begins no more work of its own.

 private:
  friend class Operation;

  const Ledger& ledger_;
  std::list<Operation*> all_;
  async::Signal emptied_;
};

// The right to change a volume, for one call of the engine or one piece of the shim's own work.
// Making it joins the queue; destroying it lets the next one in. Hold it only while calling the
// plugin: the engine's calls wait behind it.
class Operation {
 public:
  // `subject` says which volume, and is what `status` shows.
  Operation(OperationTable& table, Request subject, Origin origin);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  // Also waits in the queues of `subject` from now on.
  void Join(const Request& subject);
  void Join(const std::string& key);
  void Leave(const std::string& key);

  // It is at the front of all its queues.
  bool IsReady() const;
  bool HasCaller() const { return awaited || !callers.empty(); }
  // Every caller has left, and nothing was sent yet.
  bool IsUnwanted() const { return origin == Origin::kEngine && !started && !HasCaller(); }

  // These end early if the operation becomes unwanted.
  async::Task<> Wait();
  async::Task<> WaitFor(const KeyedQueue::Ticket& ticket, std::string what);
  async::Task<> WaitUntil(absl::Time time, std::string what);
  // Lets other calls on its volume go first for that long, as it waits for one of them.
  async::Task<> StandAside(absl::Duration time);
  void Wake() { wake_.Notify(); }

  const std::list<KeyedQueue::Ticket>& tickets() const { return tickets_; }
  const std::string& key() const { return tickets_.front().key(); }

  const Request request;
  const Origin origin;
  const absl::Time since;
  std::string waits_for;
  std::optional<absl::Time> started;  // When its first call was about to be sent.
  bool queued = false;                // It waits behind another.
  bool deferred = false;              // A caller was told to try again.
  bool awaited = false;               // That caller will, so it counts as one.
  bool may_defer = true;              // Not if it repeats a deferred call whose outcome was lost.
  // Where a stage really went: an engine's rules may move it.
  std::string staging_path = request.staging_path;
  std::map<uint64_t, std::function<void(const Answer&)>> callers;

 private:
  OperationTable& table_;
  async::Signal wake_;
  std::list<KeyedQueue::Ticket> tickets_;
  std::list<Operation*>::iterator listed_;
};

}  // namespace shim::core
