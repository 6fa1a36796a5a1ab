#include "engine/speculative/mtp_layer.h"

#include <array>

#include "graph/lone_sequence.h"

namespace hone {
namespace {

constexpr size_t kMostUnread = 16;                           // while the layer is not asked, older rows are dropped
constexpr int kPages = MtpLayer::kWindow / kPageTokens + 1;  // the last is for drafts
constexpr std::array<Token, kMostUnread> kNoTokens{};        // the rows stand in for them

}  // namespace

// Its inputs and KV cache for one sequence.
struct MtpLayer::Rows : Context {
  std::vector<float> unread;
  int position = 0;          // of the first of those
  int depth = 0;             // tokens drafted since the last `note`
  std::vector<float> draft;  // the input row for the next draft token
  std::optional<LoneSequence> state;

  void release() override {
    state.reset();
    position = 0;
  }
};

std::unique_ptr<Proposer::Context> MtpLayer::make_context() const { return std::make_unique<Rows>(); }

size_t MtpLayer::scratch_bytes(int sequences) const {
  const size_t each = kPages * layout_.page_bytes + 2 * kMostUnread * width() * sizeof(float);
  return limits_.scratch_bytes + sequences * each;
}

void MtpLayer::append_row(std::vector<float>& rows, std::span<const float> hidden, Token token) const {
  rows.resize(rows.size() + width());
  const std::span<float> row = std::span(rows).last(width());
  input_.embedding_norm.reference({{input_.embedding.read_floats(0, token, 1)}, row.first(width() / 2)});
  input_.hidden_norm.reference({{hidden}, row.last(width() / 2)});
}

void MtpLayer::note(Context& context, std::span<const float> hidden, Token token) const {
  if (hidden.empty()) return;
  auto& rows = static_cast<Rows&>(context);
  if (rows.unread.size() == kMostUnread * width())
    rows.unread.erase(rows.unread.begin(), rows.unread.begin() + static_cast<ptrdiff_t>(width()));
  append_row(rows.unread, hidden, token);
  rows.depth = 0;
}

std::optional<int> MtpLayer::backlog(const Input& input) const {
  const auto count = static_cast<int>(static_cast<const Rows*>(input.context)->unread.size() / width());
  return count > 0 ? std::optional(count) : std::nullopt;
}

// A draft token takes the position of the next real row, which then overwrites it.
Chunk MtpLayer::next_chunk(Rows& rows) {
  const bool first = rows.depth++ == 0;
  const std::span<const float> input = first ? rows.unread : rows.draft;
  const auto count = static_cast<int>(input.size() / width());
  if (first && rows.position + count > kWindow) rows.position = 0;
  const int position = first ? rows.position : rows.position + rows.depth - 2;
  if (first) rows.position += count;

  if (!rows.state) rows.state.emplace(*runner_, kPages * kPageTokens);
  Chunk chunk = rows.state->chunk(std::span(kNoTokens).first(count), position, 1);
  chunk.rows = input.data();
  return chunk;
}

std::span<const Proposer::Proposal> MtpLayer::propose(std::span<const Input> inputs) {
  chunks_.clear();
  for (const Input& input : inputs) chunks_.push_back(next_chunk(static_cast<Rows&>(*input.context)));
  const std::span<const Proposal> proposals = run(runner_->limits().vocabulary);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    auto& rows = static_cast<Rows&>(*inputs[i].context);
    rows.unread.clear();
    rows.draft.clear();
    append_row(rows.draft, runner_->hidden(i), proposals[i].token);
  }
  return proposals;
}

}  // namespace hone
