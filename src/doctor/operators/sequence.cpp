#include "doctor/operators/sequence.h"

#include <algorithm>
#include <numeric>

#include "backend/random_graph.h"

namespace hone::doctor {
namespace {

// LoneSequence reuses a sliding window's KV pages after the window and one step, so a deep case must stop before then.
constexpr int kMostComputed = 1280;

}  // namespace

RandomSequence::RandomSequence(Runner& runner, int depth, std::mt19937& random)
    : computed_(runner, kMostComputed), random_(random), kinds_(depth / kPageTokens) {
  if (depth == 0) return;
  for (int page = 0; int& kind : kinds_) kind = page++ % kPageKinds;
  std::ranges::shuffle(kinds_, random);
  for (const int kind : kinds_) {
    for (int place = 0; place < kPageTokens; ++place) tokens_.push_back(kind * kPageTokens + place);
  }

  std::vector<Token> first(kDeepVocabulary);
  std::iota(first.begin(), first.end(), 0);
  while (std::ssize(tokens_) < depth) first.push_back(tokens_.emplace_back(random_token()));
  computed_.feed(first, 0);
}

Chunk RandomSequence::extend(int count, int outputs, bool drafted) {
  const auto position = static_cast<int>(tokens_.size());
  for (int i = 0; i < count; ++i) tokens_.push_back(random_token());
  latest_.assign(tokens_.begin() + position, tokens_.end());
  if (drafted) latest_.push_back(0);

  const int skipped = std::max(static_cast<int>(kinds_.size()) - kPageKinds, 0) * kPageTokens;
  Chunk chunk = computed_.chunk(latest_, position - skipped, outputs + (drafted ? 1 : 0));
  chunk.position = position;
  chunk.drafted = drafted ? count : 0;
  chunk.pages = pages_ = page_table(chunk.pages);
  chunk.windows = windows_ = page_table(chunk.windows);
  return chunk;
}

Token RandomSequence::random_token() {
  if (kinds_.empty()) return static_cast<Token>(random_() % RandomGraph::kVocabulary);
  return static_cast<Token>(random_() % kPageKinds * kPageTokens + tokens_.size() % kPageTokens);
}

std::vector<std::byte*> RandomSequence::page_table(std::span<std::byte* const> computed) const {
  if (kinds_.empty() || computed.empty()) return {computed.begin(), computed.end()};
  std::vector<std::byte*> table;
  for (const int kind : kinds_) table.push_back(computed[kind]);
  table.insert(table.end(), computed.begin() + kPageKinds, computed.end());
  return table;
}

}  // namespace hone::doctor
