#include "proxy/trace/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "proxy/trace/files.h"

namespace shim::trace {
namespace {

constexpr size_t kLongestLine = 1 << 20;

struct stat FactsOf(const os::Descriptor& file) {
  struct stat facts = {};
  fstat(file.get(), &facts);
  return facts;
}

// After a rotation there is no current file until the next line.
ino_t NewestFile(const std::string& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) stat(Generation(path, 1).c_str(), &facts);
  return facts.st_ino;
}

}  // namespace

bool Filter::Passes(const Entry& entry) const {
  const core::Event& event = entry.event;
  const bool node_call = event.method.starts_with("Node");
  return (volumes.empty() || volumes.contains(event.volume_id) || volumes.contains(event.name)) &&
         (methods.empty() || methods.contains(event.method)) &&
         (nodes.empty() || nodes.contains(event.node_id) || (on_own_node && node_call)) &&
         entry.time >= since && entry.time <= until && (!errors || Failed(event));
}

bool Filter::Follows(const Entry& entry) {
  const core::Event& event = entry.event;
  if (event.method == "CreateVolume" && !event.volume_id.empty() && volumes.contains(event.name))
    volumes.insert(event.volume_id);
  return Passes(entry);
}

std::optional<Entry> Reader::Next() {
  while (true) {
    const size_t end = buffer_.find('\n', at_);
    if (end == std::string::npos) {
      if (!Fill()) return std::nullopt;
      continue;
    }
    const std::string_view line(buffer_.data() + at_, end - at_);
    at_ = end + 1;
    if (std::optional<Entry> entry = Decode(line)) return entry;
  }
}

bool Reader::Fill() {
  buffer_.erase(0, std::exchange(at_, 0));
  if (buffer_.size() > kLongestLine) buffer_.clear();
  // Before reading: only a file that already had a successor is sure to have ended.
  if (files_.size() <= 1) OpenNewerFiles();
  if (files_.empty()) return false;

  const int fd = files_.front().get();
  if (lseek(fd, 0, SEEK_CUR) > FactsOf(files_.front()).st_size) lseek(fd, 0, SEEK_SET);  // Emptied.
  std::array<char, 65536> block;
  if (const ssize_t got = read(fd, block.data(), block.size()); got > 0) {
    buffer_.append(block.data(), got);
    return true;
  }
  if (files_.size() == 1) return false;
  files_.pop_front();
  buffer_ += '\n';
  return true;
}

// A search that whole rotations have overtaken has the files in the wrong order.
void Reader::OpenNewerFiles() {
  while (true) {
    const ino_t newest = NewestFile(path_);
    std::deque<os::Descriptor> found = FindNewerFiles();
    if (NewestFile(path_) != newest) continue;
    std::move(found.begin(), found.end(), std::back_inserter(files_));
    return;
  }
}

// Rotation moves files towards higher numbers, so going up may meet one twice but misses none.
std::deque<os::Descriptor> Reader::FindNewerFiles() const {
  std::deque<os::Descriptor> found;
  const auto among = [](const std::deque<os::Descriptor>& files, const struct stat& facts) {
    return std::any_of(files.begin(), files.end(),
                       [&facts](const auto& file) { return IsSameFile(FactsOf(file), facts); });
  };
  for (int age = 0, oldest = 0; age <= oldest; ++age) {
    absl::StatusOr<os::Descriptor> file = os::Open(Generation(path_, age), O_RDONLY | O_NONBLOCK);
    if (file.ok()) {
      const struct stat facts = FactsOf(*file);
      if (among(files_, facts)) break;
      if (S_ISREG(facts.st_mode) && !among(found, facts)) found.push_front(*std::move(file));
    }
    if (age == oldest) oldest = OldestGeneration(path_);
  }
  return found;
}

}  // namespace shim::trace
