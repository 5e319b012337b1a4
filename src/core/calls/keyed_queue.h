#pragma once

#include <list>
#include <string>
#include <unordered_map>

namespace shim::core {

class Operation;

// One first-in, first-out queue for each key: a volume, a node and so on. A queue exists only while
// it is not empty.
class KeyedQueue {
 public:
  // A position in one queue, held until it is destroyed. The queue serves as many tickets from its
  // front as fit its `room`, and wakes their operations.
  class Ticket {
   public:
    Ticket(KeyedQueue& queue, std::string key, Operation& operation, int room = 1, int size = 1);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    bool served() const { return served_; }
    const std::string& key() const { return key_; }
    Operation& operation() const { return operation_; }

   private:
    friend class KeyedQueue;
    KeyedQueue& queue_;
    std::string key_;
    Operation& operation_;
    int room_;
    int size_;
    bool served_ = false;
    std::list<Ticket*>::iterator position_;
  };

  const std::list<Ticket*>& In(const std::string& key) const;

 private:
  static void Serve(const std::list<Ticket*>& tickets);

  std::unordered_map<std::string, std::list<Ticket*>> queues_;
};

}  // namespace shim::core
