#include "engines/nomad/api/exec.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

namespace shim::nomad_api {
namespace {

class ExecStream final : public http::Stream {
 public:
  explicit ExecStream(std::unique_ptr<http::Stream> frames) : frames_(std::move(frames)) {}

  // Nomad can leave the command's input open when the connection ends.
  ~ExecStream() override {
    frames_->Write(R"({"stdin": {"close": true}})", absl::Seconds(1)).IgnoreError();
  }

  absl::Status Write(std::string_view bytes, absl::Duration timeout) override {
    const std::string data = absl::Base64Escape({bytes.data(), bytes.size()});
    return frames_->Write(http::Dump({{"stdin", {{"data", data}}}}), timeout);
  }

  absl::StatusOr<std::string> Read(absl::Duration timeout) override {
    std::string bytes;
    while (bytes.empty()) {
      const absl::StatusOr<std::string> text = frames_->Read(timeout);
      if (absl::StrContains(text.status().message(), "Permission denied")) {
        return absl::PermissionDeniedError(
            "Nomad does not let this token run a command in the plugin's task: that takes "
            "alloc-exec, for raw_exec also alloc-node-exec, and a client without "
            "disable_remote_exec");
      }
      RETURN_IF_ERROR(text.status());
      ASSIGN_OR_RETURN(const http::Json frame, http::ParseJson(*text));
      if (http::Flag(frame, {"exited"})) {
        const int64_t status = http::Number(frame, {"result", "exit_code"});
        // Nomad's Docker driver also says 0 if it looks before Docker has started the command.
        return absl::Status(
            status == 0 ? absl::StatusCode::kAborted : absl::StatusCode::kUnavailable,
            absl::StrCat("it ended with status ", status));
      }
      const char* from = frame.contains("stdout") ? "stdout" : "stderr";
      absl::Base64Unescape(http::Text(frame, {from, "data"}), &bytes);
    }
    return bytes;
  }

 private:
  const std::unique_ptr<http::Stream> frames_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<http::Stream>> Exec(const Session& nomad,
                                                   const std::string& allocation_id,
                                                   const std::string& task,
                                                   const std::vector<std::string>& command) {
  const Call call = {.path = "/v1/client/allocation/" + http::Escape(allocation_id) + "/exec",
                     .query = {{"task", task}, {"command", http::Dump(command)}}};
  ASSIGN_OR_RETURN(auto frames, nomad.OpenWebSocket(call));
  return std::make_unique<ExecStream>(std::move(frames));
}

}  // namespace shim::nomad_api
