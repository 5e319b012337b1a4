// What the core asks of an engine, and when.
#include "core/core.h"
#include "core/generic_engine.h"
#include "fake_world.h"

namespace shim::core {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Script {
  absl::Status evidence;
  absl::Duration evidence_takes;
  int reports = 0;
};

class ScriptedEngine final : public GenericEngine {
 public:
  ScriptedEngine(const Services& services, Script& script)
      : GenericEngine(services, {}), script_(script) {}

  async::Task<absl::Status> CheckDetach(const Operation& /*operation*/,
                                        const Detach& /*detach*/) override {
    const absl::Status evidence = script_.evidence;
    co_await async::Sleep(script_.evidence_takes);
    co_return evidence;
  }
  std::vector<std::string> NamesOf(const std::string& /*volume_id*/) const override {
    return {"db"};
  }
  void Describe(Report& /*report*/) const override { ++script_.reports; }

 private:
  Script& script_;
};

class AttachedVolume : public FakeWorld {
 protected:
  AttachedVolume() { Call({.method = Method::kAttach, .volume_id = "v", .node_id = "here"}); }

  void Call(const Request& request) {
    core.Accept(request, [](const Answer& /*answer*/) {});
    Pass(absl::Seconds(1));
  }

  std::string Release() {
    const async::Future<ReleaseResult> result = core.Release({"v"});
    Pass(absl::Minutes(1));
    return result.ready() ? result.value().status.ToString() : "not finished";
  }

  Script script;
  Core core{world, policy, [this](const Services& services) {
              return std::make_unique<ScriptedEngine>(services, script);
            }};
};

TEST_F(AttachedVolume, IsDetachedByReleaseOnFreshEvidence) {
  script.evidence_takes = kEvidenceLife - Ledger::kPatience;
  EXPECT_EQ(Release(), "OK");
  EXPECT_EQ(sent.back(), Method::kDetach);
}

// The ledger may take its time too, before the detach is sent.
TEST_F(AttachedVolume, StaysWhenTheEvidenceComesTooLate) {
  script.evidence_takes = kEvidenceLife - Ledger::kPatience + absl::Seconds(1);
  EXPECT_THAT(Release(), HasSubstr("out of date"));
  EXPECT_THAT(sent, Not(Contains(Method::kDetach)));
}

TEST_F(AttachedVolume, StaysWhenItGetsAUserDuringTheUnstageOfARelease) {
  Call({.method = Method::kStage, .volume_id = "v", .staging_path = "/staged"});
  async::Future<Answer> unstaged = slow_answers[Method::kUnstage];
  const async::Future<ReleaseResult> result = core.Release({"v"});
  Pass(absl::Minutes(2));
  ASSERT_EQ(sent.back(), Method::kUnstage);

  script.evidence = absl::FailedPreconditionError("db.1 uses it");
  unstaged.Resolve({});
  Pass(absl::Seconds(1));
  ASSERT_TRUE(result.ready());
  EXPECT_THAT(result.value().status.ToString(), HasSubstr("db.1 uses it"));
  EXPECT_THAT(sent, Not(Contains(Method::kDetach)));
}

TEST_F(AttachedVolume, StaysWhenTheEnginesOwnDetachWouldTakeItFromItsUser) {
  script.evidence = absl::FailedPreconditionError("db.1 uses it");
  Call(DetachRequest("v", "here"));
  EXPECT_THAT(sent, ElementsAre(Method::kAttach));
}

TEST_F(AttachedVolume, StaysWhileItsUnstageFailsOnANodeThatMayBeMeant) {
  slow_answers[Method::kUnstage] = async::Future<Answer>::Ready({.code = Code::kInternal});
  Call({.method = Method::kStage, .volume_id = "v", .staging_path = "/staged"});
  Call(DetachRequest("v", "here"));
  ASSERT_THAT(sent, Contains(Method::kUnstage));

  Call(DetachRequest("v", /*node_id=*/""));
  node_id = absl::UnavailableError("NodeGetInfo fails");
  Call(DetachRequest("v", "here"));
  Pass(absl::Minutes(1));
  EXPECT_THAT(sent, Not(Contains(Method::kDetach)));
}

// A report covers the whole cluster, and names are looked up for every changing call.
TEST_F(AttachedVolume, HasItsNamesLookedUpWithoutAReport) {
  EXPECT_THAT(core.NamesOf("v"), ElementsAre("db"));
  EXPECT_EQ(script.reports, 0);
}

}  // namespace
}  // namespace shim::core
