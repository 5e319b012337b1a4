#include "core/calls/operation.h"

#include <algorithm>

namespace shim::core {

std::string VolumeKey(const std::string& volume_id) { return "volume " + volume_id; }

std::vector<std::string> QueueKeysOf(const Request& request, const Ledger& ledger) {
  std::vector<std::string> keys;
  const auto add = [&keys](const std::string& key) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
  };
  switch (request.method) {
    case Method::kCreate:
      add("name " + request.name);
      if (!request.provision.import.empty()) add(VolumeKey(request.provision.import));
      if (const Creation* made = ledger.FindCreation(request.name);
          made != nullptr && !made->volume_id.empty()) {
        add(VolumeKey(made->volume_id));
      }
      break;
    case Method::kDelete:
      add(VolumeKey(request.volume_id));
      if (const Volume* volume = ledger.Find(request.volume_id);
          volume != nullptr && !volume->name.empty()) {
        add("name " + volume->name);
      }
      break;
    case Method::kCreateSnapshot:
      add("snapshot name " + request.name);
      add(VolumeKey(request.volume_id));
      break;
    case Method::kCreateGroupSnapshot:
      add("group name " + request.name);
      break;
    case Method::kDeleteSnapshot:
      add("snapshot " + request.name);
      break;
    case Method::kDeleteGroupSnapshot:
      add("group " + request.name);
      break;
    default:
      add(VolumeKey(request.volume_id));
  }
  for (const std::string& id : request.source_volumes) add(VolumeKey(id));
  for (const std::string& id : request.source_snapshots) add("snapshot " + id);
  return keys;
}

async::Task<> OperationTable::AwaitEmpty() {
  while (!all_.empty()) co_await emptied_.Wait();
}

Operation::Operation(OperationTable& table, Request subject, Origin from)
    : request(std::move(subject)), origin(from), since(table.ledger_.Now()), table_(table) {
  listed_ = table.all_.insert(table.all_.end(), this);
  Join(request);
}

// All at once, so that no two operations stand in different orders in two queues.
void Operation::Join(const Request& subject) {
  for (const std::string& key : QueueKeysOf(subject, table_.ledger_)) Join(key);
}

void Operation::Join(const std::string& key) {
  if (std::ranges::count(tickets_, key, &KeyedQueue::Ticket::key) == 0)
    tickets_.emplace_back(table_.queue, key, *this);
}

void Operation::Leave(const std::string& key) {
  tickets_.remove_if([&](const KeyedQueue::Ticket& ticket) { return ticket.key() == key; });
}

Operation::~Operation() {
  table_.all_.erase(listed_);
  if (table_.all_.empty()) table_.emptied_.Notify();
}

bool Operation::IsReady() const {
  return std::all_of(tickets_.begin(), tickets_.end(),
                     [](const KeyedQueue::Ticket& ticket) { return ticket.served(); });
}

async::Task<> Operation::Wait() {
  for (const KeyedQueue::Ticket& ticket : tickets_)
    co_await WaitFor(ticket, "an earlier call on its volume");
}

async::Task<> Operation::WaitFor(const KeyedQueue::Ticket& ticket, std::string what) {
  waits_for = std::move(what);
  while (!ticket.served() && !IsUnwanted()) {
    queued = true;
    co_await wake_.Wait();
  }
  queued = false;
}

async::Task<> Operation::StandAside(absl::Duration time) {
  const std::string what = waits_for;
  tickets_.clear();
  co_await WaitUntil(table_.ledger_.Now() + time, what);
  Join(request);
  co_await Wait();
  waits_for = what;
}

async::Task<> Operation::WaitUntil(absl::Time time, std::string what) {
  waits_for = std::move(what);
  while (table_.ledger_.Now() < time && !IsUnwanted())
    co_await wake_.Wait(time - table_.ledger_.Now());
}

}  // namespace shim::core
