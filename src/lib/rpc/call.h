#pragma once

#include <functional>
#include <memory>

#include "lib/rpc/message.h"

namespace shim::rpc {

// A call that a server has received. It may be kept, and answered later from any thread.
class Call {
 public:
  virtual ~Call() = default;

  // With the first message as its body.
  virtual const Request& request() const = 0;
  // Leaves the request without its body, which may be too large to copy.
  virtual std::string TakeBody() = 0;
  // Ends the call, without blocking. Only the first answer counts.
  virtual void Answer(Response response) = 0;

  // The caller has cancelled, disconnected or run out of time.
  virtual bool Left() const = 0;
  // `notify` must not block. It runs once, perhaps at once, and never after Answer.
  virtual void OnLeft(std::function<void()> notify) = 0;
};

using Handler = std::function<void(const std::shared_ptr<Call>&)>;

}  // namespace shim::rpc
