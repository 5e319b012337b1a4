// kill -9 at every step of a volume's life.
#include <absl/strings/str_cat.h>

#include <csignal>
#include <random>

#include "harness/site.h"
#include "proxy/sqlite/storage.h"

namespace shim::harness {
namespace {

enum class Moment { kBeforeTheWork, kAfterTheWork, kAfterTheAnswer };

// The plugin's calls in a volume's life. Swarm leaves the unstage to the shim.
const Words kLife = {"CreateVolume",
                     "ControllerPublishVolume",
                     "NodeStageVolume",
                     "NodePublishVolume",
                     "NodeUnpublishVolume",
                     "NodeUnstageVolume",
                     "ControllerUnpublishVolume",
                     "DeleteVolume"};

class Life : public Site {
 protected:
  // As an engine does it: each call is repeated until it succeeds.
  void Live(const std::string& name, bool swarm,
            const std::function<void(const std::string& method)>& answered) const {
    const auto insist = [&](const std::string& method, const std::function<Reply()>& call) {
      Reply reply;
      EXPECT_TRUE(Eventually([&] { return (reply = call()).ok(); })) << method << ": " << reply;
      answered(method);
      return reply;
    };
    const std::string id = insist(kLife[0], [&] { return engine.Create(name); }).Field("volume_id");
    insist(kLife[1], [&] { return engine.Attach(id); });
    insist(kLife[2], [&] { return engine.Stage(id); });
    insist(kLife[3], [&] { return engine.Publish(id); });
    EXPECT_EQ(PluginState(id), "published");
    insist(kLife[4], [&] { return engine.Unpublish(id); });
    insist(kLife[5], [&] { return swarm ? Reply() : engine.Unstage(id); });
    insist(kLife[6], [&] { return engine.Detach(id); });
    EXPECT_EQ(PluginState(id), "created");
    insist(kLife[7], [&] { return engine.Delete(id); });
  }

  void ExpectNothingHeld() {
    EXPECT_EQ(shim->Stop(SIGTERM), 0);
    EXPECT_THAT(sqlite::Read(state).value().volumes, testing::IsEmpty());
    EXPECT_THAT(Violations(), testing::IsEmpty());
    EXPECT_THAT(Contents("/proc/self/mountinfo"), testing::Not(testing::HasSubstr(Path("data"))));
  }
};

class Crash : public Life,
              public testing::WithParamInterface<std::tuple<bool, std::string, Moment>> {};

TEST_P(Crash, LeavesNothingHeldAndNothingMadeTwice) {
  const bool swarm = std::get<0>(GetParam());
  const std::string method = std::get<1>(GetParam());
  const Moment moment = std::get<2>(GetParam());
  // If the answer to a create dies with the shim, only the plugin can know the volume again.
  const bool answer_lost = method == "CreateVolume" && moment != Moment::kAfterTheAnswer;
  StartPlugin(answer_lost ? Words() : Words{"--not-idempotent"});
  StartShim({"--engine", swarm ? "swarm" : "none"});
  if (moment != Moment::kAfterTheAnswer) {
    Faults(method + (moment == Moment::kAfterTheWork ? " hang after" : " hang"));
  }

  std::promise<void> answered;
  std::promise<void> restarted;
  auto life = Meanwhile([&] {
    Live("data", swarm, [&](const std::string& done) {
      if (done != method || moment != Moment::kAfterTheAnswer) return;
      answered.set_value();
      restarted.get_future().wait();
      if (method == "CreateVolume") engine.Create("data");
    });
  });
  if (moment == Moment::kAfterTheAnswer) {
    answered.get_future().wait();
  } else {
    const Words after = {"created", "attached", "staged",  "published",
                         "staged",  "attached", "created", "deleted"};
    const std::string& done = after[std::find(kLife.begin(), kLife.end(), method) - kLife.begin()];
    EXPECT_TRUE(Eventually([&] {
      return !Started(method).empty() &&
             (moment == Moment::kBeforeTheWork || PluginState("vol-1") == done);
    }));
  }
  shim->Stop(SIGKILL);
  Faults("");
  EXPECT_TRUE(Eventually([&] { return Started().size() == Ended().size(); }));
  CrashAndRestart();
  restarted.set_value();
  life.get();

  EXPECT_THAT(StoredVolumes(), testing::IsEmpty());
  ExpectNothingHeld();
}

std::string CrashName(const testing::TestParamInfo<Crash::ParamType>& info) {
  const Words moments = {"BeforeTheWork", "AfterTheWork", "AfterTheAnswer"};
  return absl::StrCat(std::get<0>(info.param) ? "Swarm" : "NoEngine", "_", std::get<1>(info.param),
                      "_", moments[static_cast<int>(std::get<2>(info.param))]);
}

INSTANTIATE_TEST_SUITE_P(AtEveryStep, Crash,
                         testing::Combine(testing::Bool(), testing::ValuesIn(kLife),
                                          testing::Values(Moment::kBeforeTheWork,
                                                          Moment::kAfterTheWork,
                                                          Moment::kAfterTheAnswer)),
                         CrashName);

// The moments in between, such as half-way through a write of the ledger.
TEST_F(Life, GoesOnThroughKillsAtRandom) {
  StartPlugin();
  StartShim({"--engine", "swarm"});
  std::atomic<bool> enough = false;
  std::vector<std::future<void>> lives;
  for (const char* name : {"a", "b", "c", "d"}) {
    lives.push_back(Meanwhile([&, name] {
      for (int i = 0; !enough; ++i) Live(absl::StrCat(name, i), true, [](const std::string&) {});
    }));
  }
  std::mt19937 random(1);
  for (int kills = 0; kills < 15; ++kills) {
    const size_t calls = Started().size() + 5 + random() % 20;
    EXPECT_TRUE(Eventually([&] { return Started().size() >= calls; }));
    CrashAndRestart();
  }
  enough = true;
  for (auto& life : lives) life.get();
  EXPECT_THAT(StoredVolumes(), testing::IsEmpty());
  ExpectNothingHeld();
}

TEST_F(Life, ACreateWhoseAnswerDiedWithTheShimIsListedAsAPossibleOrphan) {
  StartPlugin({"--not-idempotent"});
  StartShim();
  Faults("CreateVolume hang after");
  auto created = Meanwhile([&] { return engine.Create("data"); });
  ASSERT_TRUE(Eventually([&] { return !StoredVolumes().empty(); }));
  CrashAndRestart();
  EXPECT_THAT(created.get(), HasCode(Code::kUnavailable));
  EXPECT_TRUE(Eventually([&] {
    const auto creations = sqlite::Read(state).value_or(core::Records()).creations;
    return creations.size() == 1 && creations[0].name == "data" && creations[0].lost_at;
  }));
}

}  // namespace
}  // namespace shim::harness
