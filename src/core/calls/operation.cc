#include "core/calls/operation.h"

#include <algorithm>

#include "core/steward.h"

namespace shim::core {

std::string VolumeLine(const std::string& volume_id) { return "volume " + volume_id; }

std::vector<std::string> LinesOf(const Request& request, const Ledger& ledger) {
  std::vector<std::string> lines;
  const auto add = [&lines](const std::string& line) {
    if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(line);
  };
  switch (request.method) {
    case Method::kCreate:
      add("name " + request.name);
      if (const Creation* made = ledger.FindCreation(request.name);
          made != nullptr && !made->volume_id.empty()) {
        add(VolumeLine(made->volume_id));
      }
      break;
    case Method::kDelete:
      add(VolumeLine(request.volume_id));
      if (const Volume* volume = ledger.Find(request.volume_id);
          volume != nullptr && !volume->name.empty()) {
        add("name " + volume->name);
      }
      break;
    case Method::kCreateSnapshot:
      add("snapshot name " + request.name);
      add(VolumeLine(request.volume_id));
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
      add(VolumeLine(request.volume_id));
  }
  for (const std::string& id : request.source_volumes) add(VolumeLine(id));
  for (const std::string& id : request.source_snapshots) add("snapshot " + id);
  return lines;
}

Operation::Operation(Steward& steward, Request subject, Origin from)
    : request(std::move(subject)), origin(from), since(steward.Now()), steward_(steward) {
  listed_ = steward.operations.insert(steward.operations.end(), this);
  // All at once, so that no two turns stand in different orders in two lines.
  for (std::string& line : LinesOf(request, steward.ledger)) {
    places_.emplace_back(steward.lines, std::move(line), *this);
  }
}

Operation::~Operation() {
  steward_.operations.erase(listed_);
  if (steward_.operations.empty()) steward_.idle.Notify();
}

bool Operation::IsUp() const {
  return std::all_of(places_.begin(), places_.end(),
                     [](const Lines::Place& place) { return place.served(); });
}

async::Task<> Operation::Wait() {
  for (const Lines::Place& place : places_)
    co_await WaitFor(place, "an earlier call on its volume");
}

async::Task<> Operation::WaitFor(const Lines::Place& place, std::string what) {
  waits_for = std::move(what);
  while (!place.served() && !IsUnwanted()) co_await wake_.Wait();
}

async::Task<> Operation::WaitUntil(absl::Time time, std::string what) {
  waits_for = std::move(what);
  while (steward_.Now() < time && !IsUnwanted()) co_await wake_.Wait(time - steward_.Now());
}

}  // namespace shim::core
