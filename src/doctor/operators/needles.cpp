#include "doctor/operators/needles.h"

#include <array>

#include "doctor/operators/sequence.h"

namespace hone::doctor {
namespace {

// A needle's logit, where all others are 0. Together, 65,536 of those weigh 6e-9 of it.
constexpr float kNeedleLogit = 30;

}  // namespace

Needles::Needles(int heads, int kv_heads, int head_size, int window)
    : op_{heads, kv_heads, head_size, kNeedleLogit, window} {}

int Needles::place_sought(Token token, int head) const {
  // Modulo a page, a token is its position. Without a window, the last two repeat the first two.
  const std::array positions{token, token + 1, 0, kPageTokens - 1, token - op_.window, token - op_.window + 1};
  return (positions[head % positions.size()] % kPageTokens + kPageTokens) % kPageTokens;
}

Needles::OneHot Needles::key(int place, int kv_head) const {
  return {(place * (op_.head_size / kPageTokens) + kv_head) % op_.head_size};
}

Needles::OneHot Needles::value(Token token, int kv_head) const {
  const int kind = token / kPageTokens;
  return {(5 * (token % kPageTokens) + 33 * (kind / 2) + 7 * kv_head) % op_.head_size, kind % 2 == 0 ? 1.0F : -1.0F};
}

void Needles::build(RandomGraph& builder) const {
  const auto embed = [&](int heads, const auto& vector_of) {
    std::vector<float> table(size_t{kDeepVocabulary} * heads * op_.head_size);
    for (int row = 0; row < kDeepVocabulary * heads; ++row) {
      const OneHot vector = vector_of(row / heads, row % heads);
      table[row * op_.head_size + vector.channel] = vector.sign;
    }
    return builder.embed(table, heads * op_.head_size);
  };
  const Value q = embed(op_.heads, [&](Token t, int head) { return key(place_sought(t, head), kv_head_of(head)); });
  const Value k = embed(op_.kv_heads, [&](Token t, int head) { return key(t % kPageTokens, head); });
  const Value v = embed(op_.kv_heads, [&](Token t, int head) { return value(t, head); });
  builder.graph.add(op_, {q, k, v});
}

std::vector<float> Needles::expected(std::span<const Token> tokens) const {
  const int start = window_start(static_cast<int>(tokens.size()) - 1, op_.window);
  std::vector<float> row(size_t{1} * op_.heads * op_.head_size);
  for (int head = 0; head < op_.heads; ++head) {
    const int place = place_sought(tokens.back(), head);
    const std::span sums = std::span(row).subspan(size_t{1} * head * op_.head_size, op_.head_size);
    float found = 0;
    for (const Token token : tokens.subspan(start)) {
      if (token % kPageTokens != place) continue;
      const OneHot needle = value(token, kv_head_of(head));
      sums[needle.channel] += needle.sign;
      ++found;
    }
    for (float& sum : sums) sum /= found;
  }
  return row;
}

}  // namespace hone::doctor
