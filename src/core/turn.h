#pragma once

#include <functional>
#include <list>
#include <map>

#include "core/lines.h"
#include "core/world.h"

namespace shim::core {

class Book;
class Steward;

// The lines that a request waits in: one for each volume, name or snapshot that it touches.
std::vector<std::string> LinesOf(const Request& request, const Book& book);
std::string VolumeLine(const std::string& volume_id);

// The right to change a volume, for one call of the engine or one piece of the shim's own work.
// Making it joins the queue; destroying it lets the next one in. Hold it only while calling the
// plugin: the engine's calls wait behind it.
class Turn {
 public:
  // `subject` says which volume, and is what `status` shows.
  Turn(Steward& steward, Request subject, Origin origin);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  bool IsUp() const;
  // Every caller has left, and nothing was sent yet.
  bool IsUnwanted() const { return origin == Origin::kEngine && !started && callers.empty(); }

  // These end early if the turn becomes unwanted.
  flow::Task<> Wait();
  flow::Task<> WaitFor(const Lines::Place& place, std::string what);
  flow::Task<> WaitUntil(absl::Time time, std::string what);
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
  flow::Signal wake_;
  std::list<Lines::Place> places_;
  std::list<Turn*>::iterator listed_;
};

}  // namespace shim::core
