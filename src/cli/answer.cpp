#include "cli/answer.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/console.h"
#include "text/characters.h"
#include "text/request_json.h"

namespace hone {

void Answer::receive(Reply reply, Interrupts& interrupts) {
  while (true) {
    const std::optional<Event> event = reply.next(std::chrono::milliseconds(50));
    if (interrupt == Interrupts::Kind::none) interrupt = interrupts.take();
    if (interrupt != Interrupts::Kind::none) reply.cancel();
    if (!event) continue;
    if (const auto* piece = std::get_if<event::Reasoning>(&*event)) show_reasoning(piece->text);
    if (const auto* piece = std::get_if<event::Text>(&*event)) show_text(piece->text);
    if (const auto* finished = std::get_if<event::Finished>(&*event)) {
      reason = finished->reason;
      stats = reply.stats();
      return;
    }
  }
}

void Answer::show_reasoning(const std::string& piece) {
  message.reasoning += piece;
  if (quiet) return;
  const bool faint = is_terminal(Stream::errors);
  fmt::print(stderr, "{}{}{}", faint ? "\033[2m" : "", printable(piece), faint ? "\033[0m" : "");
}

void Answer::show_text(const std::string& piece) {
  if (!quiet && message.content.empty() && !message.reasoning.empty()) fmt::print(stderr, "\n\n");
  message.content += piece;
  if (quiet) return;
  fmt::print("{}", printable(piece));
  std::fflush(stdout);
}

void Answer::print_summary() const {
  if (!message.content.ends_with('\n')) fmt::print("\n");
  std::fflush(stdout);
  const Usage& usage = stats.usage;
  if (reason == FinishReason::cancelled) {
    fmt::print(stderr, "[stopped after {} tokens]\n", usage.completion_tokens);
    return;
  }
  fmt::print(stderr, "[prompt: {} tokens, {} cached, {:.1f}/s | reply: {} tokens, {:.1f}/s{}]\n", usage.prompt_tokens,
             usage.cached_tokens, stats.prefill_rate(), usage.completion_tokens, stats.decode_rate(),
             reason == FinishReason::length ? ", cut at the limit" : "");
}

void Answer::print_json() const {
  const Json report = {{"text", message.content},
                       {"reasoning", message.reasoning},
                       {"complete", reason != FinishReason::length && reason != FinishReason::cancelled},
                       {"prompt_tokens", stats.usage.prompt_tokens},
                       {"cached_tokens", stats.usage.cached_tokens},
                       {"completion_tokens", stats.usage.completion_tokens},
                       {"prefill_per_s", stats.prefill_rate()},
                       {"decode_per_s", stats.decode_rate()}};
  fmt::print("{}\n", report.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace hone
