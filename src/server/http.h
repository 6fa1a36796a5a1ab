#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace hone {

struct HttpRequest {
  std::string method;
  std::string path;                            // without the query
  std::map<std::string, std::string> headers;  // names in lower case
  std::string body;
  std::function<bool()> abandoned;  // whether the client has left or the server is stopping
  std::string client;               // its address
  std::map<std::string, std::string> query;
  // For an upload, in place of `body`: gives each piece to a function until that returns false. Returns whether all
  // came.
  std::function<bool(const std::function<bool(std::string_view)>&)> read_upload;

  // Empty if it is absent.
  [[nodiscard]] std::string_view header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct HttpResponse {
  // Sends bytes at once. False if the client has left.
  using Send = std::function<bool(std::string_view)>;

  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  std::function<void(const Send&)> stream;  // if set, writes the body after the headers have gone out
};

// Called from each connection's own thread.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  // The path as its routes spell it.
  [[nodiscard]] virtual std::string plain_path(std::string path) const = 0;
  // Whether the body has no limit, and is left to `read_upload`.
  [[nodiscard]] virtual bool is_upload(const HttpRequest& request) const = 0;
  // Sees a request before its body is read, and may answer it there.
  virtual std::optional<HttpResponse> screen(const HttpRequest& request) = 0;
  virtual HttpResponse answer(HttpRequest& request) = 0;
  // Words the answer to a request that could not be read.
  virtual HttpResponse refuse(const HttpRequest& request, int status, const std::string& message) = 0;
};

// Listens until it is destroyed, which waits for the handlers that are running.
class HttpServer {
 public:
  static constexpr size_t kMaxBodyMiB = 64;
  static constexpr int kMaxConnections = 1000;

  // Port 0 picks a free one.
  HttpServer(const std::string& host, int port, HttpHandler& handler);
  ~HttpServer();
  [[nodiscard]] int port() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Sends a request, past any proxy. Nothing if no server answers.
std::optional<HttpResponse> http_call(const std::string& host, int port, const HttpRequest& request);

}  // namespace hone
