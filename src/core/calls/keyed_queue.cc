#include "core/calls/keyed_queue.h"

#include "core/calls/operation.h"

namespace shim::core {

KeyedQueue::Ticket::Ticket(KeyedQueue& queue, std::string key, Operation& operation, int room,
                           int size)
    : queue_(queue), key_(std::move(key)), operation_(operation), room_(room), size_(size) {
  std::list<Ticket*>& tickets = queue_.queues_[key_];
  position_ = tickets.insert(tickets.end(), this);
  Serve(tickets);
}

KeyedQueue::Ticket::~Ticket() {
  const auto tickets = queue_.queues_.find(key_);
  tickets->second.erase(position_);
  if (tickets->second.empty()) {
    queue_.queues_.erase(tickets);
  } else {
    Serve(tickets->second);
  }
}

const std::list<KeyedQueue::Ticket*>& KeyedQueue::In(const std::string& key) const {
  static const std::list<Ticket*> none;
  const auto tickets = queues_.find(key);
  return tickets == queues_.end() ? none : tickets->second;
}

void KeyedQueue::Serve(const std::list<Ticket*>& tickets) {
  int64_t taken = 0;
  for (Ticket* ticket : tickets) {
    taken += ticket->size_;
    if (taken > ticket->room_) return;
    if (!std::exchange(ticket->served_, true)) ticket->operation_.Wake();
  }
}

}  // namespace shim::core
