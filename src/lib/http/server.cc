#include "lib/http/server.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

namespace shim::http {

namespace asio = boost::asio;
namespace web = boost::beast::http;
using Local = asio::local::stream_protocol;
using Error = boost::system::error_code;

struct Server::State : std::enable_shared_from_this<State> {
  Handler handler;
  asio::io_context io{1};
};

// NOLINTBEGIN(misc-no-recursion): each step only schedules the next.
class Server::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(State& server, int fd) : server_(server), socket_(server.io) {
    Error error;
    if (socket_.assign(Local(), fd, error)) close(fd);
  }

  void Read() {
    request_ = {};
    web::async_read(socket_, buffer_, request_,
                    [self = shared_from_this()](const Error& error, size_t) {
                      if (!error) self->Dispatch();
                    });
  }

 private:
  void Dispatch() {
    // The socket must go before its context, which may outlive the server.
    const auto both = std::pair(server_.shared_from_this(), shared_from_this());
    server_.handler(std::string(request_.target()), std::move(request_.body()),
                    [both](std::optional<Response> response) {
                      asio::post(both.first->io, [self = both.second, reply = std::move(response)] {
                        reply ? self->Write(*reply) : self->Close();
                      });
                    });
  }

  void Write(const Response& response) {
    response_ = {static_cast<web::status>(response.status), request_.version(), response.body};
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.prepare_payload();
    web::async_write(socket_, response_, [self = shared_from_this()](const Error& error, size_t) {
      if (!error) self->Read();
    });
  }

  void Close() { shutdown(socket_.native_handle(), SHUT_RDWR); }

  State& server_;
  Local::socket socket_;
  boost::beast::flat_buffer buffer_;
  web::request<web::string_body> request_;
  web::response<web::string_body> response_;
};
// NOLINTEND(misc-no-recursion)

Server::Server(Handler handler) : state_(std::make_shared<State>()) {
  state_->handler = std::move(handler);
}

Server::~Server() {
  state_->io.stop();
  if (thread_.joinable()) thread_.join();
}

void Server::Adopt(int connection) {
  State& state = *state_;
  asio::post(state.io,
             [&state, connection] { std::make_shared<Connection>(state, connection)->Read(); });
  if (thread_.joinable()) return;
  thread_ = std::thread([&state] {
    const auto stays = asio::make_work_guard(state.io);
    state.io.run();
  });
}

}  // namespace shim::http
