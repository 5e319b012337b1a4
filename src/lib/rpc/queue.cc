#include "lib/rpc/queue.h"

#include <absl/base/config.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/mutex.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <pthread.h>

#include <climits>
#include <cstdio>
#include <thread>
#include <vector>

#include "lib/base/log.h"
#include "lib/base/text.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace shim::rpc {
namespace {

// gRPC reads a message whole before it looks at its size. This bounds what it buffers.
constexpr size_t kBufferBytes = size_t{4} * kMaxMessageBytes;

void StartGrpc() {
  static const bool started = [] {
    // Its other lines can quote metadata and messages.
    gpr_set_log_function([](gpr_log_func_args* line) {
      if (!absl::StartsWithIgnoreCase(line->message, "assertion")) return;
      base::Log(absl::StrCat("gRPC: ", line->file, ":", line->line, ": ", line->message));
    });
    // Debian's Abseil keeps a graph of all locks by default, which gRPC pays for on every call.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
    return true;
  }();
  (void)started;
}

// Null on any thread but the shared queue's.
thread_local std::vector<std::function<void()>>* put_off = nullptr;

bool RunOne(grpc_completion_queue* queue, absl::Duration limit = absl::InfiniteDuration()) {
  const grpc_event event = grpc_completion_queue_next(queue, DeadlineIn(limit), nullptr);
  if (event.type != GRPC_OP_COMPLETE) return false;
  TakeFromGrpc(event.tag);
  const std::unique_ptr<Pending> pending(static_cast<Pending*>(event.tag));
  pending->Complete(event.success != 0);
  return true;
}

[[noreturn]] void RunForEver(grpc_completion_queue* queue) {
  pthread_setname_np(pthread_self(), "calls");
  std::vector<std::function<void()>> next;
  std::vector<std::function<void()>> due;
  put_off = &next;
  while (true) {
    due.swap(next);
    RunOne(queue, due.empty() ? absl::InfiniteDuration() : absl::ZeroDuration());
    for (const auto& work : due) work();
    due.clear();
  }
}

grpc_arg Number(const char* key, int value) {
  return {.type = GRPC_ARG_INTEGER, .key = const_cast<char*>(key), .value = {.integer = value}};
}

std::vector<grpc_arg> CommonArguments() {
  static grpc_resource_quota* const quota = [] {
    grpc_resource_quota* made = grpc_resource_quota_create("buffers");
    grpc_resource_quota_resize(made, kBufferBytes);
    return made;
  }();
  return {
      Number(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageBytes),
      Number(GRPC_ARG_MAX_METADATA_SIZE, kMaxMetadataBytes),
      Number(GRPC_ARG_ENABLE_CHANNELZ, 0),
      Number(GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0),
      Number(GRPC_ARG_HTTP2_BDP_PROBE, 0),  // Its pings are of no use on a local socket.
      Number(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20),
      {.type = GRPC_ARG_POINTER,
       .key = const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA),
       .value = {.pointer = {quota, grpc_resource_quota_arg_vtable()}}},
  };
}

// A target is a URI, and a path may hold any byte.
std::string TargetOf(const std::string& path) { return "unix:" + base::Escape(path); }

}  // namespace

#ifdef ABSL_HAVE_THREAD_SANITIZER
void HandToGrpc(void* object) { __tsan_release(object); }
void TakeFromGrpc(void* object) { __tsan_acquire(object); }
#else
void HandToGrpc(void*) {}
void TakeFromGrpc(void*) {}
#endif

void* Tag(std::unique_ptr<Pending> pending) {
  HandToGrpc(pending.get());
  return pending.release();
}

grpc_completion_queue* SharedQueue() {
  static grpc_completion_queue* const queue = [] {
    StartGrpc();
    grpc_completion_queue* made = grpc_completion_queue_create_for_next(nullptr);
    std::thread(RunForEver, made).detach();
    return made;
  }();
  return queue;
}

void AfterNextCompletion(std::function<void()> work) {
  if (put_off == nullptr) return work();
  put_off->push_back(std::move(work));
}

OwnQueue::OwnQueue() : queue_(grpc_completion_queue_create_for_next(nullptr)) {}

OwnQueue::~OwnQueue() {
  grpc_completion_queue_shutdown(queue_);
  while (RunOne(queue_)) {
  }
  grpc_completion_queue_destroy(queue_);
}

void OwnQueue::RunUntil(const bool& done) {
  while (!done) RunOne(queue_);
}

grpc_server* NewServer() {
  StartGrpc();
  std::vector<grpc_arg> arguments = CommonArguments();
  arguments.push_back(Number(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0));  // Any keep-alive is welcome.
  const grpc_channel_args all{arguments.size(), arguments.data()};
  return grpc_server_create(&all, nullptr);
}

Channel NewChannel(const std::string& path) {
  StartGrpc();
  std::vector<grpc_arg> arguments = CommonArguments();
  arguments.insert(arguments.end(), {Number(GRPC_ARG_ENABLE_RETRIES, 0),
                                     Number(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
                                     Number(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
                                     Number(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX),
                                     Number(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
                                     Number(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250),
                                     // Some plugins refuse a socket's path as the authority.
                                     {.type = GRPC_ARG_STRING,
                                      .key = const_cast<char*>(GRPC_ARG_DEFAULT_AUTHORITY),
                                      .value = {.string = const_cast<char*>("localhost")}}});
  const grpc_channel_args all{arguments.size(), arguments.data()};
  grpc_channel_credentials* credentials = grpc_insecure_credentials_create();
  Channel channel(grpc_channel_create(TargetOf(path).c_str(), credentials, &all),
                  grpc_channel_destroy);
  grpc_channel_credentials_release(credentials);
  return channel;
}

CallHandle NewCall(const Channel& channel, grpc_completion_queue* queue, const Request& request) {
  const grpc_slice method =
      grpc_slice_from_copied_buffer(request.method.data(), request.method.size());
  CallHandle call(grpc_channel_create_call(channel.get(), nullptr, 0, queue, method, nullptr,
                                           DeadlineIn(request.timeout), nullptr),
                  grpc_call_unref);
  grpc_slice_unref(method);
  return call;
}

void Cancel(const CallHandle& call, absl::StatusCode code, const std::string& message) {
  if (call == nullptr) return;
  grpc_call_cancel_with_status(call.get(), static_cast<grpc_status_code>(code), message.c_str(),
                               nullptr);
}

gpr_timespec DeadlineIn(absl::Duration timeout) {
  if (timeout == absl::InfiniteDuration()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(timeout), GPR_TIMESPAN));
}

absl::Duration TimeUntil(gpr_timespec deadline) {
  if (deadline.tv_sec == INT64_MAX) return absl::InfiniteDuration();
  const gpr_timespec left = gpr_time_sub(deadline, gpr_now(deadline.clock_type));
  return absl::Seconds(left.tv_sec) + absl::Nanoseconds(left.tv_nsec);
}

}  // namespace shim::rpc
