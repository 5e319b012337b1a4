#include "harness/fake_plugin.h"

namespace shim::harness {
namespace {

std::string WholePath(const std::string& method) {
  return method.starts_with('/') ? method : PathOf(method);
}

}  // namespace

void FakePlugin::Listen() {
  server_ = rpc::Server::Listen(socket_, [this](const CallPtr& call) { Handle(call); }).value();
}

void FakePlugin::Handle(const CallPtr& call) {
  std::unique_lock lock(mutex_);
  received_[call->request().method].push_back(call->request());
  const rpc::Handler handler = handlers_[call->request().method];
  lock.unlock();
  handler ? handler(call) : call->Answer(rpc::Success(""));
}

void FakePlugin::On(const std::string& method, rpc::Handler handler) {
  const std::lock_guard lock(mutex_);
  handlers_[WholePath(method)] = std::move(handler);
}

void FakePlugin::Answers(const std::string& method, const std::string& text) {
  On(method, [body = EncodeResponse(method, text)](const CallPtr& call) {
    call->Answer(rpc::Success(body));
  });
}

void FakePlugin::Fails(const std::string& method, Code code, const std::string& message) {
  On(method, [=](const CallPtr& call) { call->Answer(rpc::Failure(code, message)); });
}

void FakePlugin::Hangs(const std::string& method) {
  On(method, [](const CallPtr&) {});
}

std::vector<rpc::Request> FakePlugin::Received(const std::string& method) const {
  const std::lock_guard lock(mutex_);
  const auto found = received_.find(WholePath(method));
  return found == received_.end() ? std::vector<rpc::Request>() : found->second;
}

std::string FakePlugin::Last(const std::string& method) const {
  const std::vector<rpc::Request> all = Received(method);
  return all.empty() ? "" : RequestText(method, all.back().body);
}

}  // namespace shim::harness
