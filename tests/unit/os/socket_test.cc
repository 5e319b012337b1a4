#include "lib/os/socket.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::os {
namespace {

TEST(SocketPath, HasFourSpellings) {
  for (const char* text : {"/a/b.sock", "unix:/a/b.sock", "unix:///a/b.sock", "unix://a/b.sock"}) {
    EXPECT_EQ(SocketPath(text).value_or("refused"), "/a/b.sock") << text;
  }
}

TEST(SocketPath, RefusesWhatIsNone) {
  for (const char* text : {"", "unix://", "/", "/a/", "tcp://localhost:1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(SocketPath(text).status())) << text;
  }
}

TEST(SocketPath, EndsAt107Bytes) {
  EXPECT_TRUE(SocketPath("unix:///" + std::string(106, 'x')).ok());
  EXPECT_THAT(base::Why(SocketPath("/" + std::string(107, 'x')).status()),
              testing::EndsWith("has a path of 108 bytes, and the limit is 107"));
}

TEST(Socket, IsLiveWhileItsListenerIsEvenInADeepFolder) {
  const TemporaryFolder folder = *TemporaryFolder::Make();
  const std::string path = folder / std::string(150, 'x') + "/a.sock";
  ASSERT_TRUE(MakeFolders(Parent(path)).ok());
  EXPECT_TRUE(absl::IsNotFound(Connect(path).status()));

  const ShortPath name = *Shorten(path);
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.path.copy(address.sun_path, name.path.size());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  for (int beyond_backlog = 0; beyond_backlog < 5; ++beyond_backlog) {
    const absl::Status status = Connect(path).status();
    EXPECT_TRUE(status.ok() || absl::IsDeadlineExceeded(status)) << status;
  }

  listener.Close();
  EXPECT_TRUE(Exists(path));
  EXPECT_TRUE(absl::IsUnavailable(Connect(path).status()));
}

}  // namespace
}  // namespace shim::os
