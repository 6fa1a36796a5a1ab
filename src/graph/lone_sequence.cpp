#include "graph/lone_sequence.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"

namespace hone {

LoneSequence::LoneSequence(Runner& runner, int most_tokens)
    : runner_(runner), page_memory_(runner.reserve_state(StateKind::page, ceil_div(most_tokens, kPageTokens), 0)) {
  if (const int window = runner.state_layout().window; window > 0) {
    const int pages = std::min(pages_touched(window + runner.limits().step_tokens), ceil_div(most_tokens, kPageTokens));
    window_memory_ = runner.reserve_state(StateKind::window, pages, 0);
  }
  if (runner.state_layout().recurrent_bytes == 0) return;
  recurrent_memory_ = runner.reserve_state(StateKind::recurrent, 1, 0);
  recurrent_memory_->claim(0);
  recurrent_memory_->zero(recurrent_memory_->block(0));
}

std::span<const std::span<float>> LoneSequence::feed(std::span<const Token> tokens, int outputs, const float* rows) {
  Chunk next = chunk(tokens, std::exchange(position_, position_ + static_cast<int>(tokens.size())), outputs);
  next.rows = rows;
  return runner_.run({&next, 1});
}

Chunk LoneSequence::chunk(std::span<const Token> tokens, int position, int outputs) {
  const size_t end = position + tokens.size();
  cover(end);
  const auto pages = ceil_div<size_t>(end, kPageTokens);
  return {.tokens = tokens,
          .position = position,
          .pages = std::span(pages_).first(pages),
          .recurrent = recurrent_memory_ ? recurrent_memory_->block(0) : nullptr,
          .outputs = outputs,
          .windows = std::span(windows_).first(window_memory_ ? pages : 0)};
}

void LoneSequence::fill_depth(std::span<const Token> tokens, const float* rows) {
  tokens = tokens.first(std::min<size_t>(kPageTokens, tokens.size()));
  while (position_ < kPageTokens) feed(tokens, 1, rows);
  cover(page_memory_->shape().blocks * kPageTokens);
  for (StateMemory* memory : {page_memory_.get(), window_memory_.get()}) {
    if (memory == nullptr || memory->shape().state_bytes == 0) continue;
    for (size_t page = 1; page < memory->shape().blocks; ++page) memory->copy(memory->block(page), memory->block(0));
  }
}

void LoneSequence::copy_recurrent() {
  if (!recurrent_memory_) return;
  if (!copy_memory_) {
    copy_memory_ = runner_.reserve_state(StateKind::recurrent, 1, 0);
    copy_memory_->claim(0);
  }
  copy_memory_->copy(copy_memory_->block(0), recurrent_memory_->block(0));
}

void LoneSequence::cover(size_t tokens) {
  const size_t most = page_memory_->shape().blocks * kPageTokens;
  if (tokens > most) fail("a sequence of {} tokens has room for {}", tokens, most);
  while (pages_.size() * kPageTokens < tokens) {
    page_memory_->claim(pages_.size());
    pages_.push_back(page_memory_->block(pages_.size()));
    if (!window_memory_) continue;
    const size_t turn = windows_.size() % window_memory_->shape().blocks;
    if (turn == windows_.size()) window_memory_->claim(turn);
    windows_.push_back(window_memory_->block(turn));
  }
}

}  // namespace hone
