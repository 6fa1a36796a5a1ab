#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "graph/runner.h"

namespace hone {

// One sequence with state of its own, for running a model outside an engine: to evaluate, time or test it.
class LoneSequence {
 public:
  // Takes memory only for the tokens that come.
  explicit LoneSequence(Runner& runner, int most_tokens = 1 << 16);

  // Runs the next tokens as one step, within the runner's limits. Returns the logits of the last `outputs`.
  std::span<const std::span<float>> feed(std::span<const Token> tokens, int outputs, const float* rows = nullptr);

  // For a caller that runs the steps itself. It lasts until the next call.
  Chunk chunk(std::span<const Token> tokens, int position, int outputs);
  // Fills the KV cache without computing it: feeds one page of these tokens, and copies it to all the other pages.
  void fill_depth(std::span<const Token> tokens, const float* rows = nullptr);

  // For tokens that may be taken back: a chunk can name a copy of the recurrent state. It is null if the model has
  // none.
  void copy_recurrent();
  [[nodiscard]] std::byte* recurrent_copy() const { return copy_memory_ ? copy_memory_->block(0) : nullptr; }

 private:
  void cover(size_t tokens);

  Runner& runner_;
  std::unique_ptr<StateMemory> page_memory_;
  std::unique_ptr<StateMemory> recurrent_memory_;  // or null
  std::unique_ptr<StateMemory> copy_memory_;       // likewise
  std::unique_ptr<StateMemory> window_memory_;     // or null; its blocks take turns
  std::vector<std::byte*> pages_;
  std::vector<std::byte*> windows_;
  int position_ = 0;
};

}  // namespace hone
