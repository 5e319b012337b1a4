#include "commands/mover/store.h"

#include <google/protobuf/util/json_util.h>

namespace shim::mover {

Key KeyOf(const pb::Order& order) { return {"order", order.driver(), order.name()}; }

Key KeyOf(const pb::Unfinished& unfinished) {
  return {"unfinished", unfinished.driver(), unfinished.volume()};
}

Key KeyOf(const pb::LastBackup& last) {
  return {"last-backup", last.driver(), last.backup().volume()};
}

Key KeyOf(const pb::NomadSnapshot& snapshot) {
  return {"nomad-snapshot", snapshot.driver(), snapshot.name()};
}

std::string Encode(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  return google::protobuf::util::MessageToJsonString(message, &text, options).ok() ? text : "";
}

bool Decode(const std::string& text, google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  return google::protobuf::util::JsonStringToMessage(text, &message, options).ok();
}

}  // namespace shim::mover
