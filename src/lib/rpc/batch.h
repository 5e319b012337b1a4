#pragma once

#include <absl/container/inlined_vector.h>

#include <functional>

#include "lib/rpc/queue.h"

namespace shim::rpc {

// Operations on one call that start together and complete together. What is sent together leaves
// in one write.
class Batch : public Pending {
 public:
  using Done = std::function<void(Batch&)>;

  ~Batch() override;

  void SendHeaders(const Metadata& headers, bool wait_for_ready = false);
  void SendMessage(std::string message);
  void SendClose();
  void SendStatus(const Status& status, const Metadata& trailers);
  void ReceiveHeaders();
  void ReceiveMessage();
  void ReceiveStatus();
  void ReceiveClose();

  // `done` may be empty. If the call is null or cannot take the batch, it runs at once, not ok.
  static void Start(std::unique_ptr<Batch> batch, CallHandle call, Done done);

  // For `done`.
  bool ok() const { return ok_; }
  bool cancelled() const { return cancelled_ != 0; }
  std::optional<std::string> TakeMessage();
  Metadata Headers() const;
  void ReadStatus(Response& response) const;  // And the trailers.

 private:
  void Complete(bool ok) override;
  grpc_op& Add(grpc_op_type type);

  absl::InlinedVector<grpc_op, 6> ops_;
  CallHandle call_;  // It owns the metadata that was received.
  Done done_;
  bool ok_ = false;

  std::vector<grpc_metadata> sent_headers_;
  std::vector<grpc_metadata> sent_trailers_;
  grpc_byte_buffer* sent_ = nullptr;
  grpc_byte_buffer* received_ = nullptr;
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  grpc_status_code code_ = GRPC_STATUS_INTERNAL;
  grpc_slice status_message_ = grpc_empty_slice();
  int cancelled_ = 1;
};

// A batch of one operation that needs no argument.
void StartOne(void (Batch::*operation)(), CallHandle call, Batch::Done done);

std::string TextOf(const grpc_slice& slice);
Metadata MetadataOf(const grpc_metadata_array& array);

// Sends one message and waits for one. `done` runs once, on the thread of the call's queue.
void Exchange(const CallHandle& call, const Metadata& metadata, std::optional<std::string> body,
              bool wait_for_ready, std::function<void(Response)> done);

}  // namespace shim::rpc
