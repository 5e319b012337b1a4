#include "proxy/trace/writer.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "proxy/trace/entry.h"
#include "proxy/trace/files.h"

namespace shim::trace {
namespace {

constexpr size_t kLongestValue = 4096;
constexpr size_t kQueueBytes = 4 << 20;
// Lines that follow one another this closely share a write, and their callers wake no thread.
constexpr std::chrono::milliseconds kGather(10);
constexpr std::chrono::seconds kRetry(1);
constexpr std::chrono::seconds kLastWrite(2);

// Shortens huge values, and gives the memory that is left in use.
size_t Clip(core::Event& event) {
  size_t bytes = sizeof(Entry);
  for (std::string* text : {&event.method, &event.volume_id, &event.name, &event.node_id,
                            &event.path, &event.error, &event.reason}) {
    if (text->size() > kLongestValue) {
      *text = absl::StrCat(text->substr(0, kLongestValue), "... (", text->size(), " bytes)");
    }
    bytes += text->size();
  }
  return bytes;
}

// Docker logs each of a plugin's lines as an error, so the shim's routine work stays out.
void Log(const core::Event& event) {
  const bool own_failure =
      event.event == "done" && event.origin == core::Origin::kShim && Failed(event);
  if (event.event != "notice" && event.event != "failover" && event.event != "forced" &&
      !own_failure)
    return;
  std::string line = event.event;
  for (const std::string* word : {&event.method, &event.volume_id, &event.name}) {
    if (!word->empty()) line += " " + *word;
  }
  for (const std::string* text : {&event.reason, &event.error}) {
    if (!text->empty()) line += ": " + *text;
  }
  base::Log(line);
}

core::Event TraceNotice(std::string text) {
  return {.event = "notice", .reason = std::move(text), .cause = "trace"};
}

}  // namespace

struct Writer::State {
  explicit State(const Options& options) : files(options), log(options.log) {}
  void Serve();
  absl::Status Flush(const std::vector<Entry>& entries, int64_t& missing);

  Files files;
  const bool log;
  std::thread thread;

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Entry> queue;
  size_t queued_bytes = 0;
  int64_t lost = 0;
  absl::Status health;
  bool idle = false;
  bool stopping = false;
  bool stopped = false;
};

absl::Status Writer::State::Flush(const std::vector<Entry>& entries, int64_t& missing) {
  std::vector<std::string> lines;
  for (const Entry& entry : entries) {
    lines.push_back(Encode(entry) + "\n");
    if (log) Log(entry.event);
  }
  absl::Status status = files.Append(lines);
  missing += static_cast<int64_t>(lines.size());
  if (!status.ok() || missing == 0) return status;
  const core::Event notice = TraceNotice(
      absl::StrCat(missing, " lines of the trace were lost: its disk was full, failing or slow"));
  lines = {Encode({absl::Now(), notice}) + "\n"};
  status = files.Append(lines);
  if (!status.ok()) return status;
  if (log) Log(notice);
  missing = 0;
  return status;
}

void Writer::State::Serve() {
  // A closed log or a limit on file size must fail a write, not end the process.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  int64_t missing = 0;
  std::unique_lock lock(mutex);
  while (!stopped) {
    const auto ready = [this] { return stopping || !queue.empty(); };
    idle = true;
    if (missing == 0) changed.wait(lock, ready);
    changed.wait_for(lock, kRetry, ready);
    idle = false;
    changed.wait_for(lock, kGather, [this] { return stopping; });

    const bool last = stopping;
    const bool was_well = health.ok();
    const std::vector<Entry> entries = std::exchange(queue, {});
    queued_bytes = 0;
    missing += std::exchange(lost, 0);
    lock.unlock();
    const absl::Status status = Flush(entries, missing);
    if (log && was_well && !status.ok()) Log(TraceNotice("the trace pauses: " + base::Why(status)));
    lock.lock();
    health = status;
    stopped = last;
  }
  changed.notify_all();
}

std::string DefaultPath(const std::string& state_dir) { return state_dir + "/trace.jsonl"; }

Writer::Writer(const Options& options) : state_(std::make_shared<State>(options)) {
  state_->thread = std::thread([state = state_] { state->Serve(); });
}

Writer::~Writer() {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
  const bool stopped =
      state_->changed.wait_for(lock, kLastWrite, [this] { return state_->stopped; });
  lock.unlock();
  // A disk that hangs must not keep the shim from ending.
  stopped ? state_->thread.join() : state_->thread.detach();
}

void Writer::Write(const core::Event& event) {
  Entry entry{absl::Now(), event};
  const size_t bytes = Clip(entry.event);
  const std::lock_guard lock(state_->mutex);
  if (state_->queued_bytes + bytes > kQueueBytes) {
    ++state_->lost;
    return;
  }
  state_->queued_bytes += bytes;
  state_->queue.push_back(std::move(entry));
  if (std::exchange(state_->idle, false)) state_->changed.notify_all();
}

absl::Status Writer::Health() const {
  const std::lock_guard lock(state_->mutex);
  if (state_->lost > 0) return absl::ResourceExhaustedError("the trace's disk does not keep up");
  return state_->health;
}

}  // namespace shim::trace
