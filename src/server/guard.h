#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/api_error.h"
#include "server/route.h"

namespace hone {

// Who may use the server.
struct Access {
  std::string api_key;                  // empty: none is asked for
  std::vector<std::string> hosts;       // names that may stand in the Host header, beside localhost and addresses
  std::vector<std::string> origins;     // web pages that may call, beside the server's own. "*": all
  std::vector<std::string> other_keys;  // as good as `api_key`
  bool local_interface = false;         // only this machine may call the interface's routes

  [[nodiscard]] std::optional<ApiError> check(const HttpRequest& request, Route::Callers callers) const;
  // Adds the headers that let an allowed origin read the response.
  void add_cors_headers(const HttpRequest& request, HttpResponse& response) const;
};

bool is_loopback(std::string_view host);

// Where this machine finds a server that listens on `host`.
std::string reachable(const std::string& host);

// "host:port", with an IPv6 address in brackets.
std::string authority(std::string_view host, int port);

}  // namespace hone
