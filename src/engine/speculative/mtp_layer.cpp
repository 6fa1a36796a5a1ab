#include "engine/speculative/mtp_layer.h"

#include <algorithm>
#include <array>

namespace hone {
namespace {

constexpr size_t kMostUnread = 16;                           // while the layer is not asked, older rows are dropped
constexpr int kPages = MtpLayer::kWindow / kPageTokens + 1;  // the last is for drafts
constexpr std::array<Token, kMostUnread> kNoTokens{};        // the rows stand in for them

}  // namespace

size_t MtpLayer::scratch_bytes(int sequences) const {
  const size_t each = kPages * runner_->state_layout().page_bytes + 2 * kMostUnread * width() * sizeof(float);
  return runner_->limits().scratch_bytes + sequences * each;
}

void MtpLayer::append_row(std::vector<float>& rows, std::span<const float> hidden, Token token) const {
  rows.resize(rows.size() + width());
  const std::span<float> row = std::span(rows).last(width());
  input_.embedding_norm.reference({{input_.embedding.read_floats(0, token, 1)}, row.first(width() / 2)});
  input_.hidden_norm.reference({{hidden}, row.last(width() / 2)});
}

void MtpLayer::note(Context& context, std::span<const float> hidden, Token token) const {
  std::vector<float>& rows = context.unread_;
  if (rows.size() == kMostUnread * width()) rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(width()));
  append_row(rows, hidden, token);
  context.depth_ = 0;
}

// A draft token takes the position of the next real row, which then overwrites it.
Chunk MtpLayer::next_chunk(Context& context) {
  const bool first = context.depth_++ == 0;
  const std::span<const float> rows = first ? context.unread_ : context.draft_row_;
  const auto count = static_cast<int>(rows.size() / width());
  if (first && context.position_ + count > kWindow) context.position_ = 0;
  const int position = first ? context.position_ : context.position_ + context.depth_ - 2;
  if (first) context.position_ += count;

  if (!context.state_) context.state_.emplace(*runner_, kPages * kPageTokens);
  Chunk chunk = context.state_->chunk(std::span(kNoTokens).first(count), position, 1);
  chunk.rows = rows.data();
  return chunk;
}

std::span<const Token> MtpLayer::predict(std::span<Context* const> contexts) {
  chunks_.clear();
  for (Context* context : contexts) chunks_.push_back(next_chunk(*context));
  const std::span<const std::span<float>> logits = runner_->run(chunks_);
  drafts_.clear();
  for (Context* context : contexts) {
    const auto output = static_cast<int>(drafts_.size());
    drafts_.push_back(static_cast<Token>(std::ranges::max_element(logits[output]) - logits[output].begin()));
    context->unread_.clear();
    context->draft_row_.clear();
    append_row(context->draft_row_, runner_->hidden(output), drafts_.back());
  }
  return drafts_;
}

}  // namespace hone
