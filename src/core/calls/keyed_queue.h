#pragma once

#include <list>
#include <string>
#include <unordered_map>

namespace shim::core {

class Operation;

// Waiting lines by name: one for each volume, node and so on. First come, first served. A line
// exists only while someone is in it.
class Lines {
 public:
  // A place in one line, held until it is destroyed. The line serves as many from its front as
  // fit its `room`, and wakes a place's turn when it does.
  class Place {
   public:
    Place(Lines& lines, std::string name, Operation& operation, int room = 1, int size = 1);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    bool served() const { return served_; }
    const std::string& name() const { return name_; }
    Operation& operation() const { return operation_; }

   private:
    friend class Lines;
    Lines& lines_;
    std::string name_;
    Operation& operation_;
    int room_;
    int size_;
    bool served_ = false;
    std::list<Place*>::iterator position_;
  };

  const std::list<Place*>& In(const std::string& name) const;

 private:
  static void Serve(const std::list<Place*>& line);

  std::unordered_map<std::string, std::list<Place*>> lines_;
};

}  // namespace shim::core
