#include "server/guard.h"

#include <fmt/core.h>

#include <algorithm>

#include <array>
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
  return is_ipv4(host) || is_loopback(host) || lower_case(host).ends_with(".localhost") || listed(names, host);
}

// How Docker, Podman and their like name the machine that runs a container. No public DNS has a name under .internal.
bool is_container_host(std::string_view header) {
  const std::string host = lower_case(header.substr(0, header.find(':')));
  return host.ends_with(".internal") && (host.starts_with("host.") || host == "gateway.docker.internal");
}

// The windows of editors and desktop apps. A browser gives no web page one of these: a page that it has sandboxed, or
// read from a file, has the origin "null".
bool is_installed_app(std::string_view origin) {
  constexpr std::array kSchemes{"app://", "file://", "tauri://", "vscode-file://", "vscode-webview://"};
  const std::string plain = lower_case(origin);
  return plain == "http://tauri.localhost" || plain == "https://tauri.localhost" ||
         std::ranges::any_of(kSchemes, [&](const char* scheme) { return plain.starts_with(scheme); });
}

bool may_call(std::string_view origin, const std::vector<std::string>& origins) {
  return is_installed_app(origin) || listed(origins, origin) || listed(origins, "*");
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
  // A container's name lets programs in, but no page counts as the server's own by it.
  const bool trusted = !api_key.empty() || host_is_ours(host, hosts);
  const bool interface = callers == Route::Callers::own_pages;
  if (!trusted && (interface || !is_container_host(host))) {
    const std::string_view name = host.substr(0, host.find(':'));
    return ApiError{
        403, fmt::format("the Host '{}' is not allowed; use the server's IP address, or start it with --allow-host {}",
                         host, name)};
  }
  const bool foreign = !origin.empty() && !(trusted && same_name(origin, fmt::format("http://{}", host)));
  if (foreign && interface) {
    return ApiError{403, fmt::format("only the server's own pages may call {}; other programs use the routes under /v1",
                                     request.path)};
  }
  if (foreign && !may_call(origin, origins)) {
    return ApiError{
        403, origin == "null"
                 ? "the Origin 'null' is not allowed, since any web page can have it; serve the page over HTTP, and "
                   "start the server with --allow-origin and its address"
                 : fmt::format("the Origin '{0}' is not allowed; start the server with --allow-origin {0}", origin)};
  }
  // An image or a script that a page embeds is fetched with no Origin.
  if (origin.empty() && request.header("sec-fetch-site") == "cross-site" &&
      request.header("sec-fetch-mode") == "no-cors")
    return ApiError{403, "a web page may not embed this; call it with fetch, and start the server with --allow-origin"};
  if (interface && local_interface && !is_loopback(request.client)) {
    return ApiError{
        403, "the interface answers only its own machine; start the server with --api-key KEY to use it from another"};
  }
  const bool open = api_key.empty() || callers == Route::Callers::anyone || request.method == "OPTIONS";
  const auto carried = [&](std::string_view key) { return carries_key(request, key); };
  if (!open && !carried(api_key) && std::ranges::none_of(other_keys, carried)) {
    return ApiError{401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'", "",
                    "invalid_api_key"};
  }
  return std::nullopt;
}

void Access::add_cors_headers(const HttpRequest& request, HttpResponse& response) const {
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !may_call(origin, origins)) return;
  response.headers["Access-Control-Allow-Origin"] = origin;
  response.headers["Vary"] = "Origin";
  if (request.method == "OPTIONS") {
    response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE";
    response.headers["Access-Control-Allow-Headers"] = request.header("access-control-request-headers");
  }
}

bool is_loopback(std::string_view host) {
  return same_name(host, "localhost") || host == "::1" || (is_ipv4(host) && host.starts_with("127.")) ||
         host.starts_with("::ffff:127.");
}

std::string reachable(const std::string& host) {
  if (host == "::") return "::1";
  return host == "0.0.0.0" ? "127.0.0.1" : host;
}

std::string authority(std::string_view host, int port) {
  const bool ipv6 = host.find(':') != std::string_view::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace hone
