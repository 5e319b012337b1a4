#include "proxy/config/settings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/config/document.h"
#include "proxy/config/profile.h"
#include "proxy/config/values.h"

namespace shim::config {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

absl::StatusOr<Settings> LoadFile(const std::string& text, Sources sources = {}) {
  const auto folder = os::TemporaryFolder::Make();
  sources.flags["config"] = *folder / "shim.toml";
  EXPECT_TRUE(os::ReplaceFile(sources.flags["config"], text).ok());
  return Load(sources);
}

std::string Refusal(const absl::StatusOr<Settings>& settings) {
  EXPECT_TRUE(absl::IsInvalidArgument(settings.status())) << settings.status();
  return base::Why(settings.status());
}

std::string Utf16(const std::string& ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

TEST(Settings, FlagsBeatVariablesBeatTheFileBeatsTheProfile) {
  Sources sources{.plugin_name = "csi.hetzner.cloud"};
  EXPECT_TRUE(Load(sources)->policy.detach_not_found_ok);
  const std::string file = "detach-not-found-ok = false\nqueue-limit = 1\n";
  EXPECT_FALSE(LoadFile(file, sources)->policy.detach_not_found_ok);
  EXPECT_EQ(LoadFile(file, sources)->policy.queue_limit, 1);
  sources.environment["CSI_SHIM_QUEUE_LIMIT"] = "2";
  EXPECT_EQ(LoadFile(file, sources)->policy.queue_limit, 2);
  sources.flags["queue-limit"] = "3";
  EXPECT_EQ(LoadFile(file, sources)->policy.queue_limit, 3);
}

TEST(Settings, AFileThatIsNotUtf8IsRefusedWithTheRemedy) {
  EXPECT_THAT(Refusal(LoadFile(Utf16("call-timeout = \"90s\"\n"))), HasSubstr("UTF-8"));
}

TEST(Settings, AFileReadsTheSameHoweverItWasSaved) {
  const std::string clean = "call-timeout = \"90s\"\nrepair-wake = \"off\"\n";
  for (const std::string& text :
       {clean, absl::StrReplaceAll(clean, {{"\n", "\r\n"}}), "\xEF\xBB\xBF" + clean,
        std::string("Call_Timeout = '1m30s'\n[Repair]\nwake = false"),
        std::string("call-timeout = ' 1.5 min '  # Slow.\nrepair.wake = 'No'\n")}) {
    const absl::StatusOr<Settings> settings = LoadFile(text);
    ASSERT_TRUE(settings.ok()) << settings.status();
    EXPECT_EQ(settings->policy.call_timeout, absl::Seconds(90));
    EXPECT_EQ(settings->policy.repairs.wake, core::Mode::kOff);
  }
}

TEST(Settings, BooleansInVariables) {
  const auto read = [](const char* word) {
    return Load({.environment = {{"CSI_SHIM_IDEMPOTENT_CREATE", word}}})->policy.idempotent_create;
  };
  for (const char* word : {"1", "true", "Yes", "ON", "true\r"}) EXPECT_EQ(read(word), true) << word;
  for (const char* word : {"0", "False", "no", "off"}) EXPECT_EQ(read(word), false) << word;
  EXPECT_EQ(read(""), std::nullopt);
}

TEST(Settings, AllSpellingsOfASocketAreOnePath) {
  for (const char* text : {"/a/b.sock", "unix:/a/b.sock", "unix:///a/b.sock", "unix://a/b.sock"}) {
    EXPECT_EQ(Load({.environment = {{"CSI_ENDPOINT", text}}})->listen, "/a/b.sock");
  }
}

TEST(Settings, AModeIsOctalHoweverItIsWritten) {
  EXPECT_EQ(LoadFile("volume-mode = 0o770")->volume.mode, "0770");
  EXPECT_EQ(LoadFile("volume-mode = 770")->volume.mode, "770");
  EXPECT_THAT(Refusal(LoadFile("volume-mode = 980")), HasSubstr("expected an octal mode"));
}

TEST(Settings, AMistakeIsNamedWithItsPlace) {
  EXPECT_THAT(
      Refusal(LoadFile("\n\ncall-timout = '1s'")),
      EndsWith("shim.toml:3: unknown key \"call-timout\": the nearest is \"call-timeout\""));
  EXPECT_THAT(Refusal(LoadFile("holders = 'off'")), EndsWith("the nearest is \"repair-holders\""));
  EXPECT_THAT(Refusal(LoadFile("\ncall-timeout = 90")),
              HasSubstr("shim.toml:2: call-timeout = \"90\": expected a duration with its unit"));
  EXPECT_THAT(Refusal(LoadFile("call-timeout = 90s")), HasSubstr("shim.toml:1: not valid TOML"));
  EXPECT_THAT(Refusal(LoadFile("order = 'node'\nOrder = 'plugin'")), HasSubstr("given twice"));
  EXPECT_THAT(Refusal(LoadFile("[plugin]\nmounts = ['/a:/b:r0']")),
              HasSubstr("shim.toml:2: mounts: \"/a:/b:r0\": expected"));
  EXPECT_EQ(Refusal(Load({.environment = {{"CSI_SHIM_STATEDIR", "/x"}}})),
            "unknown variable CSI_SHIM_STATEDIR: the nearest is CSI_SHIM_STATE_DIR");
  EXPECT_THAT(Refusal(Load({.flags = {{"profile", "nsf"}}})), HasSubstr("unknown profile \"nsf\""));
}

TEST(Settings, AFaultInTheFileIsNotHiddenByAFlag) {
  EXPECT_THAT(Refusal(LoadFile("order = 'fast'", {.flags = {{"order", "node"}}})),
              HasSubstr("expected one of node, controller, plugin"));
}

TEST(Settings, HugeAndDeepFilesAreRefused) {
  EXPECT_THAT(Refusal(LoadFile(std::string(kMaxFileBytes + 1, '#'))), HasSubstr("1048576"));
  EXPECT_THAT(Refusal(LoadFile("a = " + std::string(100000, '['))), HasSubstr("shim.toml:1"));
  std::string dotted;
  for (int i = 0; i < 100000; ++i) dotted += "a.";
  EXPECT_THAT(Refusal(LoadFile(dotted + "a = 1")), HasSubstr("shim.toml:1"));
}

TEST(Settings, TheStatedDefaultsAreTheRealOnes) {
  const auto values = [](const Settings& all) {
    const core::Policy& policy = all.policy;
    const core::Repairs& can = policy.repairs;
    return std::tuple(all.engine, all.trace_file_bytes, all.trace_files, all.plugin_timeout,
                      all.shutdown_timeout, all.watch_interval, policy.order, policy.max_in_flight,
                      policy.queue_limit, policy.call_timeout, policy.settle_time,
                      policy.abandon_time, policy.node_gone_after, policy.detach_not_found_ok,
                      can.unstage, can.detach, can.attach, can.holders, can.wake, can.replace,
                      can.guard, policy.defer_after);
  };
  Sources stated;
  for (const Description& setting : Descriptions()) stated.flags[setting.name] = setting.fallback;
  ASSERT_TRUE(Load(stated).ok());
  EXPECT_EQ(values(*Load(stated)), values(Settings()));
}

TEST(Settings, TheReferenceListsThemAll) {
  std::string table = "| setting | value | default | meaning |\n| --- | --- | --- | --- |\n";
  for (const Description& setting : Descriptions()) {
    absl::StrAppend(&table, "| `", setting.name, "` | ",
                    absl::StrReplaceAll(setting.value, {{"|", ", "}}), " | ", setting.fallback,
                    " | ", setting.help, " |\n");
  }
  const std::string page = *os::ReadFile(SOURCE_DIR "/docs/configuration.md", kMaxFileBytes);
  EXPECT_NE(page.find(table + "\n"), std::string::npos) << "docs/configuration.md needs:\n"
                                                        << table;
}

TEST(Values, DurationsAndSizes) {
  EXPECT_EQ(*ParseDuration("1h 30m"), absl::Minutes(90));
  EXPECT_EQ(*ParseDuration("250MS"), absl::Milliseconds(250));
  for (const char* text : {"", "5", "-1s", "s", "1,5s", "1e99h", "400d"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
  for (const char* text : {"8M", "8 MiB", "8mb", "8388608"}) EXPECT_EQ(*ParseSize(text), 8 << 20);
  EXPECT_EQ(*ParseSize("1.5T"), int64_t{3} << 39);
  for (const char* text : {"", "M", "-1", "1.5.1M", "1,5G", "8Mi", "8ib", "99999999999999G"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  }
}

TEST(Settings, AFenceUrlKeepsItsSecretsApart) {
  const auto url = [](const std::string& text) {
    return Load({.environment = {{"CSI_SHIM_FENCE_URL", text}}});
  };
  const auto whole = url("https://me:p%40ss@fence.example:8443/hooks/fence?token=a@b#top");
  ASSERT_TRUE(whole.ok());
  EXPECT_TRUE(whole->policy.has_fence_service);
  EXPECT_EQ(whole->fence_url.endpoint.ToString(), "https://fence.example:8443");
  EXPECT_EQ(whole->fence_url.target, "/hooks/fence?token=a@b");
  EXPECT_EQ(whole->fence_url.credentials, "me:p@ss");
  EXPECT_EQ(url("http://[::1]?token=x")->fence_url.target, "/?token=x");
  EXPECT_FALSE(Load({})->policy.has_fence_service);

  for (const char* bad :
       {"hunter2", "ftp://host/hunter2", "http://host/a b?token=hunter2", "/run/hunter2.sock",
        "http://hunter2:x@", "http://host:hunter2/", "://hunter2"}) {
    EXPECT_THAT(Refusal(url(bad)), HasSubstr("CSI_SHIM_FENCE_URL: expected a URL")) << bad;
    EXPECT_THAT(Refusal(url(bad)), testing::Not(HasSubstr("hunter2"))) << bad;
  }
}

TEST(Settings, OnlyTheCloudDisksFenceByTheirDetach) {
  std::set<std::string> fencing;
  for (const std::string& name : ProfileNames()) {
    if (Load({.flags = {{"profile", name}}})->policy.detach_fences) fencing.insert(name);
  }
  EXPECT_THAT(fencing, testing::ElementsAre("aws-ebs", "digitalocean", "hetzner", "linode"));
}

}  // namespace
}  // namespace shim::config
