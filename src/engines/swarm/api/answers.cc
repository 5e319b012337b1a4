#include "engines/swarm/api/answers.h"

#include <google/protobuf/util/json_util.h>

#include "lib/base/text.h"
#include "query.pb.h"

namespace shim::swarm_api {
namespace {

using query::Answer;

constexpr int kMessageFormat = 2;
constexpr size_t kLongestError = 1000;
constexpr size_t kLongestList = 50'000;  // In bytes, which JSON at most triples.

std::string Print(const google::protobuf::Message& message) {
  std::string text;
  return google::protobuf::util::MessageToJsonString(message, &text).ok() ? text : "";
}

template <typename Message>
std::optional<Message> Parse(const std::string& text) {
  Message message;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const bool parsed = google::protobuf::util::JsonStringToMessage(text, &message, options).ok();
  return parsed && message.format() == kMessageFormat ? std::optional(message) : std::nullopt;
}

void Put(const core::FailingCall& call, Answer::Call& to) {
  to.set_method(core::Name(call.method));
  to.set_volume_id(call.volume_id);
  to.set_name(call.name);
  to.set_node_id(call.node_id);
  to.set_error(base::Utf8(call.error.substr(0, kLongestError)));
  to.set_lasting(call.lasting);
}

void Put(const core::Notice& notice, Answer::Notice& to) {
  to.set_topic(notice.topic);
  to.set_text(base::Utf8(notice.text));
  to.set_remedy(notice.remedy);
  to.set_problem(notice.problem);
}

void Put(const core::Usage::Amount& amount, Answer::Amount& to) {
  to.set_used(amount.used);
  to.set_total(amount.total);
}

void Put(const swarm::VolumeAnswer& volume, Answer::Volume& to) {
  to.set_id(volume.id);
  for (const core::Step& step : volume.steps) {
    Answer::Step& one = *to.add_steps();
    one.set_staged(step.level == core::Level::kStaged);
    one.set_path(step.place);
    one.set_since(absl::ToUnixSeconds(step.since));
    one.set_uncertain(step.uncertain());
  }
  for (const core::SickMount& sick : volume.sick_mounts) {
    Answer::SickMount& one = *to.add_sick_mounts();
    one.set_path(sick.path);
    one.set_cause(sick.cause);
    one.set_text(base::Utf8(sick.text));
    one.set_remedy(sick.remedy);
  }
  to.set_last_error(base::Utf8(volume.last_error));
  to.set_last_error_time(absl::ToUnixSeconds(volume.last_error_time));
  to.set_grown_to(volume.grown_to);
  if (!volume.usage) return;
  Answer::Usage& usage = *to.mutable_usage();
  if (volume.usage->bytes) Put(*volume.usage->bytes, *usage.mutable_bytes());
  if (volume.usage->inodes) Put(*volume.usage->inodes, *usage.mutable_inodes());
  usage.set_unknown(base::Utf8(volume.usage->unknown));
  usage.set_measured(absl::ToUnixSeconds(volume.usage->measured));
}

template <typename Items, typename Field>
void PutAll(const Items& items, Field& to) {
  size_t size = 0;
  for (const auto& item : items) {
    auto& one = *to.Add();
    Put(item, one);
    size += one.ByteSizeLong();
    if (size > kLongestList) return to.RemoveLast();
  }
}

swarm::VolumeAnswer VolumeOf(const Answer::Volume& told) {
  swarm::VolumeAnswer volume = {.id = told.id(),
                                .last_error = told.last_error(),
                                .last_error_time = absl::FromUnixSeconds(told.last_error_time()),
                                .grown_to = told.grown_to()};
  for (const Answer::Step& step : told.steps()) {
    volume.steps.push_back(
        {.level = step.staged() ? core::Level::kStaged : core::Level::kPublished,
         .place = step.path(),
         .since = absl::FromUnixSeconds(step.since()),
         .state = step.uncertain() ? core::StepState::kUncertain : core::StepState::kHeld});
  }
  for (const Answer::SickMount& sick : told.sick_mounts())
    volume.sick_mounts.push_back({sick.path(), sick.cause(), sick.text(), sick.remedy()});
  if (!told.has_usage()) return volume;
  const Answer::Usage& usage = told.usage();
  volume.usage = {.unknown = usage.unknown(), .measured = absl::FromUnixSeconds(usage.measured())};
  if (usage.has_bytes()) volume.usage->bytes = {usage.bytes().used(), usage.bytes().total()};
  if (usage.has_inodes()) volume.usage->inodes = {usage.inodes().used(), usage.inodes().total()};
  return volume;
}

std::vector<core::FailingCall> CallsOf(
    const google::protobuf::RepeatedPtrField<Answer::Call>& told) {
  std::vector<core::FailingCall> calls;
  for (const Answer::Call& one : told) {
    if (const std::optional<core::Method> method = core::MethodNamed(one.method()))
      calls.push_back({*method,
                       one.volume_id(),
                       one.name(),
                       one.node_id(),
                       one.error(),
                       {},
                       {},
                       one.lasting()});
  }
  return calls;
}

}  // namespace

std::string EncodeRequests(const swarm::Requests& requests) {
  query::Requests message;
  message.set_format(kMessageFormat);
  for (const auto& [id, grant] : requests.grants) {
    query::Requests::Grant& one = (*message.mutable_grants())[id];
    one.set_token(grant.token);
    one.set_attached(grant.publish_context.has_value());
    if (const auto& context = grant.publish_context)
      one.mutable_publish_context()->insert(context->begin(), context->end());
  }
  for (const std::string& id : requests.tasks_to_stop) message.add_tasks_to_stop(id);
  for (const std::string& id : requests.unreported) message.add_unreported(id);
  for (const auto& [id, growth] : requests.sizes) {
    (*message.mutable_sizes())[id].set_size(growth.size);
    (*message.mutable_sizes())[id].set_block(growth.block);
  }
  message.mutable_old_records()->insert(requests.old_records.begin(), requests.old_records.end());
  for (const std::string& id : requests.writers) message.add_writers(id);
  for (const auto& [name, refusal] : requests.refusals) {
    (*message.mutable_refusals())[name].set_text(base::Utf8(refusal.text));
    (*message.mutable_refusals())[name].set_at_once(refusal.at_once);
  }
  return Print(message);
}

swarm::Requests DecodeRequests(const std::string& text) {
  const query::Requests message = Parse<query::Requests>(text).value_or(query::Requests());
  swarm::Requests requests = {
      .tasks_to_stop = {message.tasks_to_stop().begin(), message.tasks_to_stop().end()},
      .unreported = {message.unreported().begin(), message.unreported().end()},
      .old_records = {message.old_records().begin(), message.old_records().end()},
      .writers = {message.writers().begin(), message.writers().end()}};
  for (const auto& [name, refusal] : message.refusals())
    requests.refusals[name] = {refusal.text(), refusal.at_once()};
  for (const auto& [id, grant] : message.grants()) {
    requests.grants[id].token = grant.token();
    if (grant.attached())
      requests.grants[id].publish_context.emplace(grant.publish_context().begin(),
                                                  grant.publish_context().end());
  }
  for (const auto& [id, growth] : message.sizes())
    requests.sizes[id] = {growth.size(), growth.block()};
  return requests;
}

std::string EncodeAnswer(const swarm::NodeAnswer& answer) {
  Answer message;
  message.set_format(kMessageFormat);
  message.set_version(answer.version);
  if (const auto& topology = answer.topology)
    message.mutable_topology()->mutable_segments()->insert(topology->begin(), topology->end());
  PutAll(answer.failing, *message.mutable_failing());
  PutAll(answer.slow, *message.mutable_slow());
  PutAll(answer.notices, *message.mutable_notices());
  PutAll(answer.volumes, *message.mutable_volumes());
  for (const std::string& record : answer.dropped) message.add_dropped(record);
  for (const std::string& id : answer.unmounted) message.add_unmounted(id);
  return Print(message);
}

std::optional<swarm::NodeAnswer> DecodeAnswer(const std::string& line) {
  const std::optional<Answer> told = Parse<Answer>(line);
  if (!told) return std::nullopt;
  swarm::NodeAnswer answer = {CallsOf(told->failing()), CallsOf(told->slow()), told->version()};
  if (told->has_topology())
    answer.topology.emplace(told->topology().segments().begin(), told->topology().segments().end());
  for (const Answer::Volume& volume : told->volumes()) answer.volumes.push_back(VolumeOf(volume));
  for (const Answer::Notice& one : told->notices())
    answer.notices.push_back({one.topic(), one.text(), one.remedy(), "", one.problem()});
  answer.dropped = {told->dropped().begin(), told->dropped().end()};
  answer.unmounted = {told->unmounted().begin(), told->unmounted().end()};
  return answer;
}

}  // namespace shim::swarm_api
