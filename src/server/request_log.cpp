#include "server/request_log.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <spdlog/formatter.h>

#include <array>
#include <cmath>

#include "base/log.h"
#include "server/protocols.h"
#include "text/characters.h"

namespace hone {
namespace {

// A logger of this name writes JSON objects, and any other plain messages.
constexpr std::string_view kFieldsLogger = "fields";
constexpr std::array kFinishNames{"end of turn", "stop string", "length", "tool calls", "cancelled"};

std::shared_ptr<spdlog::logger>& fields_logger() {
  static std::shared_ptr<spdlog::logger> own;  // null unless the log is JSON
  return own;
}

class JsonLines final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const auto view = [](const auto& text) { return std::string_view(text.data(), text.size()); };
    Json line{{"time", timestamp(message.time)}, {"level", view(spdlog::level::to_string_view(message.level))}};
    line.update(view(message.logger_name) == kFieldsLogger ? Json::parse(view(message.payload))
                                                           : Json{{"message", view(message.payload)}});
    out.append(to_text(line) + '\n');
  }

  [[nodiscard]] std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonLines>(); }
};

// A client's words can neither begin a line of the log nor steer a terminal.
std::string for_log(std::string_view text, size_t most) {
  return replaced(printable(Utf8Decoder().decode(text.substr(0, most))), "\n", " ");
}

std::string explain(const MissCause& miss) {
  const std::string where =
      fmt::format("token {}{}", miss.position, miss.message ? fmt::format(", in message {}", *miss.message) : "");
  switch (miss.kind) {
    case MissCause::Kind::prompt_differs:
      return "the prompt differs from a cached one at " + where;
    case MissCause::Kind::reply_differs:
      return "an earlier reply came back changed at " + where;
    case MissCause::Kind::no_snapshot:
      return "no recurrent state or window was kept at " + where;
    default:
      return "the prompt is new, or was evicted";
  }
}

double rounded(double value) { return std::round(value * 1000) / 1000; }

}  // namespace

void configure_log(const LogOptions& options) {
  if (!options.file.empty()) log_also_to(options.file);
  logger().set_level(options.level);
  if (!options.json) return;
  logger().set_formatter(std::make_unique<JsonLines>());
  fields_logger() = logger().clone(std::string(kFieldsLogger));
}

RequestRecord::RequestRecord(const HttpRequest& request)
    : method_(for_log(request.method, 16)),
      path_(for_log(request.path, 200)),
      client_(for_log(request.header("user-agent"), 60)),
      address_(request.client) {}

RequestRecord::~RequestRecord() {
  try {
    if (!logger().should_log(level())) return;
    fields_logger() ? fields_logger()->log(level(), "{}", to_text(fields())) : logger().log(level(), "{}", line());
  } catch (const std::exception& error) {
    logger().error("a request could not be logged: {}", error.what());
  }
}

const ApiError& RequestRecord::failed(const ApiError& error) {
  status = error.status;
  return error_.emplace(error);
}

void RequestRecord::add(const ReplyStats& reply, FinishReason reason) {
  constexpr int kClientLeft = 499;  // as in nginx's log
  if (reason == FinishReason::cancelled && !error_) status = kClientLeft;
  if (replies_++ == 0) {
    stats_ = reply;
    reason_ = reason;
    return;
  }
  stats_.usage.completion_tokens += reply.usage.completion_tokens;
  stats_.decode_seconds = std::max(stats_.decode_seconds, reply.decode_seconds);
  stats_.drafted_tokens += reply.drafted_tokens;
  stats_.accepted_tokens += reply.accepted_tokens;
}

// Pages and probes poll, and clients try routes to learn what kind of server this is.
spdlog::level::level_enum RequestRecord::level() const {
  const bool reads = method_ == "GET" || method_ == "HEAD" || method_ == "OPTIONS";
  if (!error_)
    return reads || (path_.starts_with("/app/") && replies_ == 0) ? spdlog::level::debug : spdlog::level::info;
  if (reads && (status == 404 || status == 503)) return spdlog::level::debug;
  return status == 500 ? spdlog::level::err : spdlog::level::warn;
}

double RequestRecord::wait_seconds() const {
  return std::chrono::duration<double>(loading).count() + stats_.queue_seconds;
}

Json RequestRecord::fields() const {
  const Usage& usage = stats_.usage;
  Json all{{"method", method_},   {"path", path_},
           {"status", status},    {"client", client_},
           {"address", address_}, {"seconds", rounded(std::chrono::duration<double>(Clock::now() - arrived_).count())}};
  if (!model.empty()) all.update({{"model", model}, {"wait_seconds", rounded(wait_seconds())}});
  if (texts > 0) all.update({{"texts", texts}, {"prompt_tokens", text_tokens}});
  if (replies_ > 0) {
    all.update({{"prompt_tokens", usage.prompt_tokens},
                {"cached_tokens", usage.cached_tokens},
                {"read_tokens", usage.prompt_tokens - usage.cached_tokens},
                {"prefill_per_s", rounded(stats_.prefill_rate())},
                {"completion_tokens", usage.completion_tokens},
                {"decode_per_s", rounded(stats_.decode_rate())},
                {"drafted_tokens", stats_.drafted_tokens},
                {"accepted_tokens", stats_.accepted_tokens},
                {"finish", kFinishNames.at(static_cast<size_t>(reason_))},
                {"cache_miss", stats_.miss ? Json(explain(*stats_.miss)) : Json()}});
  }
  if (error_) all["error"] = error_->message;
  if (prompt) all["prompt"] = *prompt;
  return all;
}

std::string RequestRecord::line() const {
  const Usage& usage = stats_.usage;
  const std::chrono::duration<double> taken = Clock::now() - arrived_;
  std::vector parts{fmt::format("{} {} {} in {:.2f} s", method_, path_, status, taken.count()),
                    fmt::format("{} at {}", client_.empty() ? "a client" : client_, address_)};
  if (!model.empty()) parts.push_back(fmt::format("{} | waited {:.2f} s", for_log(model, 200), wait_seconds()));
  if (texts > 0) parts.push_back(fmt::format("{} texts of {} tokens", texts, text_tokens));
  if (replies_ > 0) {
    parts.push_back(fmt::format("{} prompt tokens ({} cached), {} read at {:.0f}/s", usage.prompt_tokens,
                                usage.cached_tokens, usage.prompt_tokens - usage.cached_tokens, stats_.prefill_rate()));
    parts.push_back(fmt::format("{} generated at {:.1f}/s, {}", usage.completion_tokens, stats_.decode_rate(),
                                kFinishNames.at(static_cast<size_t>(reason_))));
  }
  if (stats_.drafted_tokens > 0)
    parts.push_back(fmt::format("{} of {} drafted tokens accepted", stats_.accepted_tokens, stats_.drafted_tokens));
  if (stats_.miss) parts.push_back("cache miss: " + explain(*stats_.miss));
  if (error_) parts.push_back("error: " + for_log(error_->message, 1000));
  if (prompt) parts.push_back(fmt::format("prompt: {:?}", *prompt));
  return fmt::format("{}", fmt::join(parts, " | "));
}

}  // namespace hone
