#include <gmock/gmock.h>

#include "lib/async/future.h"

namespace shim::async {
namespace {

using testing::ElementsAre;

absl::Time At(int seconds) { return absl::FromUnixSeconds(seconds); }

Task<> NoteAfter(int seconds, std::vector<int>& notes) {
  co_await Sleep(absl::Seconds(seconds));
  notes.push_back(seconds);
}

Task<> NoteWithin(Future<int> future, std::vector<int>& notes) {
  const std::optional<int> value = co_await future.Within(absl::Seconds(5));
  notes.push_back(value.value_or(-1));
}

Task<> Hold(std::shared_ptr<int> held, Future<> future) {
  co_await future;
  ++*held;
}

struct Counted {
  explicit Counted(int& count) : alive(&count) { ++*alive; }
  Counted(const Counted& other) : alive(other.alive) { ++*alive; }
  Counted(Counted&& other) noexcept : alive(other.alive) { ++*alive; }
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --*alive; }

  int* alive;
};

Task<Counted> PassLater(Counted value) {
  co_await Sleep(absl::Seconds(1));
  co_return value;
}

Task<> Choose(bool at_once, int& alive) {
  const Counted first(alive);
  const Counted chosen = at_once ? Counted(alive) : co_await PassLater(first);
}

TEST(Compiler, DestroysEachObjectOnceWhereAConditionalAwaits) {
  for (const bool at_once : {true, false}) {
    int alive = 0;
    Executor executor(At(0));
    executor.Spawn(Choose(at_once, alive));
    executor.Run(At(0));
    executor.Run(At(2));
    EXPECT_EQ(alive, 0) << at_once;
  }
}

TEST(Executor, FiresTimersInOrderOfTime) {
  Executor executor(At(0));
  std::vector<int> notes;
  for (const int seconds : {3, 1, 2}) executor.Spawn(NoteAfter(seconds, notes));
  executor.Run(At(0));
  EXPECT_EQ(executor.NextTimer(), At(1));
  executor.Run(At(2));
  EXPECT_THAT(notes, ElementsAre(1, 2));
  executor.Run(At(1));
  EXPECT_EQ(executor.Now(), At(2));
}

TEST(Future, GivesItsFirstValueOrNothingAtTheLimit) {
  Executor executor(At(0));
  std::vector<int> notes;
  const Future<int> soon;
  const Future<int> late;
  executor.Spawn(NoteWithin(soon, notes));
  executor.Spawn(NoteWithin(late, notes));
  executor.Run(At(0));
  soon.Resolve(7);
  soon.Resolve(8);
  executor.Run(At(5));
  late.Resolve(9);
  executor.Run(At(6));
  EXPECT_THAT(notes, ElementsAre(7, -1));
  EXPECT_EQ(executor.NextTimer(), absl::InfiniteFuture());
}

TEST(Future, OutlivesATaskThatWasStopped) {
  const auto held = std::make_shared<int>(0);
  const Future<> future;
  {
    Executor executor(At(0));
    executor.Spawn(Hold(held, future));
    executor.Run(At(0));
    EXPECT_EQ(held.use_count(), 2);
  }
  EXPECT_EQ(held.use_count(), 1);
  future.Resolve();
  EXPECT_EQ(*held, 0);
}

}  // namespace
}  // namespace shim::async
