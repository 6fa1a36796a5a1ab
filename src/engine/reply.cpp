#include "engine/reply.h"

#include <algorithm>
#include <utility>

#include "text/characters.h"

namespace hone {
Reply::Impl::Impl(Updates updates, ReplyParser parser, const Tokenizer& tokenizer, Options options)
    : updates_(std::move(updates)),
      parser_(std::move(parser)),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      stats_{.usage = {.prompt_tokens = options_.prompt_tokens}} {}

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
  stats_.usage.cached_tokens = admitted.cached_tokens;
  stats_.queue_seconds = admitted.seconds;
  stats_.miss = admitted.miss;
  ready_.emplace_back(event::Started{stats_.usage});
  started_ = true;
}

void Reply::Impl::count(const update::Sampled& sampled) {
  const double running = sampled.seconds - stats_.queue_seconds;
  if (++stats_.usage.completion_tokens == 1) stats_.prefill_seconds = running;
  stats_.decode_seconds = running - stats_.prefill_seconds;
  stats_.drafted_tokens = sampled.drafted;
  stats_.accepted_tokens = sampled.accepted;
  tokens_.push_back(sampled.token);
}

void Reply::Impl::record(const update::Sampled& sampled) {
  count(sampled);
  if (std::ranges::count(options_.stop_tokens, sampled.token) > 0) return;
  if (options_.logprobs) {
    const auto scored = [&](Token token, float logprob) {
      return ScoredToken{token, std::string(tokenizer_.bytes(token)), logprob};
    };
    event::Logprobs logprobs{.chosen = scored(sampled.token, sampled.logprob)};
    for (const auto& [token, logprob] : sampled.top) logprobs.top.push_back(scored(token, logprob));
    ready_.emplace_back(std::move(logprobs));
  }

  const bool was_reasoning = parser_.reasoning();
  const std::string_view bytes = tokenizer_.bytes(sampled.token);
  add(parser_.read(sampled.token, bytes, options_.show_control_tokens || !tokenizer_.is_control(sampled.token)));
  const bool reasons = was_reasoning || parser_.reasoning();
  if (reasons) ++stats_.usage.reasoning_tokens;
  const bool gap = answer_start_ > 0 && answer_start_ + 1 == tokens_.size() && trim(bytes).empty();
  if (reasons || gap) answer_start_ = tokens_.size();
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
  if (options_.show_control_tokens && parser_.calls() == 0)
    ready_.emplace_back(event::Text{Utf8Decoder().decode(tokenizer_.bytes(tokens_.back()))});
  if (options_.written != nullptr && !said_.tool_calls.empty() && answer_start_ < tokens_.size())
    options_.written->remember(said_, {tokens_.begin() + static_cast<ptrdiff_t>(answer_start_), tokens_.end() - 1});
  finish(parser_.calls() > 0 ? FinishReason::tool_calls : FinishReason::end_of_turn);
}

void Reply::Impl::add(std::vector<Event> events) {
  for (Event& event : events) {
    // Clients merge calls whose ids are equal, even across replies, so the request's seed plays no part. The
    // model's own id comes last, where the next prompt takes it from.
    if (auto* call = std::get_if<event::ToolCallBegun>(&event)) call->id = random_id("call_") + call->id;
    if (options_.written != nullptr) gather(event);
    ready_.push_back(std::move(event));
  }
}

void Reply::Impl::gather(const Event& event) {
  if (const auto* text = std::get_if<event::Text>(&event)) said_.content += text->text;
  if (const auto* call = std::get_if<event::ToolCallBegun>(&event)) said_.tool_calls.push_back({call->id, call->name});
  if (const auto* more = std::get_if<event::ToolCallArguments>(&event)) said_.tool_calls.back().arguments += more->text;
}

void Reply::Impl::finish(FinishReason reason) {
  ready_.emplace_back(event::Finished{reason, parser_.stop_string().value_or(""), stats_.usage});
  finished_ = true;
}

Reply::Reply(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reply::Reply(Reply&&) noexcept = default;
Reply& Reply::operator=(Reply&&) noexcept = default;
Reply::~Reply() = default;

std::optional<Event> Reply::next() { return impl_->next(std::nullopt); }
std::optional<Event> Reply::next(std::chrono::milliseconds timeout) { return impl_->next(timeout); }
void Reply::cancel() { impl_->cancel(); }
int Reply::prompt_tokens() const { return stats().usage.prompt_tokens; }
const ReplyStats& Reply::stats() const { return impl_->stats(); }
std::span<const Token> Reply::tokens() const { return impl_->tokens(); }

}  // namespace hone
