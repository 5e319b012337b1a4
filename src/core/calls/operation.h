#pragma once

#include <functional>
#include <list>
#include <map>

#include "core/calls/keyed_queue.h"
#include "core/ports.h"

namespace shim::core {

class Ledger;
class Steward;

// The lines that a request waits in: one for each volume, name or snapshot that it touches.
std::vector<std::string> LinesOf(const Request& request, const Ledger& ledger);
std::string VolumeLine(const std::string& volume_id);

// The right to change a volume, for one call of the engine or one piece of the shim's own work.
// Making it joins the queue; destroying it lets the next one in. Hold it only while calling the
// plugin: the engine's calls wait behind it.
class Operation {
 public:
  // `subject` says which volume, and is what `status` shows.
  Operation(Steward& steward, Request subject, Origin origin);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  bool IsUp() const;
  // Every caller has left, and nothing was sent yet.
  bool IsUnwanted() const { return origin == Origin::kEngine && !started && callers.empty(); }

  // These end early if the turn becomes unwanted.
  async::Task<> Wait();
  async::Task<> WaitFor(const Lines::Place& place, std::string what);
  async::Task<> WaitUntil(absl::Time time, std::string what);
  void Wake() { wake_.Notify(); }

  const std::list<Lines::Place>& places() const { return places_; }
  const std::string& line() const { return places_.front().name(); }

  const Request request;
  const Origin origin;
  const absl::Time since;
  std::string waits_for;
  bool started = false;
  // Where a stage really went: an engine's rules may move it.
  std::string staging_path = request.staging_path;
  std::map<uint64_t, std::function<void(const Answer&)>> callers;

 private:
  Steward& steward_;
  async::Signal wake_;
  std::list<Lines::Place> places_;
  std::list<Operation*>::iterator listed_;
};

}  // namespace shim::core
