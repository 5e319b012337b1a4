#include "core/calls/keyed_queue.h"

#include "core/calls/operation.h"

namespace shim::core {

Lines::Place::Place(Lines& lines, std::string name, Operation& operation, int room, int size)
    : lines_(lines), name_(std::move(name)), operation_(operation), room_(room), size_(size) {
  std::list<Place*>& line = lines_.lines_[name_];
  position_ = line.insert(line.end(), this);
  Serve(line);
}

Lines::Place::~Place() {
  const auto line = lines_.lines_.find(name_);
  line->second.erase(position_);
  if (line->second.empty()) {
    lines_.lines_.erase(line);
  } else {
    Serve(line->second);
  }
}

const std::list<Lines::Place*>& Lines::In(const std::string& name) const {
  static const std::list<Place*> nobody;
  const auto line = lines_.find(name);
  return line == lines_.end() ? nobody : line->second;
}

void Lines::Serve(const std::list<Place*>& line) {
  int64_t taken = 0;
  for (Place* place : line) {
    taken += place->size_;
    if (taken > place->room_) return;
    if (!std::exchange(place->served_, true)) place->operation_.Wake();
  }
}

}  // namespace shim::core
