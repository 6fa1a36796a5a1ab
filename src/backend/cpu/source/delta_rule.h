// Gated DeltaNet's recurrence, one token after another, for prefill as for decode. A few columns of a head's recurrent
// state stay in the first-level cache over many tokens, and each token passes over them once.
#pragma once

#include "maths.h"

namespace hone::simd {

// kVectors vectors of value columns are updated together.
template <DeltaShape S, int kVectors>
class Delta {
 public:
  static void run(const NodeArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      const Span& span = call.spans[piece / call.parts / S.value_heads];
      const int head = piece / call.parts % S.value_heads;
      const int part = piece % call.parts;
      auto* state = reinterpret_cast<Floats*>(span.state + call.offset + head * S.head_bytes());
      const int kept = span.count - span.drafted;
      for (int done = 0, count = 0; done < span.count; done += count) {
        count = done < kept ? min(kBatch, kept - done) : span.drafted;
        const Delta batch(call, head, span.first + done, count);
        FOR_ROLLED (int group = kGroups * part / call.parts; group < kGroups * (part + 1) / call.parts; ++group) {
          const int column = group * kVectors * kLanes;
          Floats* cells = state + column / kLanes * S.key_size;
          Floats copy[kVectors * S.key_size];  // drafted tokens advance this, which never leaves the first-level cache
          if (done >= kept) cells = static_cast<Floats*>(__builtin_memcpy(copy, cells, sizeof copy));
          batch.advance(cells, column);
        }
      }
    }
  }

 private:
  static constexpr int kBatch = 32;  // tokens
  static_assert(kMaxDrafted <= kBatch);
  static constexpr int kGroups = S.stored_values() / (kVectors * kLanes);
  using Columns = Floats[kVectors];

  Delta(const NodeArguments& call, int head, int first, int count)
      : call_(call), head_(head), first_(first), count_(count) {
    const int key_head = S.tiled ? head % S.key_heads : head / (S.value_heads / S.key_heads);
    for (int t = 0; t < count; ++t) {
      const float* row = call.inputs[0].at(first + t);
      normalize(row + key_head * S.key_size, 1 / __builtin_sqrtf(S.key_size), q_[t]);
      normalize(row + (S.key_heads + key_head) * S.key_size, 1, k_[t]);
      Prefetcher{reinterpret_cast<const char*>(values(t)), kCacheLine}.consume<S.value_size * 4>();
      decay_[t] = call.inputs[1].at(first + t)[head];
      beta_[t] = call.inputs[2].at(first + t)[head];
    }
    for (int t = 0; t < count; t += kLanes) {
      const Floats rate = softplus(load<Floats>(decay_ + t) + call.weights[1][head]) * call.weights[0][head];
      store(decay_ + t, exp2(rate * kLog2E));
      store(beta_ + t, sigmoid(load<Floats>(beta_ + t)));
    }
  }

  static void normalize(const float* x, float length, float* out) {
    const float scale = length / __builtin_sqrtf(sum_of_squares<S.key_size>(x) + 1e-6F);
    for (int i = 0; i < S.key_size; ++i) out[i] = x[i] * scale;
  }

  [[nodiscard]] const float* values(int t) const {
    return call_.inputs[0].at(first_ + t) + 2 * S.key_heads * S.key_size + head_ * S.value_size;
  }

  void advance(Floats* state, int column) const {
    Columns recalled = {};  // S^T k, before the decay
    Prefetcher ahead{reinterpret_cast<const char*>(state) + call_.prefetch, call_.prefetch != 0 ? kCacheLine : 0};
    for (int i = 0; i < S.key_size; ++i) {
      ahead.consume<sizeof(Columns)>();
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) recalled[v] = fma(state[v * S.key_size + i], k_[0][i], recalled[v]);
    }
    for (int t = 0; t < count_; ++t) {
      Columns delta;
      Columns output = {};
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        delta[v] = fma(recalled[v], -decay_[t], load<Floats>(values(t) + column + v * kLanes)) * beta_[t];
        recalled[v] = 0;
      }
      const Floats decay = decay_[t];
      const float* next_key = k_[min(t + 1, count_ - 1)];
#pragma clang loop unroll_count(2)
      for (int i = 0; i < S.key_size; ++i) {
        const Floats k = k_[t][i];
        const Floats q = q_[t][i];
        const Floats next = next_key[i];
        FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
          const Floats cell = fma(k, delta[v], state[v * S.key_size + i] * decay);
          state[v * S.key_size + i] = cell;
          output[v] = fma(cell, q, output[v]);
          recalled[v] = fma(cell, next, recalled[v]);
        }
      }
      if (call_.output.data == nullptr) continue;
      float* to = call_.output.at(first_ + t) + head_ * S.value_size + column;
      const int width = S.value_size % (kVectors * kLanes) == 0 ? kVectors * kLanes : S.value_size - column;
      __builtin_memcpy(to, output, min(width, kVectors * kLanes) * sizeof(float));
    }
  }

  const NodeArguments& call_;
  const int head_;
  const int first_;
  const int count_;
  alignas(kCacheLine) float q_[kBatch][S.key_size];
  alignas(kCacheLine) float k_[kBatch][S.key_size];
  float decay_[kBatch] = {};
  float beta_[kBatch] = {};
};

}  // namespace hone::simd
