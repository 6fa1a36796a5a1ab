#include "engine/speculative/draft_model.h"

#include <algorithm>

#include "graph/lone_sequence.h"

namespace hone {
namespace {

constexpr int kSinks = 4;       // a sequence's first tokens, which attention leans on
constexpr int kLookBack = 384;  // tokens that a new window starts with, those included

}  // namespace

struct DraftModel::Window : Context {
  std::optional<LoneSequence> state;
  int read = 0;              // tokens of the sequence that are in the window, or were passed over
  int position = 0;          // in the window, after them
  int depth = 0;             // tokens drafted since the last `note`
  std::vector<Token> input;  // of the next run

  void release() override {
    state.reset();
    read = 0;
  }

  [[nodiscard]] bool can_reach(size_t length) const {
    const int unread = static_cast<int>(length) - read;
    return state && unread <= kLookBack && position + unread + kMostDrafts <= kWindow;
  }
};

std::unique_ptr<Proposer::Context> DraftModel::make_context() const { return std::make_unique<Window>(); }

size_t DraftModel::scratch_bytes(int sequences) const {
  const size_t each =
      kWindow / kPageTokens * (layout_.page_bytes + layout_.window_page_bytes) + 2 * layout_.recurrent_bytes;
  return limits_.scratch_bytes + sequences * each;
}

void DraftModel::note(Context& context, std::span<const float> /*hidden*/, Token /*token*/) const {
  static_cast<Window&>(context).depth = 0;
}

std::optional<int> DraftModel::backlog(const Input& input) const {
  const auto& window = static_cast<const Window&>(*input.context);
  const auto length = static_cast<int>(input.tokens.size());
  if (length == window.read) return std::nullopt;
  return window.can_reach(length) ? length - window.read : std::min(length, kLookBack);
}

// Reads all but the last few tokens at once, and returns the chunk of those.
Chunk DraftModel::catch_up(Window& window, std::span<const Token> tokens, size_t most_tokens) {
  window.input.clear();
  if (!window.can_reach(tokens.size())) {
    window.state.emplace(*runner_, kWindow);
    window.position = window.read = 0;
    if (tokens.size() > kLookBack) {
      window.input.assign(tokens.begin(), tokens.begin() + kSinks);
      window.read = static_cast<int>(tokens.size()) - kLookBack + kSinks;
    }
  }
  window.input.insert(window.input.end(), tokens.begin() + window.read, tokens.end());
  window.read = static_cast<int>(tokens.size());
  std::ranges::replace_if(window.input, [&](Token token) { return token >= vocabulary_; }, 0);

  std::span<const Token> left = window.input;
  const auto take = [&](size_t count, int outputs) {
    const Chunk chunk = window.state->chunk(left.first(count), window.position, outputs);
    window.position += static_cast<int>(count);
    left = left.subspan(count);
    return chunk;
  };
  while (left.size() > most_tokens) {
    const Chunk chunk = take(std::min<size_t>(left.size() - 1, runner_->limits().step_tokens), 0);
    runner_->run({&chunk, 1});
  }
  return take(left.size(), 1);
}

// Draft tokens take the positions of the next real ones, which then overwrite them. Recurrent state cannot be
// overwritten, so they advance a copy of it.
std::span<const Proposer::Proposal> DraftModel::propose(std::span<const Input> inputs) {
  chunks_.clear();
  for (const auto& [context, tokens] : inputs) {
    auto& window = static_cast<Window&>(*context);
    if (window.depth == 0) {
      chunks_.push_back(catch_up(window, tokens, runner_->limits().step_tokens / inputs.size()));
      continue;
    }
    if (window.depth == 1) window.state->copy_recurrent();
    chunks_.push_back(window.state->chunk(window.input, window.position + window.depth - 1, 1));
    chunks_.back().recurrent = window.state->recurrent_copy();
  }
  const std::span<const Proposal> proposals = run(vocabulary_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& window = static_cast<Window&>(*inputs[i].context);
    window.input.assign(1, proposals[i].token);
    ++window.depth;
  }
  return proposals;
}

}  // namespace hone
