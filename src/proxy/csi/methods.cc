#include "proxy/csi/methods.h"

#include <absl/container/node_hash_map.h>

#include "proxy/csi/fields.h"

namespace shim::csi {
namespace {

struct MethodIndex {
  absl::node_hash_map<std::string, MethodFacts> by_path;
  absl::node_hash_map<std::string, const MethodFacts*> by_name;

  MethodIndex() {
    google::protobuf::SetLogHandler(nullptr);  // Or each bad request would cost a line of the log.
    const google::protobuf::FileDescriptor* file = v1::ProbeRequest::descriptor()->file();
    for (int i = 0; i < file->service_count(); ++i) {
      for (int j = 0; j < file->service(i)->method_count(); ++j) Add(*file->service(i)->method(j));
    }
  }

  void Add(const google::protobuf::MethodDescriptor& method) {
    const google::protobuf::Descriptor* input = method.input_type();
    MethodFacts facts{
        .path = "/" + method.service()->full_name() + "/" + method.name(),
        .name = method.name(),
        .change = core::MethodNamed(method.name()),
        .streams = method.server_streaming(),
        .amendable = input->FindFieldByName("secrets") != nullptr ||
                     input->FindFieldByName("parameters") != nullptr,
        .request = google::protobuf::MessageFactory::generated_factory()->GetPrototype(input)};
    if (facts.change == core::Method::kValidate) facts.change.reset();
    by_name[facts.name] = &(by_path[facts.path] = facts);
  }
};

const MethodIndex& Methods() {
  static const auto* const index = new MethodIndex;  // gRPC's thread outlives static objects.
  return *index;
}

}  // namespace

const MethodFacts* FindMethod(const std::string& path) {
  const auto found = Methods().by_path.find(path);
  return found == Methods().by_path.end() ? nullptr : &found->second;
}

const MethodFacts& MethodCalled(const std::string& name) { return *Methods().by_name.at(name); }

}  // namespace shim::csi
