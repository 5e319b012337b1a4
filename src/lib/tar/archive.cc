#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <memory>
#include <vector>

#include "lib/base/status.h"
#include "lib/tar/tar.h"

namespace shim::tar {
namespace {

// One of libarchive's handles, with the first error of the stream under it.
template <typename Stream>
struct Handle {
  const Stream& stream;
  absl::Status stream_error;
  std::unique_ptr<archive, decltype(&archive_free)> owner;

  archive* get() const { return owner.get(); }

  // Warnings are about names outside the C locale, whose bytes are kept as they are.
  absl::Status Check(la_ssize_t result) const {
    if (!stream_error.ok()) return stream_error;
    if (result >= 0 || result == ARCHIVE_WARN) return absl::OkStatus();
    const char* why = archive_error_string(get());
    return absl::DataLossError(std::string("bad archive: ") + (why == nullptr ? "cut short" : why));
  }
};

la_ssize_t PullPiece(archive*, void* data, const void** bytes) {
  auto& handle = *static_cast<Handle<Source>*>(data);
  const absl::StatusOr<std::string_view> piece = handle.stream();
  handle.stream_error.Update(piece.status());
  if (!piece.ok()) return -1;
  *bytes = piece->data();
  return static_cast<la_ssize_t>(piece->size());
}

la_ssize_t PushPiece(archive*, void* data, const void* bytes, size_t size) {
  auto& handle = *static_cast<Handle<Sink>*>(data);
  if (handle.stream_error.ok()) {
    handle.stream_error = handle.stream({static_cast<const char*>(bytes), size});
  }
  return static_cast<la_ssize_t>(size);  // Check reports the error; libarchive would leak on it.
}

absl::StatusOr<std::string> InsidePath(const char* name) {
  if (name == nullptr) return absl::DataLossError("bad archive: an entry has no name");
  std::vector<absl::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(name, '/', absl::SkipEmpty())) {
    if (part == "..") {
      return absl::DataLossError(std::string("bad archive: ") + name + " leads out of it");
    }
    if (part != ".") parts.push_back(part);
  }
  return absl::StrJoin(parts, "/");
}

absl::StatusOr<Entry> FromHeader(archive_entry* header) {
  Entry entry{.mode = archive_entry_mode(header),
              .uid = archive_entry_uid(header),
              .gid = archive_entry_gid(header),
              .modified = archive_entry_mtime(header),
              .device = archive_entry_rdev(header)};
  ASSIGN_OR_RETURN(entry.path, InsidePath(archive_entry_pathname(header)));
  if (const char* first = archive_entry_hardlink(header)) {
    ASSIGN_OR_RETURN(entry.hardlink, InsidePath(first));
    entry.mode = (entry.mode & ALLPERMS) | S_IFREG;
  } else if (S_ISREG(entry.mode)) {
    entry.size = archive_entry_size(header);
  } else if (const char* target = archive_entry_symlink(header)) {
    entry.symlink = target;
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    entry.attributes[name].assign(static_cast<const char*>(value), size);
  }
  return entry;
}

void ToHeader(const Entry& entry, archive_entry* header) {
  archive_entry_clear(header);
  archive_entry_copy_pathname(header, entry.path.empty() ? "." : entry.path.c_str());
  archive_entry_set_mode(header, entry.mode);
  archive_entry_set_size(header, entry.size);
  archive_entry_set_uid(header, entry.uid);
  archive_entry_set_gid(header, entry.gid);
  archive_entry_set_mtime(header, entry.modified, 0);
  archive_entry_set_rdev(header, entry.device);
  if (!entry.symlink.empty()) archive_entry_copy_symlink(header, entry.symlink.c_str());
  if (!entry.hardlink.empty()) archive_entry_copy_hardlink(header, entry.hardlink.c_str());
  for (const auto& [name, value] : entry.attributes) {
    archive_entry_xattr_add_entry(header, name.c_str(), value.data(), value.size());
  }
}

}  // namespace

absl::Status ReadArchive(const Source& source, const Visitor& visit) {
  Handle<Source> reader{source, {}, {archive_read_new(), archive_free}};
  archive_read_support_format_tar(reader.get());
  archive_read_support_filter_gzip(reader.get());
  RETURN_IF_ERROR(
      reader.Check(archive_read_open(reader.get(), &reader, nullptr, PullPiece, nullptr)));
  std::string buffer(64 << 10, '\0');
  const Source content = [&]() -> absl::StatusOr<std::string_view> {
    const la_ssize_t count = archive_read_data(reader.get(), buffer.data(), buffer.size());
    RETURN_IF_ERROR(reader.Check(count < 0 ? ARCHIVE_FATAL : count));
    return std::string_view(buffer.data(), count);
  };
  while (true) {
    archive_entry* header = nullptr;
    const int result = archive_read_next_header(reader.get(), &header);
    RETURN_IF_ERROR(reader.Check(result));
    if (result == ARCHIVE_EOF) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Entry entry, FromHeader(header));
    RETURN_IF_ERROR(visit(entry, content));
  }
}

absl::Status WriteArchive(const Tree& tree, const Sink& sink) {
  Handle<Sink> writer{sink, {}, {archive_write_new(), archive_free}};
  archive_write_set_format_pax_restricted(writer.get());
  archive_write_set_bytes_per_block(writer.get(), 64 << 10);
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  RETURN_IF_ERROR(
      writer.Check(archive_write_open(writer.get(), &writer, nullptr, PushPiece, nullptr)));
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header(archive_entry_new(),
                                                                             archive_entry_free);
  absl::Status status = tree([&](const Entry& entry, const Source& content) -> absl::Status {
    ToHeader(entry, header.get());
    RETURN_IF_ERROR(writer.Check(archive_write_header(writer.get(), header.get())));
    if (entry.size == 0) return absl::OkStatus();
    int64_t size = 0;
    RETURN_IF_ERROR(Drain(content, [&](std::string_view piece) {
      size += std::ssize(piece);
      return writer.Check(archive_write_data(writer.get(), piece.data(), piece.size()));
    }));
    if (size == entry.size) return absl::OkStatus();
    return absl::DataLossError(entry.path + " changed while it was read");
  });
  // After an error the sink must not get the end mark, which would pass for a whole archive.
  writer.stream_error.Update(status);
  return writer.Check(archive_write_close(writer.get()));
}

}  // namespace shim::tar
