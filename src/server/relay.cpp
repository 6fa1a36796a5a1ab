#include "server/relay.h"

#include <algorithm>

#include "server/server.h"

namespace hone {
namespace {

// How often a request asks whether its client is still there.
constexpr std::chrono::milliseconds kClientCheckInterval{50};

}  // namespace

Relay::Relay(const RouteCall& call, Lease lease, Exchange exchange)
    : record_(call.record),
      abandoned_(call.request.abandoned),
      keep_alive_(call.server.options().keep_alive),
      lease_(std::move(lease)) {
  const size_t count = (1 + exchange.more_prompts.size()) * exchange.choices;
  if (count > kMaxReplies)
    throw InvalidRequest("n", fmt::format("n times the number of prompts is past the limit of {}", kMaxReplies));
  replies_.reserve(count);  // the writers point to them

  Request& request = exchange.request;
  if (call.server.options().log_prompts) record_->prompt = lease_.engine->render(request);
  const std::optional<uint64_t> seed = request.sampling.seed;
  for (int index = 0; std::cmp_less(index, count); ++index) {
    const int choice = index % exchange.choices;
    if (index > 0 && choice == 0) request.prompt = std::move(exchange.more_prompts[index / exchange.choices - 1]);
    if (seed) request.sampling.seed = *seed + choice;
    std::unique_ptr<ReplyWriter> writer = count == 1 ? std::move(exchange.writer) : exchange.writer->copy();
    writer->index = index;
    writer->repeats_prompt = choice > 0;
    submit(exchange, std::move(writer));
  }
}

void Relay::submit(const Exchange& exchange, std::unique_ptr<ReplyWriter> writer) try {
  writer->reply = &replies_.emplace_back(Running{lease_.engine->generate(exchange.request)}).reply;
  writer->prepare(*lease_.engine, exchange.request);
  writers_.push_back(std::move(writer));
} catch (InvalidRequest& error) {
  const auto renamed = exchange.field_names.find(error.field);
  if (renamed != exchange.field_names.end()) error.field = renamed->second;
  throw;
}

std::optional<ApiError> Relay::run(const HttpResponse::Send& send) {
  std::optional<ApiError> error;
  try {
    if (!pump(send)) error = ApiError{503, "the server is stopping"};  // or else nobody is left to read this
  } catch (const std::exception&) {
    error = record_->failed(ApiError::current());
  }
  for (Running& running : replies_) {
    if (!running.ended) running.reply.cancel();
    record_->add(running.reply.stats(), running.ended.value_or(FinishReason::cancelled));
  }
  return error;
}

// The replies share their steps, so it is enough to wait for one of them.
bool Relay::pump(const HttpResponse::Send& send) {
  using Clock = std::chrono::steady_clock;
  for (const auto& writer : writers_) writer->begin();
  if (!send(written())) return false;
  Clock::time_point watched = Clock::now();
  Clock::time_point sent = watched;
  for (bool done = false; !done;) {
    std::optional<size_t> awaited;
    for (size_t index = 0; index < replies_.size(); ++index) {
      if (replies_[index].ended) continue;
      if (!advance(index, awaited ? std::chrono::milliseconds(0) : kClientCheckInterval)) return false;
      if (!awaited && !replies_[index].ended) awaited = index;
    }
    const Clock::time_point now = Clock::now();
    if (now - watched >= kClientCheckInterval) {
      if (abandoned_()) return false;
      watched = now;
    }
    done = !awaited;
    if (awaited && now - sent >= keep_alive_) writers_[*awaited]->keep_alive();
    std::string bytes = written();
    if (done) {
      writer().conclude(writers_);
      bytes += writer().take();
    }
    if (bytes.empty()) continue;
    if (!send(bytes)) return false;
    sent = now;
  }
  return true;
}

// Passes on what one reply has ready. False if the engine has cancelled it.
bool Relay::advance(size_t index, std::chrono::milliseconds wait) {
  auto& [reply, ended] = replies_[index];
  ReplyWriter& writer = *writers_[index];
  for (std::optional<Event> event; !ended && (event = reply.next(std::exchange(wait, {})));) {
    if (const auto* end = std::get_if<event::Finished>(&*event)) {
      if (end->reason == FinishReason::cancelled && !writer.satisfied()) return false;
      ended = writer.satisfied() ? FinishReason::length : end->reason;
    }
    writer.add(*event);
    if (writer.satisfied()) reply.cancel();
  }
  return true;
}

std::string Relay::written() const {
  std::string bytes;
  for (const auto& writer : writers_) bytes += writer->take();
  return bytes;
}

}  // namespace hone
