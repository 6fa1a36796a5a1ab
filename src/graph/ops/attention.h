#pragma once

#include "graph/operator.h"

namespace hone::op {

// (q, k, v) -> softmax attention, with GQA: query head h reads KV head h / (heads / kv_heads).
//
// Latent attention (MLA) takes (q, latent, RoPE's part of the key, that of the queries). It has one KV head, whose
// latent is both key and value, and the product of RoPE's parts adds to each score.
//
// Sparse attention takes (q, k, v, the indexer's queries, its key), and sees only the blocks that the indexer picks.
struct Attention {
  // A block of positions has the key of its last. Its score is the sum of the heads' products with that, where they are
  // positive. A token sees the best blocks, with ties going to the earlier, and its own unfinished one.
  struct Indexer {
    static constexpr int kBlock = 4;  // positions

    int heads = 0;
    int size = 0;
    int blocks = 0;  // that it picks; 0 without an indexer
  };

  // The later tokens that one sees.
  enum class Mask {
    causal,         // none
    images,         // those of its own image, which must be one chunk
    bidirectional,  // all, as far ahead as the window reaches back. Only in an encoder
  };

  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float scale = 0;
  int window = 0;            // a sliding window: the positions that a token sees, with its own; 0 for all
  std::vector<float> sinks;  // [head] or empty: a logit that takes part in the softmax, and has no value
  bool prefers_f16_cache = false;
  Mask mask = Mask::causal;
  // Every chunk is a whole sequence. So nothing is kept, and a back end that needs a KV cache has one for all layers.
  bool encoder = false;
  int rope_size = 0;  // of latent attention, or else 0
  Indexer indexer;

  [[nodiscard]] bool latent() const { return rope_size > 0; }
  [[nodiscard]] bool sparse() const { return indexer.blocks > 0; }
  // The inputs that go to the KV cache.
  [[nodiscard]] std::vector<int> cached_inputs() const { return sparse() ? std::vector{1, 2, 4} : std::vector{1, 2}; }
  // Of this many positions, how many the indexer lets the last one see.
  [[nodiscard]] int indexed(int positions) const {
    return sparse() ? std::min(positions, indexer.blocks * Indexer::kBlock + positions % Indexer::kBlock) : positions;
  }

  [[nodiscard]] bool looks_ahead(const Chunk& chunk) const {
    return mask == Mask::bidirectional || (mask == Mask::images && chunk.is_image);
  }
  // How many later tokens one sees, if it looks ahead and this many follow it in its chunk.
  [[nodiscard]] int ahead(int following) const {
    return mask == Mask::bidirectional && window > 0 ? std::min(following, window - 1) : following;
  }

  int64_t shape(Shapes& in) const {
    in.begin("attention", sparse() ? 5 : latent() ? 4 : 3);
    in.within("the head size", head_size, kMaxHeadSize);
    in.divides("the number of key heads", kv_heads, heads);
    in.equal("the queries' width", in[0], int64_t{heads} * head_size);
    in.equal("the keys' width", in[1], int64_t{kv_heads} * head_size);
    in.equal("the values' width", in[2], latent() ? rope_size : in[1]);
    in.require(scale > 0 && std::isfinite(scale), "the scale", scale);
    if (window != 0) in.within("the window", window, kMaxWidth);
    in.optional_floats("the list of sinks", sinks, heads);
    if (latent() || sparse()) {
      in.require(window == 0 && mask == Mask::causal && !encoder, "the window of latent or sparse attention", window);
      const int64_t width = latent() ? int64_t{heads} * rope_size : int64_t{indexer.heads} * indexer.size;
      in.equal("the second queries' width", in[3], width);
    }
    if (latent()) in.equal("the number of key heads", kv_heads, 1);
    if (latent()) in.within("the size of RoPE's part", rope_size, 64);
    if (sparse()) {
      in.equal("the width of the indexer's key", in[4], indexer.size);
      in.within("the indexer's size", indexer.size, 256);
      in.within("the indexer's heads", indexer.heads, 16);
      in.within("the number of blocks", indexer.blocks, 1024);
    }
    return in[0];
  }

  [[nodiscard]] StateSpec state() const {
    const size_t floats = latent() ? head_size + rope_size : size_t{2} * kv_heads * head_size + indexer.size;
    return {window > 0 ? StateKind::window : StateKind::page, floats, window};
  }

  [[nodiscard]] Cost cost(int depth) const {
    return {.integer_macs = (2.0 * head_size + rope_size) * heads * indexed(depth - window_start(depth, window)),
            .float_macs = 1.0 * indexer.heads * indexer.size * depth / Indexer::kBlock};
  }

  // Keys and values are [position][KV head][head size]. They may start before the window.
  void reference(const ReferenceCall& call) const {
    using namespace reference;
    const std::vector<int> positions = visible(call);
    for (int head = 0; head < heads; ++head) {
      const auto cached = [&](int input, size_t position) {
        return row(call.inputs[input], position * kv_heads + head / (heads / kv_heads), head_size);
      };
      std::vector<double> weights;
      for (const int p : positions) {
        const double rope = latent() ? dot(row(call.inputs[3], head, rope_size), row(call.inputs[2], p, rope_size)) : 0;
        weights.push_back(scale * (dot(row(call.inputs[0], head, head_size), cached(1, p)) + rope));
      }
      if (!sinks.empty()) weights.push_back(sinks[head]);
      softmax(weights);
      std::vector<double> sums(head_size);
      for (size_t i = 0; i < positions.size(); ++i)
        accumulate(sums, weights[i], cached(latent() ? 1 : 2, positions[i]));
      store(sums, row(call.out, head, head_size));
    }
  }

  [[nodiscard]] std::vector<int> visible(const ReferenceCall& call) const {
    using namespace reference;
    const auto end = static_cast<int>(call.inputs[1].size() / kv_heads / head_size);
    std::vector<double> scores(sparse() ? end / Indexer::kBlock : 0);
    for (size_t block = 0; block < scores.size(); ++block) {
      const In key = row(call.inputs[4], (block + 1) * Indexer::kBlock - 1, indexer.size);
      for (int head = 0; head < indexer.heads; ++head)
        scores[block] += std::max(dot(row(call.inputs[3], head, indexer.size), key), 0.0);
    }
    std::vector<bool> dropped(end / Indexer::kBlock + 1);
    for (int rank = 0; const int block : ranking(scores)) dropped[block] = rank++ >= indexer.blocks;
    std::vector<int> positions;
    for (int p = window_start(end - 1 - call.ahead, window); p < end; ++p) {
      if (!dropped[p / Indexer::kBlock]) positions.push_back(p);
    }
    return positions;
  }
};

}  // namespace hone::op
