#include "harness/caller.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "harness/process.h"
#include "lib/os/file.h"
#include "proxy/csi/fields.h"

namespace shim::harness {
namespace {

std::unique_ptr<csi::Message> NewMessage(const std::string& method, const char* kind) {
  const auto* file = csi::MethodCalled(method).request->GetDescriptor()->file();
  const auto* type = file->FindMessageTypeByName(method + kind);
  return std::unique_ptr<csi::Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

std::string FromText(const std::string& method, const char* kind, const std::string& text) {
  const auto message = NewMessage(method, kind);
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, message.get())) << text;
  return csi::Canonical(*message);
}

std::string ToText(const std::string& method, const char* kind, const std::string& bytes) {
  const auto message = NewMessage(method, kind);
  return message->ParseFromString(bytes) ? message->ShortDebugString() : "(does not decode)";
}

std::string TextField(const std::string& name, const std::string& value) {
  return absl::StrCat(name, ": '", absl::CEscape(value), "' ");
}

// The rest of what the sample plugin wants to see on a node.
std::string MountText(const std::string& id) {
  return absl::StrCat("volume_capability ", kWriter,
                      Entry("publish_context", "device", "/dev/disk/by-id/" + id));
}

}  // namespace

std::string PathOf(const std::string& method) { return csi::MethodCalled(method).path; }

std::string EncodeRequest(const std::string& method, const std::string& text) {
  return FromText(method, "Request", text);
}
std::string EncodeResponse(const std::string& method, const std::string& text) {
  return FromText(method, "Response", text);
}
std::string RequestText(const std::string& method, const std::string& bytes) {
  return ToText(method, "Request", bytes);
}
std::string ResponseText(const std::string& method, const std::string& bytes) {
  return ToText(method, "Response", bytes);
}

std::string Entry(const std::string& field, const std::string& key, const std::string& value) {
  return absl::StrCat(field, " { ", TextField("key", key), TextField("value", value), "} ");
}

std::string Reply::Field(const std::string& name) const {
  for (const std::string& front : {name + ": \"", "key: \"" + name + "\" value: \""}) {
    const size_t at = text.find(front);
    if (at == std::string::npos) continue;
    const size_t start = at + front.size();
    return text.substr(start, text.find('"', start) - start);
  }
  return "";
}

std::ostream& operator<<(std::ostream& out, const Reply& reply) {
  return out << absl::StatusCodeToString(reply.code) << ": " << reply.error << reply.text;
}

Caller Caller::Within(absl::Duration limit) const {
  Caller copy = *this;
  copy.limit_ = limit;
  return copy;
}

Caller Caller::With(const std::string& text) const {
  Caller copy = *this;
  copy.extra_ += " " + text;
  return copy;
}

Reply Caller::Call(const std::string& method, const std::string& text) const {
  const rpc::Response response = client_.Call(
      {.method = PathOf(method), .body = EncodeRequest(method, text + extra_), .timeout = limit_});
  return {response.status.code, response.status.message,
          ResponseText(method, response.body.value_or(""))};
}

Reply Caller::Create(const std::string& name) const {
  return Call("CreateVolume", TextField("name", name) + "volume_capabilities " + kWriter);
}

Reply Caller::Delete(const std::string& id) const {
  return Call("DeleteVolume", TextField("volume_id", id));
}

Reply Caller::Attach(const std::string& id, const std::string& node) const {
  return Call("ControllerPublishVolume", TextField("volume_id", id) + TextField("node_id", node) +
                                             "volume_capability " + kWriter);
}

Reply Caller::Detach(const std::string& id, const std::string& node) const {
  return Call("ControllerUnpublishVolume", TextField("volume_id", id) + TextField("node_id", node));
}

std::string Caller::StageText(const std::string& id) const {
  return TextField("volume_id", id) + TextField("staging_target_path", StagingPath(id)) +
         MountText(id);
}

Reply Caller::Stage(const std::string& id) const {
  os::MakeFolders(StagingPath(id)).IgnoreError();
  return Call("NodeStageVolume", StageText(id));
}

Reply Caller::Unstage(const std::string& id) const {
  return Call("NodeUnstageVolume",
              TextField("volume_id", id) + TextField("staging_target_path", StagingPath(id)));
}

Reply Caller::Publish(const std::string& id, const std::string& user) const {
  return Call("NodePublishVolume", StageText(id) + TextField("target_path", TargetPath(id, user)));
}

Reply Caller::Unpublish(const std::string& id, const std::string& user) const {
  return Call("NodeUnpublishVolume",
              TextField("volume_id", id) + TextField("target_path", TargetPath(id, user)));
}

std::string Caller::NewVolume(const std::string& name) const {
  Reply created;
  // On a busy machine, the shim defers it.
  Eventually([&] {
    created = Create(name);
    return !absl::StrContains(testing::PrintToString(created), "csi-shim: try again");
  });
  EXPECT_TRUE(created.ok()) << created;
  return created.Field("volume_id");
}

std::string Caller::VolumeInUse(const std::string& name) const {
  std::string id = NewVolume(name);
  for (const Reply& reply : {Attach(id), Stage(id), Publish(id)}) EXPECT_TRUE(reply.ok()) << reply;
  return id;
}

std::string Caller::TargetPath(const std::string& id, const std::string& user) const {
  return base_ + "/published/" + (user.empty() ? id : user + "/" + id);
}

}  // namespace shim::harness
