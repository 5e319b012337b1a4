#include <gmock/gmock.h>

#include "proxy/csi/keyring.h"
#include "proxy/csi/scrub.h"
#include "proxy/csi/seal.h"

namespace shim::csi {
namespace {

std::string WithoutSecret(const std::string& secret, const std::string& error) {
  Hidden hidden;
  HideSecrets({{"key", secret}}, hidden);
  return Scrub(error, hidden);
}

TEST(Scrub, FindsASecretInEachSpelling) {
  for (const char* spelling : {"p&ss \"word\"", R"(p&ss \"word\")", R"(p\u0026ss \"word\")",
                               "p%26ss%20%22word%22", "p%26ss+%22word%22", "cCZzcyAid29yZCI"}) {
    EXPECT_EQ(WithoutSecret("p&ss \"word\"", std::string("bad ") + spelling + "!"),
              "bad <secrets.key>!");
  }
}

TEST(Scrub, FindsAPieceOfASecret) {
  EXPECT_EQ(WithoutSecret("https://me:longpassword@host", "wrong longpassword"),
            "wrong <secrets.key>");
}

TEST(Scrub, TakesAShortSecretOnlyAsAWord) {
  EXPECT_EQ(WithoutSecret("no", "node: no"), "node: <secrets.key>");
}

TEST(Scrub, LeavesNoPartOfASecretAtTheCut) {
  const std::string front(kMaxErrorBytes - 5, '.');
  EXPECT_EQ(WithoutSecret("open sesame", front + "open sesame"), front + "<secrets.key>...");
}

TEST(Scrub, WithholdsTheErrorWhereThereIsTooMuchToLookFor) {
  EXPECT_EQ(WithoutSecret(std::string(1 << 20, 's'), "sss"), "<withheld: it may quote a secret>");
}

TEST(Seal, OpensOnlyForTheSameRequestAndUndamaged) {
  std::string sealed = Seal("request", "the answer");
  EXPECT_THAT(sealed, testing::Not(testing::HasSubstr("answer")));
  EXPECT_EQ(Unseal("request", sealed), "the answer");
  EXPECT_EQ(Unseal("another", sealed), std::nullopt);
  EXPECT_EQ(Unseal("request", sealed.substr(0, 5)), std::nullopt);
  sealed.back() ^= 1;
  EXPECT_EQ(Unseal("request", sealed), std::nullopt);
}

TEST(Keyring, MakesRoomByForgettingTheVolumesCalledLongestAgo) {
  Keyring keyring("");
  const core::Context secrets = {{"key", std::string(32 << 10, 's')}};
  const Hidden hidden = {{secrets.at("key"), "key"}};
  for (size_t i = 0; i < kMaxKeyringBytes / (32 << 10); ++i) {
    keyring.Remember(std::to_string(i), secrets, hidden);
    keyring.Remember("busy", secrets, hidden);
  }
  EXPECT_TRUE(keyring.LastSeen("0").empty());
  EXPECT_TRUE(keyring.LastSeen("busy") == secrets);
}

}  // namespace
}  // namespace shim::csi
