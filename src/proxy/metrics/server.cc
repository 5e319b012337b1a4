#include "proxy/metrics/server.h"

#include <absl/strings/numbers.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <future>
#include <list>
#include <thread>

#include "lib/base/status.h"

namespace shim::metrics {
namespace {

namespace asio = boost::asio;
namespace web = boost::beast::http;
using Tcp = asio::ip::tcp;
using Error = boost::system::error_code;

// Scrapers must not use up the descriptors or the time that the engine's calls need.
constexpr size_t kMostScrapes = 16;
constexpr std::chrono::seconds kScrapeLimit(10);
constexpr std::chrono::seconds kLoopLimit(2);
constexpr std::chrono::milliseconds kAcceptPause(100);

absl::StatusOr<Tcp::endpoint> ParseAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) host = "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";
  Error error;
  const asio::ip::address ip = asio::ip::make_address(host, error);
  uint32_t port = 0;
  if (error || colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError("the metrics address \"" + address +
                                      "\" must be like 127.0.0.1:9808, [::1]:9808 or :9808");
  }
  return Tcp::endpoint(ip, static_cast<uint16_t>(port));
}

struct Scrape {
  explicit Scrape(Tcp::socket peer) : socket(std::move(peer)), limit(socket.get_executor()) {}
  void Close() {
    Error ignored;
    socket.close(ignored);  // NOLINT(bugprone-unused-return-value): it returns `ignored` again.
  }

  Tcp::socket socket;
  asio::steady_timer limit;
  boost::beast::flat_buffer buffer;
  web::request<web::empty_body> request;
  web::response<web::string_body> response;
};

}  // namespace

struct Server::State {
  void Accept();
  void Serve(const std::shared_ptr<Scrape>& scrape);
  void Answer(Scrape& scrape) const;

  loop::Loop* loop = nullptr;
  std::function<std::string()> text;
  asio::io_context io{1};
  Tcp::acceptor acceptor{io};
  asio::steady_timer pause{io};
  std::list<std::weak_ptr<Scrape>> scrapes;
  int port = 0;
  std::thread thread;
};

void Server::State::Accept() {
  acceptor.async_accept([this](const Error& error, Tcp::socket peer) {
    if (error) {  // Out of descriptors, for one.
      pause.expires_after(kAcceptPause);
      pause.async_wait([this](const Error&) { Accept(); });
      return;
    }
    // The oldest gives way, so that idle connections cannot lock a scraper out.
    std::erase_if(scrapes, [](const auto& scrape) { return scrape.expired(); });
    if (scrapes.size() >= kMostScrapes) {
      scrapes.front().lock()->Close();
      scrapes.pop_front();
    }
    const auto scrape = std::make_shared<Scrape>(std::move(peer));
    scrapes.push_back(scrape);
    Serve(scrape);
    Accept();
  });
}

void Server::State::Serve(const std::shared_ptr<Scrape>& scrape) {
  scrape->limit.expires_after(kScrapeLimit);
  scrape->limit.async_wait([late = std::weak_ptr(scrape)](const Error&) {
    if (const auto open = late.lock()) open->Close();
  });
  web::async_read(
      scrape->socket, scrape->buffer, scrape->request, [this, scrape](const Error& error, size_t) {
        if (error) return;
        Answer(*scrape);
        web::async_write(scrape->socket, scrape->response, [scrape](const Error&, size_t) {});
      });
}

void Server::State::Answer(Scrape& scrape) const {
  auto& response = scrape.response;
  const std::string target(scrape.request.target());
  if (scrape.request.method() != web::verb::get ||
      target.substr(0, target.find('?')) != "/metrics") {
    response.result(web::status::not_found);
    response.body() = "only GET /metrics is served here\n";
  } else {
    const auto task = std::make_shared<std::packaged_task<std::string()>>(text);
    std::future<std::string> result = task->get_future();
    loop->Post([task] { (*task)(); });
    const bool ready = result.wait_for(kLoopLimit) == std::future_status::ready;
    response.result(ready ? web::status::ok : web::status::service_unavailable);
    response.body() = ready ? result.get() : "the shim is too busy\n";
  }
  response.set(web::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  response.keep_alive(false);
  response.prepare_payload();
}

Server::Server() : state_(std::make_unique<State>()) {}

Server::~Server() {
  state_->io.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(const std::string& address, loop::Loop& loop,
                                                       std::function<std::string()> text) {
  ASSIGN_OR_RETURN(const Tcp::endpoint endpoint, ParseAddress(address));
  std::unique_ptr<Server> server(new Server);
  State& state = *server->state_;
  try {
    state.acceptor = Tcp::acceptor(state.io, endpoint, /*reuse_addr=*/true);
    state.port = state.acceptor.local_endpoint().port();
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError("cannot serve metrics on " + address + ": " +
                                  error.code().message());
  }
  state.loop = &loop;
  state.text = std::move(text);
  state.Accept();
  state.thread = std::thread([&state] { state.io.run(); });
  return server;
}

int Server::port() const { return state_->port; }

}  // namespace shim::metrics
