#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "lib/os/file.h"
#include "proxy/trace/files.h"
#include "proxy/trace/reader.h"
#include "proxy/trace/writer.h"

namespace shim::trace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

core::Event Numbered(int n) { return {.event = "done", .volume_id = std::to_string(n)}; }

std::vector<int> NumbersIn(Reader& reader) {
  std::vector<int> numbers;
  while (const auto entry = reader.Next()) numbers.push_back(std::stoi(entry->event.volume_id));
  return numbers;
}

std::vector<int> Range(int first, int end) {
  std::vector<int> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class TraceFiles : public testing::Test {
 protected:
  void Append(int first, int end) const {
    std::vector<std::string> lines;
    for (const int n : Range(first, end))
      lines.push_back(Encode({absl::Now(), Numbered(n)}) + "\n");
    ASSERT_EQ(Files(options).Append(lines), absl::OkStatus());
  }

  std::vector<int> All() const {
    Reader reader(options.path);
    return NumbersIn(reader);
  }

  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  Options options = {.path = folder / "trace.jsonl", .file_bytes = 4096, .files = 3, .log = false};
};

TEST(TraceEntry, HasTheDocumentedFields) {
  const Entry entry = {absl::FromUnixMillis(1500),
                       {"done", "NodeUnstageVolume", "vol-1", core::Origin::kShim, "data", "n1",
                        "/s", core::Code::kAborted, "busy", absl::Microseconds(2500),
                        absl::Milliseconds(7), "in words", "kind"}};
  const std::string line =
      R"({"time":"1970-01-01T00:00:01.500000Z","event":"done","method":"NodeUnstageVolume",)"
      R"("volume_id":"vol-1","origin":"shim","code":"ABORTED","duration_ms":2.5,"queued_ms":7.0,)"
      R"("name":"data","node_id":"n1","path":"/s","error":"busy","reason":"in words","cause":"kind"})";
  EXPECT_EQ(Encode(entry), line);
  EXPECT_EQ(Encode(Decode(line).value()), line);
}

TEST(TraceEntry, AnyNameStaysOneLineOfAscii) {
  const std::string name = "a\n\"b\"\x1b[2J\xc2\x9b";
  const std::string line = Encode({absl::Now(), {.volume_id = name, .error = "\xff"}});
  EXPECT_THAT(line, testing::Each(testing::AllOf(testing::Ge(' '), testing::Le('~'))));
  EXPECT_EQ(Decode(line).value().event.volume_id, name);
}

TEST(TraceEntry, WhatIsNoEntryDoesNotDecode) {
  for (const std::string& line : std::vector<std::string>{
           "", "{", "[]", "{}", R"({"time":7})", R"({"time":"noon"})", std::string(200000, '[')}) {
    EXPECT_FALSE(Decode(line)) << line.substr(0, 20);
  }
}

TEST(TraceFilter, AnEntryMustPassEveryPart) {
  const Entry entry = {
      absl::FromUnixSeconds(10),
      {.method = "NodeStageVolume", .volume_id = "vol-1", .code = core::Code::kOk}};
  EXPECT_TRUE(Filter().Passes(entry));
  EXPECT_TRUE(
      (Filter{{"vol-1"}, {"NodeStageVolume"}, {"n1"}, true, entry.time, entry.time}.Passes(entry)));
  EXPECT_FALSE(Filter{.volumes = {"vol-2"}}.Passes(entry));
  EXPECT_FALSE(Filter{.methods = {"CreateVolume"}}.Passes(entry));
  EXPECT_FALSE(Filter{.nodes = {"n2"}}.Passes(entry));
  EXPECT_FALSE(Filter{.since = absl::FromUnixSeconds(11)}.Passes(entry));
  EXPECT_FALSE(Filter{.until = absl::FromUnixSeconds(9)}.Passes(entry));
  EXPECT_FALSE(Filter{.errors = true}.Passes(entry));
}

TEST_F(TraceFiles, RotationKeepsTheNewestLinesWithinTheBounds) {
  {
    Writer writer(options);
    for (const int n : Range(0, 1000)) writer.Write(Numbered(n));
  }
  EXPECT_THAT(os::List(folder.path()),
              ElementsAre("trace.jsonl", "trace.jsonl.1", "trace.jsonl.2"));
  for (const std::string& name : os::List(folder.path())) {
    EXPECT_LE(std::filesystem::file_size(folder / name), 4096);
    EXPECT_EQ(static_cast<int>(std::filesystem::status(folder / name).permissions()), 0600);
  }
  const std::vector<int> kept = All();
  ASSERT_GT(kept.size(), 70);
  EXPECT_EQ(kept, Range(kept.front(), 1000));
}

TEST_F(TraceFiles, AskingForFewerFilesRemovesTheRest) {
  Append(0, 200);
  options.files = 1;
  Append(200, 300);
  EXPECT_THAT(os::List(folder.path()), ElementsAre("trace.jsonl"));
}

TEST_F(TraceFiles, AReaderGoesOnAcrossRotations) {
  Reader reader(options.path);
  EXPECT_FALSE(reader.Next());
  for (int first = 0; first < 700; first += 70) {
    Append(first, first + 70);
    ASSERT_EQ(NumbersIn(reader), Range(first, first + 70));
  }
}

TEST_F(TraceFiles, AReaderMissesNothingWhileTwoShimsWriteAndRotate) {
  options.files = 1000;
  std::thread one([this] { Append(0, 1000); });
  std::thread other([this] { Append(1000, 2000); });
  Reader reader(options.path);
  std::vector<int> seen;
  const absl::Time limit = absl::Now() + absl::Seconds(30);
  while (seen.size() < 2000 && absl::Now() < limit) {
    for (const int n : NumbersIn(reader)) seen.push_back(n);
  }
  one.join();
  other.join();
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen, Range(0, 2000));
}

TEST_F(TraceFiles, ALineThatWasCutCostsOnlyItself) {
  Append(0, 2);
  std::ofstream(options.path, std::ios::app) << R"({"time":"2025-01-01T00:00:00Z","volu)";
  Append(2, 4);
  EXPECT_EQ(All(), Range(0, 4));
}

TEST_F(TraceFiles, AHugeValueIsShortened) {
  options.file_bytes = 1 << 20;
  Writer(options).Write({.volume_id = "1", .error = std::string(1 << 22, 'x')});
  EXPECT_LT(std::filesystem::file_size(options.path), 5000);
  EXPECT_THAT(Reader(options.path).Next().value().event.error, HasSubstr("(4194304 bytes)"));
}

TEST_F(TraceFiles, LinesThatAFullDiskLosesAreCountedOnceItHasRoom) {
  std::filesystem::create_symlink("/dev/full", options.path);
  Writer writer(options);
  const auto becomes = [&writer](bool well) {
    const absl::Time limit = absl::Now() + absl::Seconds(30);
    while (writer.Health().ok() != well && absl::Now() < limit)
      absl::SleepFor(absl::Milliseconds(5));
    return writer.Health().ok() == well;
  };
  writer.Write(Numbered(1));
  ASSERT_TRUE(becomes(false));
  EXPECT_THAT(std::string(writer.Health().message()), HasSubstr("No space left"));
  std::filesystem::remove(options.path);
  ASSERT_TRUE(becomes(true));
  EXPECT_THAT(Reader(options.path).Next().value().event.reason,
              HasSubstr("1 lines of the trace were lost"));
}

}  // namespace
}  // namespace shim::trace
