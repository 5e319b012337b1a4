#include "commands/copy/stream.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "commands/copy/files.h"
#include "commands/copy/protocol.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::copy {
namespace {

using csishim::copy::Frame;

constexpr absl::Duration kSayEvery = absl::Seconds(1);

absl::Status Put(const Channel& channel, const Frame& frame) {
  const uint32_t length = htonl(frame.ByteSizeLong());
  return channel.Write(std::string(reinterpret_cast<const char*>(&length), sizeof(length)) +
                       frame.SerializeAsString());
}

absl::StatusOr<Frame> Get(Channel& channel) {
  uint32_t length = 0;
  ASSIGN_OR_RETURN(const std::string_view head, channel.Read(sizeof(length)));
  std::memcpy(&length, head.data(), sizeof(length));
  ASSIGN_OR_RETURN(const std::string_view bytes, channel.Read(ntohl(length)));
  Frame frame;
  if (frame.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return frame;
  return absl::DataLossError("the other task is another version of csi-shim");
}

struct Survey {
  int64_t bytes = 0;
  size_t fingerprint = 0;  // Every write changes it.
};

absl::StatusOr<Survey> SurveyOf(const std::string& folder) {
  Survey survey;
  RETURN_IF_ERROR(Walk(folder, [&](const std::string& path, const struct stat& info) {
    if (S_ISREG(info.st_mode)) survey.bytes += info.st_size;
    survey.fingerprint =
        std::hash<std::string>()(absl::StrCat(survey.fingerprint, path, " ", info.st_size, " ",
                                              info.st_ctime, ".", info.st_ctim.tv_nsec));
    return absl::OkStatus();
  }));
  return survey;
}

class Sender {
 public:
  Sender(const std::string& folder, const Channel& channel, const Say& say, int64_t total)
      : folder_(folder), channel_(channel), say_(say), total_(total) {}

  absl::Status Send(const std::string& path, const struct stat& info) {
    Frame frame;
    ASSIGN_OR_RETURN(*frame.mutable_file(), Describe(folder_, path));
    File& file = *frame.mutable_file();
    if (!S_ISDIR(info.st_mode) && info.st_nlink > 1) {
      const auto [first, is_new] = linked_.emplace(std::pair(info.st_dev, info.st_ino), path);
      if (!is_new) file.set_hard_link(first->second);
    }
    RETURN_IF_ERROR(Put(channel_, frame));
    if (S_ISREG(file.mode()) && file.hard_link().empty()) {
      ASSIGN_OR_RETURN(const uint32_t checksum,
                       ReadContent(folder_, file, std::bind_front(&Sender::SendExtent, this)));
      Frame end;
      end.set_checksum(checksum);
      RETURN_IF_ERROR(Put(channel_, end));
    }
    sent_ += file.size();
    return absl::OkStatus();
  }

 private:
  absl::Status SendExtent(int64_t offset, std::string_view bytes) {
    if (absl::Now() - said_ >= kSayEvery) {
      said_ = absl::Now();
      say_(absl::StrCat(kSent, " ", sent_ + offset, " ", total_));
    }
    Frame frame;
    frame.set_offset(offset);
    frame.set_length(std::ssize(bytes));
    RETURN_IF_ERROR(Put(channel_, frame));
    return channel_.Write(bytes);
  }

  const std::string& folder_;
  const Channel& channel_;
  const Say& say_;
  const int64_t total_;
  int64_t sent_ = 0;
  absl::Time said_ = absl::InfinitePast();
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

absl::Status RemoveAll(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return error ? os::Error("cannot remove " + base::Printable(path), error.value())
               : absl::OkStatus();
}

absl::Status Sync(const std::string& folder) {
  ASSIGN_OR_RETURN(const os::Descriptor top, os::Open(folder, O_RDONLY | O_DIRECTORY));
  return syncfs(top.get()) == 0 ? absl::OkStatus() : os::Error("cannot write the target");
}

absl::Status ReceiveContent(Channel& channel, const std::string& full, File& file) {
  const std::string cannot = "cannot write " + base::Printable(file.path());
  os::Descriptor out(open(full.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!out.valid()) return os::Error(cannot);
  while (true) {
    ASSIGN_OR_RETURN(const Frame frame, Get(channel));
    if (!frame.has_offset()) {
      file.set_checksum(frame.checksum());
      break;
    }
    ASSIGN_OR_RETURN(const std::string_view bytes, channel.Read(frame.length()));
    if (lseek(out.get(), frame.offset(), SEEK_SET) < 0) return os::Error(cannot);
    RETURN_IF_ERROR(os::WriteAll(out.get(), bytes, base::Printable(file.path())));
  }
  // NFS tells of a full disk only at the close.
  if (ftruncate(out.get(), file.size()) != 0 || close(out.Release()) != 0) return os::Error(cannot);
  return absl::OkStatus();
}

absl::Status ReceiveFile(Channel& channel, const std::string& root, File& file) {
  const std::string full = root + file.path();
  int made = 0;
  if (!file.hard_link().empty()) {
    made = link((root + file.hard_link()).c_str(), full.c_str());
  } else if (S_ISREG(file.mode())) {
    RETURN_IF_ERROR(ReceiveContent(channel, full, file));
  } else if (S_ISDIR(file.mode())) {
    made = mkdir(full.c_str(), 0700);
  } else if (S_ISLNK(file.mode())) {
    made = symlink(file.symlink().c_str(), full.c_str());
  } else {
    made = mknod(full.c_str(), file.mode(), file.device());
  }
  if (made != 0) return os::Error("cannot write " + base::Printable(file.path()));
  // A folder's turn comes when it is full, as each new file changes its time.
  return S_ISDIR(file.mode()) ? absl::OkStatus() : Apply(root, file);
}

// The list is a file, because a volume can have more files than the task has memory.
absl::Status ForEachIn(const std::string& list, int64_t files,
                       const std::function<absl::Status(const File&)>& visit) {
  std::ifstream in(list, std::ios::binary);
  google::protobuf::io::IstreamInputStream stream(&in);
  for (int64_t i = 0; i < files; ++i) {
    File file;
    if (!google::protobuf::util::ParseDelimitedFromZeroCopyStream(&file, &stream, nullptr))
      return absl::DataLossError("the target does not keep the list of what was written");
    RETURN_IF_ERROR(visit(file));
  }
  return absl::OkStatus();
}

absl::Status MoveToTop(const std::string& folder) {
  const std::string partial = absl::StrCat(folder, "/", kPartial, "/");
  const std::string files = partial + kFiles;
  ASSIGN_OR_RETURN(const File root, Describe(files, ""));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(files));
  ASSIGN_OR_RETURN(const std::vector<std::string> there, NamesIn(folder));
  if (!std::ranges::all_of(there,
                           [](const auto& one) { return std::ranges::count(kNotData, one); }))
    return absl::FailedPreconditionError("something else has written to the target meanwhile");
  for (const std::string& name : names)
    RETURN_IF_ERROR(os::MakeFolders(absl::StrCat(partial, kMoved, "/", name)));
  RETURN_IF_ERROR(Sync(folder));
  for (const std::string& name : names) {
    if (rename(absl::StrCat(files, "/", name).c_str(), absl::StrCat(folder, "/", name).c_str()) !=
        0)
      return os::Error("cannot write /" + base::Printable(name));
  }
  RETURN_IF_ERROR(RemoveAll(partial));
  RETURN_IF_ERROR(Apply(folder, root));
  return Sync(folder);
}

}  // namespace

absl::Status Send(const std::string& folder, Channel& channel, const Say& say) {
  ASSIGN_OR_RETURN(const Survey before, SurveyOf(folder));
  Sender sender(folder, channel, say, before.bytes);
  RETURN_IF_ERROR(Walk(folder, std::bind_front(&Sender::Send, &sender)));
  ASSIGN_OR_RETURN(const Survey after, SurveyOf(folder));
  if (after.fingerprint != before.fingerprint)
    return absl::FailedPreconditionError("something has written to the source while it was copied");
  Frame end;
  end.set_whole(true);
  RETURN_IF_ERROR(Put(channel, end));
  return Get(channel).status();
}

absl::Status PrepareTarget(const std::string& folder) {
  const std::string partial = absl::StrCat(folder, "/", kPartial);
  const std::string moved = absl::StrCat(partial, "/", kMoved, "/");
  ASSIGN_OR_RETURN(std::vector<std::string> names, NamesIn(folder));
  std::erase_if(names, [](const auto& name) { return std::ranges::count(kNotData, name) > 0; });
  for (const std::string& name : names) {
    if (os::Exists(moved + name)) continue;
    return {os::Exists(partial) ? absl::StatusCode::kFailedPrecondition
                                : absl::StatusCode::kAlreadyExists,
            "the target has data, such as " + base::Printable(name)};
  }
  for (const std::string& name : names) RETURN_IF_ERROR(RemoveAll(absl::StrCat(folder, "/", name)));
  RETURN_IF_ERROR(RemoveAll(partial));
  return os::MakeFolders(partial);
}

absl::Status Receive(const std::string& folder, Channel& channel, const Say& say) {
  const std::string root = absl::StrCat(folder, "/", kPartial, "/", kFiles);
  const std::string list = absl::StrCat(folder, "/", kPartial, "/list");
  std::ofstream out(list, std::ios::binary);
  int64_t files = 0;
  int64_t bytes = 0;
  for (;; ++files) {
    ASSIGN_OR_RETURN(Frame frame, Get(channel));
    if (frame.whole()) break;
    RETURN_IF_ERROR(ReceiveFile(channel, root, *frame.mutable_file()));
    google::protobuf::util::SerializeDelimitedToOstream(frame.file(), &out);
    bytes += frame.file().size();
  }
  out.close();
  RETURN_IF_ERROR(Put(channel, Frame()));
  say(kChecks);
  RETURN_IF_ERROR(ForEachIn(list, files, [&](const File& file) {
    return S_ISDIR(file.mode()) ? Apply(root, file) : absl::OkStatus();
  }));
  RETURN_IF_ERROR(Sync(folder));
  RETURN_IF_ERROR(ForEachIn(list, files, std::bind_front(Check, root)));
  RETURN_IF_ERROR(MoveToTop(folder));
  say(absl::StrCat(kCopied, " ", files - 1, " ", bytes));
  return absl::OkStatus();
}

}  // namespace shim::copy
