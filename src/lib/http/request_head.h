#pragma once

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/message.hpp>

#include "lib/http/client.h"

// For this folder only, because Beast's headers are slow to compile.
namespace shim::http {

namespace web = boost::beast::http;
using Message = web::request<web::buffer_body>;

// Beast does not check what it writes. Errors do not quote values, which may be tokens.
absl::StatusOr<Message> RequestHead(const Endpoint& endpoint, const Request& request);

}  // namespace shim::http
