#include "engine/speculative/suffix_index.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace hone {
namespace {

constexpr size_t kFewestChains = 1 << 13;
constexpr int kCandidates = 64;  // a match that lies further down its chain is found a few tokens later, in another

}  // namespace

void SuffixIndex::follow(std::span<const Token> tokens) {
  for (; size_ < std::ssize(tokens); ++size_) {
    const bool goes_on = match_.length > 0 && tokens[match_.end] == tokens[size_];
    match_ = goes_on ? Match{match_.end + 1, match_.length + 1} : Match{};
  }
  if (size_ < kShortest) return;
  if (latest_.empty()) latest_.resize(std::max(kFewestChains, std::bit_floor(tokens.size())));
  for (auto end = static_cast<int>(earlier_.size()); end < size_; ++end) {
    earlier_.push_back(std::exchange(latest(tokens, end), end));
  }

  int end = latest(tokens, size_);
  for (int tried = 0; tried < kCandidates && end > 0 && match_.length < kCertain; ++tried, end = earlier_[end]) {
    int length = 0;
    while (length < std::min(end, kCertain) && tokens[end - 1 - length] == tokens[size_ - 1 - length]) ++length;
    if (length >= kShortest && length > match_.length) match_ = {end, length};
  }
}

int& SuffixIndex::latest(std::span<const Token> tokens, int end) {
  uint64_t hash = 0;
  for (const Token token : tokens.subspan(end - kShortest, kShortest)) hash = (hash + token) * 0x9e3779b97f4a7c15;
  return latest_[(hash >> 32) & (latest_.size() - 1)];
}

}  // namespace hone
