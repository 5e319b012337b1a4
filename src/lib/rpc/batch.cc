#include "lib/rpc/batch.h"

#include <grpc/byte_buffer.h>
#include <grpc/byte_buffer_reader.h>

#include <algorithm>
#include <cstring>

namespace shim::rpc {
namespace {

constexpr const char* kDetailsKey = "grpc-status-details-bin";

grpc_slice SliceOf(const std::string& text) {
  return grpc_slice_from_copied_buffer(text.data(), text.size());
}

// A peer may send any number, which gRPC's enum cannot hold by the language's rules.
template <typename From, typename To>
void CopyCode(const From& from, To& to) {
  static_assert(sizeof from == sizeof to);
  std::memcpy(&to, &from, sizeof to);
}

void AddIfLegal(const std::string& key, const std::string& value, std::vector<grpc_metadata>& to) {
  // Each hop states its own.
  if (key == "user-agent") return;
  const grpc_slice key_view = grpc_slice_from_static_buffer(key.data(), key.size());
  const grpc_slice value_view = grpc_slice_from_static_buffer(value.data(), value.size());
  if (grpc_header_key_is_legal(key_view) == 0) return;
  if (grpc_is_binary_header(key_view) == 0 && grpc_header_nonbin_value_is_legal(value_view) == 0) {
    return;
  }
  to.push_back({.key = SliceOf(key), .value = SliceOf(value)});
}

struct Awaited {
  std::function<void(Response)> done;
  Response response;
  bool has_status = false;
  bool has_message = false;

  void FinishIfWhole() {
    if (has_status && has_message) done(std::move(response));
  }
};

// gRPC withholds the status behind a message that nobody reads.
void RefuseSecondMessage(const CallHandle& call) {
  StartOne(&Batch::ReceiveMessage, call, [call](Batch& batch) {
    if (!batch.TakeMessage()) return;
    Cancel(call, absl::StatusCode::kInternal, "more than one answer came to a unary call");
  });
}

}  // namespace

std::string TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

Metadata MetadataOf(const grpc_metadata_array& array) {
  Metadata metadata;
  metadata.reserve(array.count);
  for (size_t i = 0; i < array.count; ++i) {
    metadata.emplace_back(TextOf(array.metadata[i].key), TextOf(array.metadata[i].value));
  }
  return metadata;
}

Batch::~Batch() {
  for (const auto* entries : {&sent_headers_, &sent_trailers_}) {
    for (const grpc_metadata& entry : *entries) {
      grpc_slice_unref(entry.key);
      grpc_slice_unref(entry.value);
    }
  }
  grpc_byte_buffer_destroy(sent_);
  grpc_byte_buffer_destroy(received_);
  grpc_metadata_array_destroy(&headers_);
  grpc_metadata_array_destroy(&trailers_);
  grpc_slice_unref(status_message_);
}

grpc_op& Batch::Add(grpc_op_type type) { return ops_.emplace_back(grpc_op{.op = type}); }

void Batch::SendHeaders(const Metadata& headers, bool wait_for_ready) {
  for (const auto& [key, value] : headers) AddIfLegal(key, value, sent_headers_);
  grpc_op& op = Add(GRPC_OP_SEND_INITIAL_METADATA);
  op.flags = wait_for_ready ? GRPC_INITIAL_METADATA_WAIT_FOR_READY : 0;
  op.data.send_initial_metadata = {sent_headers_.size(), sent_headers_.data()};
}

void Batch::SendMessage(std::string message) {
  grpc_slice slice;
  if (message.size() < 4096) {
    slice = SliceOf(message);
  } else {
    auto* owned = new std::string(std::move(message));
    const auto destroy = [](void* text) {
      TakeFromGrpc(text);
      delete static_cast<std::string*>(text);
    };
    slice = grpc_slice_new_with_user_data(owned->data(), owned->size(), destroy, owned);
    HandToGrpc(owned);
  }
  sent_ = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  Add(GRPC_OP_SEND_MESSAGE).data.send_message = {sent_};
}

void Batch::SendClose() { Add(GRPC_OP_SEND_CLOSE_FROM_CLIENT); }

void Batch::SendStatus(const Status& status, const Metadata& trailers) {
  for (const auto& [key, value] : trailers) AddIfLegal(key, value, sent_trailers_);
  if (!status.details.empty()) AddIfLegal(kDetailsKey, status.details, sent_trailers_);
  status_message_ = SliceOf(status.message);
  auto& sent = Add(GRPC_OP_SEND_STATUS_FROM_SERVER).data.send_status_from_server;
  sent = {sent_trailers_.size(), sent_trailers_.data(), GRPC_STATUS_OK,
          status.message.empty() ? nullptr : &status_message_};
  CopyCode(status.code, sent.status);
}

void Batch::ReceiveHeaders() {
  Add(GRPC_OP_RECV_INITIAL_METADATA).data.recv_initial_metadata = {&headers_};
}

void Batch::ReceiveMessage() { Add(GRPC_OP_RECV_MESSAGE).data.recv_message = {&received_}; }

void Batch::ReceiveStatus() {
  Add(GRPC_OP_RECV_STATUS_ON_CLIENT).data.recv_status_on_client = {&trailers_, &code_,
                                                                   &status_message_, nullptr};
}

void Batch::ReceiveClose() {
  Add(GRPC_OP_RECV_CLOSE_ON_SERVER).data.recv_close_on_server = {&cancelled_};
}

// `call` is a copy, since the batch may complete and drop its own before gRPC returns.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Batch::Start(std::unique_ptr<Batch> batch, CallHandle call, Done done) {
  Batch* const started = batch.get();
  started->call_ = call;
  started->done_ = std::move(done);
  if (call != nullptr) {
    const grpc_op* ops = started->ops_.data();
    const size_t count = started->ops_.size();
    void* tag = Tag(std::move(batch));
    if (grpc_call_start_batch(call.get(), ops, count, tag, nullptr) == GRPC_CALL_OK) return;
    batch.reset(started);
    Cancel(call, absl::StatusCode::kInternal, "gRPC refused a step of this call");
  }
  started->Complete(false);
}

