#include "commands/mover/orders.h"

#include <gmock/gmock.h>

#include "unit/mover/fake_platform.h"

namespace shim::mover {
namespace {

using testing::HasSubstr;

class Timeout : public testing::Test {
 protected:
  Timeout() {
    platform.faults = false;
    request.set_kind("snapshot");
  }

  void EditOrder(const std::function<void(pb::Order&)>& edit) {
    pb::Order order = AllOf<pb::Order>(*platform.List("")).at(0);
    edit(order);
    ASSERT_EQ(Put(platform.store(), order), absl::OkStatus());
  }

  FakePlatform platform{1};
  pb::Request request;
  disks::Patience patience = {.deadline = absl::InfinitePast()};
};

TEST_F(Timeout, SaysThatNoShimHasBegun) {
  EXPECT_THAT(CarryOutOnce(platform, "disks", request, patience).status().ToString(),
              HasSubstr("no shim of disks has taken it up"));
}

TEST_F(Timeout, SaysWhatTheRunWasWaitingFor) {
  patience.deadline = absl::InfiniteFuture();
  patience.interrupted = [this] {
    EditOrder([](pb::Order& order) {
      order.clear_due();
      order.mutable_run()->set_progress("trying again: no space");
    });
    patience.deadline = absl::InfinitePast();
    return false;
  };
  patience.progress = [this](const std::string& text) {
    if (!text.starts_with("cleaning up")) return;
    EditOrder([](pb::Order& order) {
      order.clear_run();
      order.mutable_last()->set_error("it was cancelled");
    });
  };
  EXPECT_EQ(CarryOutOnce(platform, "disks", request, patience)->error(),
            "it has timed out, at: trying again: no space");
}

}  // namespace
}  // namespace shim::mover
