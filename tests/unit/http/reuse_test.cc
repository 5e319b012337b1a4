#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "lib/http/client.h"
#include "lib/os/file.h"

namespace shim::http {
namespace {

// The server is a script, which answers with its process ID and notes each request's method.
class Reuse : public testing::Test {
 protected:
  // It ends, unannounced, when it gets the request with the number `last`.
  Client ClientOf(int last, const std::string& header = "X: y") const {
    const std::string script = R"(n=0; cr=$(printf '\r')
      while read -r word rest; do
        case $word in GET | POST) echo "$word" >>"$1" ;; esac
        [ "$word" = "$cr" ] || continue
        n=$((n + 1)); [ $n != "$2" ] || exit
        printf 'HTTP/1.1 200 OK\r\n%s\r\nContent-Length: 10\r\n\r\n%10d' "$3" $$
      done)";
    return Client({.host = "server",
                   .command = {"sh", "-c", script, "sh", log_, absl::StrCat(last), header}});
  }

  static std::string ServerOf(const Client& client) {
    const absl::StatusOr<Response> response = client.Send({.target = "/"});
    EXPECT_EQ(response.status(), absl::OkStatus());
    return response.value_or(Response()).body;
  }

  std::string Requests() const { return os::ReadFile(log_, 1024).value_or(""); }

 private:
  os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
  std::string log_ = folder_ / "log";
};

TEST_F(Reuse, RequestsShareOneLogin) {
  const Client client = ClientOf(0);
  EXPECT_EQ(ServerOf(client), ServerOf(client));
}

TEST_F(Reuse, NotIfTheServerSaysThatItCloses) {
  const Client client = ClientOf(0, "Connection: close");
  EXPECT_NE(ServerOf(client), ServerOf(client));
}

TEST_F(Reuse, AReadIsSentAgainIfTheConnectionEnds) {
  const Client client = ClientOf(2);
  EXPECT_NE(ServerOf(client), ServerOf(client));
  EXPECT_EQ(Requests(), "GET\nGET\nGET\n");
}

TEST_F(Reuse, AWriteIsNeverSentTwice) {
  const Client client = ClientOf(2);
  ServerOf(client);
  client.Send({.method = "POST", .target = "/"}).IgnoreError();
  EXPECT_EQ(Requests(), "GET\nPOST\n");
}

TEST_F(Reuse, NotAfterAReplyThatWasLeftUnread) {
  const Client client = ClientOf(2);
  const auto nothing = [](const Source&) { return absl::OkStatus(); };
  EXPECT_EQ(client.Send({.target = "/", .download = nothing}).status(), absl::OkStatus());
  ServerOf(client);
  EXPECT_EQ(Requests(), "GET\nGET\n");
}

}  // namespace
}  // namespace shim::http
