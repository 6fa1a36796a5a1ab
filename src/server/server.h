#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "server/guard.h"
#include "server/host.h"
#include "server/response_store.h"
#include "server/route.h"

namespace hone {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0: any free one
  Access access;
  std::chrono::milliseconds keep_alive{5000};  // the longest that a stream stays silent
  bool ollama = false;                         // whether to speak Ollama's protocol too
  bool interface = true;                       // whether to serve the app
  std::string prefix;                          // a path below which the routes are found too
  int second_port = 0;                         // another on which to listen, if it is free
  bool log_prompts = false;
};

// Hone's HTTP API. It listens from the start, and answers 503 until it is opened. Destroying it cancels its requests,
// and then unloads its models.
class Server final : private HttpHandler {
 public:
  Server(ServerOptions options, std::shared_ptr<const ServerSettings> settings);

  // Call before `open`. What the route refers to must outlive the server, or be owned by the route.
  void add(Route route);
  void open() { state_ = State::open; }
  // Refuses new work and fails /health, but lets running requests finish: see `models().busy()`.
  void drain() { state_ = State::draining; }

  [[nodiscard]] ModelHost& models() { return models_; }
  [[nodiscard]] ResponseStore& responses() { return responses_; }
  [[nodiscard]] const ServerOptions& options() const { return options_; }
  [[nodiscard]] int port() const { return http_.port(); }
  [[nodiscard]] std::string url() const { return "http://" + authority(options_.host, port()); }

 private:
  enum class State { loading, open, draining };

  [[nodiscard]] std::string plain_path(std::string path) const override;
  [[nodiscard]] bool is_upload(const HttpRequest& request) const override;
  std::optional<HttpResponse> screen(const HttpRequest& request) override;
  HttpResponse answer(HttpRequest& request) override;
  HttpResponse refuse(const HttpRequest& request, int status, const std::string& message) override;
  [[nodiscard]] HttpResponse refuse(const HttpRequest& request, const ApiError& error) const;
  [[nodiscard]] std::string no_route(const std::string& path) const;
  [[nodiscard]] HttpResponse with_cors(const HttpRequest& request, HttpResponse response) const;

  ServerOptions options_;
  ModelHost models_;
  ResponseStore responses_;
  std::vector<Route> routes_;
  std::atomic<State> state_ = State::loading;
  HttpServer http_;
  std::optional<HttpServer> second_;
};

}  // namespace hone
