#pragma once

#include <functional>

#include "commands/mover/platform.h"
#include "core/model/waits.h"
#include "proxy/admin/messages.h"

namespace shim::mover {

// What a run needs of the shim that it is in.
class Site {
 public:
  virtual ~Site() = default;

  virtual absl::Time Now() const = 0;
  // False once this shim is stopping, or no longer acts for its plugin.
  virtual bool Pause(absl::Duration time) const = 0;
  virtual api::Offers offers() const = 0;
  // Why that volume is not created, or a task of the shim's does not get it.
  virtual std::optional<core::Wait> WaitFor(const std::string& volume) const = 0;
};

// One run's hold on its order. All its waits go through here, and each begins by reading the order.
// So it stops at once when another process has taken over, and sees the operator's cancellation.
class Control {
 public:
  // The order has a run, and that has this process for its runner.
  Control(const Platform& engine, const Site& shim, pb::Order order)
      : platform(engine), site(shim), order_(std::move(order)) {}

  const Platform& platform;
  const Site& site;

  const pb::Order& order() const { return order_; }
  const pb::Request& request() const { return order_.request(); }
  pb::Run& run() { return *order_.mutable_run(); }
  pb::Outcome& outcome() { return *run().mutable_outcome(); }

  // From then on, every wait fails without a look, and nothing is stored.
  bool is_lost() const { return lost_; }
  // While it cleans up, a cancellation does not end a wait, and every error counts as passing.
  bool insists = false;

  // Until `look` gives an empty text. Any other says what is awaited, and is the run's progress.
  // An error that may pass ends the wait only when it has lasted.
  using Look = std::function<absl::StatusOr<std::string>()>;
  absl::Status Await(const Look& look, absl::Duration patience = absl::Minutes(10));
  absl::Status Do(const std::function<absl::Status()>& call);

  template <typename Call>
  auto Get(const Call& call) -> decltype(call()) {
    decltype(call()) result;
    RETURN_IF_ERROR(Do([&] { return (result = call()).status(); }));
    return result;
  }

  // Stores the run, however long that takes.
  absl::Status Save();
  // The same for any change of the order.
  absl::Status Edit(const std::function<void(std::optional<pb::Order>&)>& edit);

 private:
  absl::Status Refresh();
  absl::Status CheckHeld(const std::optional<pb::Order>& stored);
  absl::Status TryEdit(const std::function<void(std::optional<pb::Order>&)>& edit);
  absl::Status Pause(absl::Duration time);
  void Show(const std::string& progress);

  pb::Order order_;
  bool lost_ = false;
  absl::Time shown_ = absl::InfinitePast();
};

// Whether the same call may work a moment later.
bool MayPass(const absl::Status& status);

// For a look: nothing if it is done, and otherwise what is awaited.
absl::StatusOr<std::string> Unless(const absl::StatusOr<bool>& done, const std::string& awaited);

}  // namespace shim::mover