void Batch::Complete(bool ok) {
  ok_ = ok;
  if (done_) done_(*this);
}

std::optional<std::string> Batch::TakeMessage() {
  grpc_byte_buffer_reader reader;
  if (received_ == nullptr || grpc_byte_buffer_reader_init(&reader, received_) == 0) {
    return std::nullopt;
  }
  std::string message;
  message.reserve(grpc_byte_buffer_length(received_));
  for (grpc_slice* slice = nullptr; grpc_byte_buffer_reader_peek(&reader, &slice) != 0;) {
    message.append(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(*slice)),
                   GRPC_SLICE_LENGTH(*slice));
  }
  grpc_byte_buffer_reader_destroy(&reader);
  grpc_byte_buffer_destroy(std::exchange(received_, nullptr));
  return message;
}

Metadata Batch::Headers() const { return MetadataOf(headers_); }

void Batch::ReadStatus(Response& response) const {
  response.status = {.message = TextOf(status_message_)};
  CopyCode(code_, response.status.code);
  response.trailers = MetadataOf(trailers_);
  const auto details = std::find_if(response.trailers.begin(), response.trailers.end(),
                                    [](const auto& entry) { return entry.first == kDetailsKey; });
  if (details == response.trailers.end()) return;
  response.status.details = std::move(details->second);
  response.trailers.erase(details);
}

void StartOne(void (Batch::*operation)(), CallHandle call, Batch::Done done) {
  auto batch = std::make_unique<Batch>();
  (*batch.*operation)();
  Batch::Start(std::move(batch), std::move(call), std::move(done));
}

void Exchange(const CallHandle& call, const Metadata& metadata, std::optional<std::string> body,
              bool wait_for_ready, std::function<void(Response)> done) {
  const auto awaited = std::make_shared<Awaited>();
  awaited->done = std::move(done);

  auto batch = std::make_unique<Batch>();
  batch->SendHeaders(metadata, wait_for_ready);
  if (body) batch->SendMessage(*std::move(body));
  batch->SendClose();
  batch->ReceiveHeaders();
  batch->ReceiveMessage();
  Batch::Start(std::move(batch), call, [awaited, call](Batch& first) {
    awaited->response.headers = first.Headers();
    awaited->response.body = first.TakeMessage();
    awaited->has_message = true;
    if (!awaited->has_status && awaited->response.body) {
      AfterNextCompletion([awaited, call] {
        if (!awaited->has_status) RefuseSecondMessage(call);
      });
    }
    awaited->FinishIfWhole();
  });
  StartOne(&Batch::ReceiveStatus, call, [awaited](Batch& last) {
    last.ReadStatus(awaited->response);
    awaited->has_status = true;
    awaited->FinishIfWhole();
  });
}

}  // namespace shim::rpc
