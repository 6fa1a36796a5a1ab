#include "server/guard.h"

#include <fmt/core.h>

#include <algorithm>

#include "format/names.h"

namespace hone {
namespace {

bool same_name(std::string_view a, std::string_view b) { return lower_case(a) == lower_case(b); }

bool listed(const std::vector<std::string>& names, std::string_view wanted) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    if (name.ends_with('/')) name.remove_suffix(1);
    return same_name(name, wanted);
  });
}

bool is_ipv4(std::string_view host) { return host.find_first_not_of("0123456789.") == std::string_view::npos; }

// A web page reaches a local server by pointing its own DNS name here. It cannot do that with an address.
bool host_is_ours(std::string_view header, const std::vector<std::string>& names) {
  if (header.starts_with('[')) return true;
  const std::string_view host = header.substr(0, header.find(':'));
  return is_ipv4(host) || is_loopback(host) || listed(names, host);
}

// Takes the same time wherever the two differ.
bool same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

bool carries_key(const HttpRequest& request, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view given = request.header("authorization");
  return (same_name(given.substr(0, kScheme.size()), kScheme) && same_secret(given.substr(kScheme.size()), key)) ||
         same_secret(request.header("x-api-key"), key);
}

}  // namespace

std::optional<ApiError> Access::check(const HttpRequest& request, Route::Callers callers) const {
  const std::string_view host = request.header("host");
  const std::string_view origin = request.header("origin");
  if (api_key.empty() && !host_is_ours(host, hosts)) {
    return ApiError{403, fmt::format("the Host '{}' is not allowed; start the server with --allow-host", host)};
  }
  const bool foreign = !origin.empty() && !same_name(origin, fmt::format("http://{}", host));
  if (foreign && callers == Route::Callers::own_pages) {
    return ApiError{403, fmt::format("only the server's own pages may call {}", request.path)};
  }
  if (foreign && !listed(origins, origin)) {
    return ApiError{403, fmt::format("the Origin '{}' is not allowed; start the server with --allow-origin", origin)};
  }
  const bool open = api_key.empty() || callers == Route::Callers::anyone || request.method == "OPTIONS";
  if (!open && !carries_key(request, api_key)) {
    return ApiError{401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'", "",
                    "invalid_api_key"};
  }
  return std::nullopt;
}

void Access::add_cors_headers(const HttpRequest& request, HttpResponse& response) const {
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !listed(origins, origin)) return;
  response.headers["Access-Control-Allow-Origin"] = origin;
  response.headers["Vary"] = "Origin";
  if (request.method == "OPTIONS") {
    response.headers["Access-Control-Allow-Methods"] = "GET, POST";
    response.headers["Access-Control-Allow-Headers"] = request.header("access-control-request-headers");
  }
}

bool is_loopback(std::string_view host) {
  return same_name(host, "localhost") || host == "::1" || (is_ipv4(host) && host.starts_with("127."));
}

std::string authority(std::string_view host, int port) {
  const bool ipv6 = host.find(':') != std::string_view::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace hone
