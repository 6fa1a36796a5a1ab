#include "engine/reply.h"

#include <algorithm>
#include <utility>

#include "text/characters.h"

namespace hone {
Reply::Impl::Impl(Updates updates, ReplyParser parser, const Tokenizer& tokenizer, int prompt_tokens,
                  std::vector<Token> stop_tokens, bool logprobs)
    : updates_(std::move(updates)),
      parser_(std::move(parser)),
      tokenizer_(tokenizer),
      stop_tokens_(std::move(stop_tokens)),
      logprobs_(logprobs),
      usage_{.prompt_tokens = prompt_tokens} {}

std::optional<Event> Reply::Impl::next(std::optional<std::chrono::milliseconds> timeout) {
  using namespace std::chrono;
  const auto start = steady_clock::now();
  while (ready_.empty() && !finished_) {
    const auto waited = duration_cast<milliseconds>(steady_clock::now() - start);
    const std::optional<Update> update = timeout ? updates_.next(std::max(*timeout - waited, 0ms)) : updates_.next();
    if (!update) break;
    std::visit([this](const auto& news) { record(news); }, *update);
  }
  if (ready_.empty()) return std::nullopt;
  Event event = std::move(ready_.front());
  ready_.pop_front();
  return event;
}

void Reply::Impl::record(const update::Admitted& admitted) {
  usage_.cached_tokens = admitted.cached_tokens;
  ready_.emplace_back(event::Started{usage_});
  started_ = true;
}

void Reply::Impl::record(const update::Sampled& sampled) {
  ++usage_.completion_tokens;
  if (std::ranges::binary_search(stop_tokens_, sampled.token)) return;
  if (logprobs_) {
    const auto scored = [&](Token token, float logprob) {
      return ScoredToken{token, std::string(tokenizer_.bytes(token)), logprob};
    };
    event::Logprobs logprobs{.chosen = scored(sampled.token, sampled.logprob)};
    for (const auto& [token, logprob] : sampled.top) logprobs.top.push_back(scored(token, logprob));
    ready_.emplace_back(std::move(logprobs));
  }

  const bool was_reasoning = parser_.reasoning();
  add(parser_.read(sampled.token, tokenizer_.bytes(sampled.token), !tokenizer_.is_control(sampled.token)));
  if (was_reasoning || parser_.reasoning()) ++usage_.reasoning_tokens;
  if (parser_.stop_string()) {
    updates_.cancel();
    finish(FinishReason::stop_string);
  }
}

void Reply::Impl::record(update::Ended ended) {
  if (!started_) record(update::Admitted{});
  add(parser_.finish(ended != update::Ended::stop_token));
  if (parser_.stop_string()) return finish(FinishReason::stop_string);
  if (ended == update::Ended::cancelled) return finish(FinishReason::cancelled);
  // However it came to be cut short, half a call must not pass for a whole one.
  if (ended == update::Ended::length || parser_.arguments_open()) return finish(FinishReason::length);
  finish(parser_.calls() > 0 ? FinishReason::tool_calls : FinishReason::end_of_turn);
}

void Reply::Impl::add(std::vector<Event> events) {
  for (Event& event : events) {
    // Clients merge calls whose ids are equal, even across replies, so the request's seed plays no part. The
    // model's own id comes last, where the next prompt takes it from.
    if (auto* call = std::get_if<event::ToolCallBegun>(&event)) call->id = random_id("call_") + call->id;
    ready_.push_back(std::move(event));
  }
}

void Reply::Impl::finish(FinishReason reason) {
  ready_.emplace_back(event::Finished{reason, parser_.stop_string().value_or(""), usage_});
  finished_ = true;
}

Reply::Reply(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reply::Reply(Reply&&) noexcept = default;
Reply& Reply::operator=(Reply&&) noexcept = default;
Reply::~Reply() = default;

std::optional<Event> Reply::next() { return impl_->next(std::nullopt); }
std::optional<Event> Reply::next(std::chrono::milliseconds timeout) { return impl_->next(timeout); }
void Reply::cancel() { impl_->cancel(); }
int Reply::prompt_tokens() const { return impl_->prompt_tokens(); }

}  // namespace hone
