#pragma once

#include "core/services.h"

namespace shim::core {

// The rules for an engine of which nothing is known: it is the only caller, and means what it says.
// Other engines derive from this one, and override what differs.
class GenericEngine : public Engine {
 public:
  GenericEngine(const Services& services, Traits traits)
      : core_(services), traits_(std::move(traits)) {}

  const Traits& traits() const final { return traits_; }
  async::Task<std::optional<Answer>> Precheck(const Request& /*request*/) override {
    co_return std::nullopt;
  }
  async::Task<Answer> Handle(Operation& operation, Request request) override;
  async::Task<absl::StatusOr<DriverReply>> ServeDriver(DriverCall /*call*/) override {
    co_return absl::UnimplementedError("named volumes need Docker");
  }
  std::optional<Answer> Defer(Operation& /*operation*/, absl::Duration /*waited*/) override {
    return std::nullopt;
  }
  void OnDeferredEnd(const Operation& /*operation*/) override {}
  async::Task<bool> MayReplay(const Request& /*request*/) override { co_return false; }
  async::Task<> TakeLease(Operation& /*operation*/, const Request& /*request*/) override {
    co_return;
  }
  void ReturnLease(const Request& /*request*/, const Answer& /*answer*/) override {}
  async::Task<absl::Status> CheckDetach(const Operation& operation, const Detach& detach) override;
  std::optional<std::string> StillMountedOn(const Detach& detach) const override;
  bool HasEvidence() const override { return true; }
  async::Task<absl::Status> CheckUnstage(const Request& /*unstage*/) override {
    co_return absl::OkStatus();
  }
  async::Task<absl::StatusOr<std::string>> OtherNameOf(std::string volume_id,
                                                       std::string name) override;
  async::Task<absl::StatusOr<NamedOptions>> OptionsInUse() override { co_return NamedOptions(); }
  std::vector<std::string> NamesOf(const std::string& /*volume_id*/) const override { return {}; }
  void OnConnect() override {}
  async::Task<> Finish() override { co_return; }
  Standing standing() const override { return {}; }
  async::Task<> Survey() override { co_return; }
  void Describe(Report& /*report*/) const override {}
  async::Task<absl::StatusOr<ReleasePlan>> PlanRelease(ReleaseRequest release) override;
  async::Task<absl::Status> Released(ReleaseRequest /*release*/) override {
    co_return absl::OkStatus();
  }

 protected:
  const Services core_;

 private:
  async::Task<Answer> Delete(Operation& operation, Request request);

  const Traits traits_;
};

// For an engine without rules of its own, whose paths may have any of these layouts.
EngineFactory GenericFactory(std::vector<PathLayout> layouts);

}  // namespace shim::core
