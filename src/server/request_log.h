#pragma once

#include <spdlog/common.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "hone/events.h"
#include "server/api_error.h"
#include "server/http.h"
#include "text/request_json.h"

namespace hone {

struct LogOptions {
  bool json = false;  // an object a line
  spdlog::level::level_enum level = spdlog::level::info;
  std::filesystem::path file;  // gets the log too, unless empty
};

// Call before any other thread may log.
void configure_log(const LogOptions& options);

// What became of one request. It writes its one line of the log when it is destroyed.
class RequestRecord {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RequestRecord(const HttpRequest& request);
  RequestRecord(const RequestRecord&) = delete;
  RequestRecord& operator=(const RequestRecord&) = delete;
  ~RequestRecord();

  const ApiError& failed(const ApiError& error);
  // For each of the request's replies.
  void add(const ReplyStats& reply, FinishReason reason);

  int status = 200;
  std::string model;
  Clock::duration loading{};  // the wait for the model
  int texts = 0;              // to embed or rerank
  int text_tokens = 0;
  std::optional<std::string> prompt;  // only if the user has asked for prompts in the log

 private:
  [[nodiscard]] Json fields() const;
  [[nodiscard]] std::string line() const;
  [[nodiscard]] double wait_seconds() const;
  [[nodiscard]] spdlog::level::level_enum level() const;

  std::string method_;
  std::string path_;
  std::string client_;
  std::string address_;
  Clock::time_point arrived_ = Clock::now();
  int replies_ = 0;
  ReplyStats stats_;  // the first reply's, but with the tokens that all have written
  FinishReason reason_ = FinishReason::end_of_turn;
  std::optional<ApiError> error_;
};

}  // namespace hone
