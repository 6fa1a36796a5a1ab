// Mamba-2's scan, one token after another, for prefill as for decode. A few columns of a head's recurrent state stay in
// the first-level cache over many tokens. See Mamba2Shape.
#pragma once

#include "maths.h"

namespace hone::simd {

template <Mamba2Shape S>
class Mamba2 {
 public:
  static void run(const NodeArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      const Span& span = call.spans[piece / S.heads];
      const int head = piece % S.heads;
      auto* state = reinterpret_cast<Floats*>(span.state + call.offset + head * S.head_bytes());
      const int kept = span.count - span.drafted;
      for (int done = 0, count = 0; done < span.count; done += count) {
        count = done < kept ? min(kBatch, kept - done) : span.drafted;
        const Mamba2 batch(call, head, span.first + done, count);
        FOR_ROLLED (int column = 0; column < S.stored_size(); column += kVectors * kLanes) {
          Floats* cells = state + column / kLanes * S.state_size;
          Floats copy[kVectors * S.state_size];  // for drafted tokens
          if (done >= kept) cells = static_cast<Floats*>(__builtin_memcpy(copy, cells, sizeof copy));
          int t = 0;
          for (; t + kTokens <= count; t += kTokens) batch.advance<kTokens>(cells, column, t);
          for (; t < count; ++t) batch.advance<1>(cells, column, t);
        }
      }
    }
  }

 private:
  static constexpr int kBatch = 32;  // tokens
  static_assert(kMaxDrafted <= kBatch);
  static constexpr int kVectors = S.stored_size() / kLanes % 2 == 0 ? 2 : 1;
  static constexpr int kTokens = kLanes == 8 ? 2 : 4;  // that pass over a cell while it is in a register

  Mamba2(const NodeArguments& call, int head, int first, int count) : call_(call), head_(head), first_(first) {
    for (int t = 0; t < count; ++t) {
      Prefetcher{reinterpret_cast<const char*>(x(t)), kCacheLine}.consume<S.head_size * 4>();
      step_[t] = call.inputs[1].at(first + t)[head];
    }
    for (int t = 0; t < count; t += kLanes) {
      const Floats step = softplus(load<Floats>(step_ + t) + call.weights[1][head]);
      store(step_ + t, step);
      store(decay_ + t, exp2(step * (call.weights[0][head] * kLog2E)));
    }
  }

  [[nodiscard]] const float* x(int t) const { return call_.inputs[0].at(first_ + t) + head_ * S.head_size; }

  template <int kCount>
  HONE_INLINE void advance(Floats* state, int column, int first) const {
    const float* b[kCount];
    Floats added[kCount][kVectors];
    Floats sums[kCount][kVectors];
    FOR_UNROLLED (int t = 0; t < kCount; ++t) {
      b[t] =
          call_.inputs[0].at(first_ + first + t) + S.heads * S.head_size + head_ / (S.heads / S.groups) * S.state_size;
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        const auto own = load<Floats>(x(first + t) + column + v * kLanes);
        added[t][v] = own * step_[first + t];
        sums[t][v] = own * call_.weights[2][head_];
      }
    }
    FOR_ROLLED (int i = 0; i < S.state_size; ++i) {
      FOR_UNROLLED (int v = 0; v < kVectors; ++v) {
        Floats cell = state[v * S.state_size + i];
        if constexpr (kCount == 1) __builtin_prefetch(state + (kVectors + v) * S.state_size + i, 1, 2);
        FOR_UNROLLED (int t = 0; t < kCount; ++t) {
          cell = fma(cell, decay_[first + t], added[t][v] * b[t][i]);
          sums[t][v] = fma(cell, b[t][S.groups * S.state_size + i], sums[t][v]);
        }
        state[v * S.state_size + i] = cell;
      }
    }
    const int width = S.head_size % (kVectors * kLanes) == 0 ? kVectors * kLanes : S.head_size - column;
    FOR_UNROLLED (int t = 0; t < kCount; ++t) {
      if (call_.output.data == nullptr || width <= 0) continue;
      __builtin_memcpy(call_.output.at(first_ + first + t) + head_ * S.head_size + column, sums[t],
                       min(width, kVectors * kLanes) * sizeof(float));
    }
  }

  const NodeArguments& call_;
  const int head_;
  const int first_;
  float step_[kBatch] = {};
  float decay_[kBatch] = {};
};

}  // namespace hone::simd
