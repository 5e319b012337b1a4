// What Nomad sends, without its API.
#include "harness/site.h"

namespace shim::harness {
namespace {

using testing::HasSubstr;
using testing::Not;

class NomadHabits : public Site {
 protected:
  // What reaches a plugin with these capabilities, of the attach for a read claim.
  std::string AttachForReader(const std::string& capabilities) {
    fake.Answers("GetPluginCapabilities", "capabilities { service { type: CONTROLLER_SERVICE } }");
    fake.Answers("ControllerGetCapabilities",
                 "capabilities { rpc { type: PUBLISH_UNPUBLISH_VOLUME } }" + capabilities);
    fake.Listen();
    StartShim({"--engine", "nomad"});
    EXPECT_OK(engine.With("readonly: true").Attach("v", "n1"));
    return fake.Last("ControllerPublishVolume");
  }
};

TEST_F(NomadHabits, AnAttachIsNotReadOnlyUnlessThePluginOffersThat) {
  EXPECT_THAT(AttachForReader(""), Not(HasSubstr("readonly")));
  EXPECT_OK(engine.With("readonly: true").Publish("v"));
  EXPECT_THAT(fake.Last("NodePublishVolume"), HasSubstr("readonly: true"));
}

TEST_F(NomadHabits, AnAttachStaysReadOnlyIfThePluginOffersThat) {
  EXPECT_THAT(AttachForReader("capabilities { rpc { type: PUBLISH_READONLY } }"),
              HasSubstr("readonly: true"));
}

}  // namespace
}  // namespace shim::harness
