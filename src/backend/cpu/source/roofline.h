// Loops that do nothing but read, or multiply: what no kernel can beat on this machine.
#pragma once

#include "dot.h"

namespace hone::simd {

struct Roofline {
  static constexpr int kChains = 12;

  static void run(const RooflineArguments& call, int first, int last) {
    for (int piece = first; piece < last; ++piece) {
      if (call.loop == RooflineArguments::Loop::read) read(call.data + piece * call.size, call.size);
      if (call.loop == RooflineArguments::Loop::integer) {
#ifdef __ARM_FEATURE_MATMUL_INT8
        repeat<Ints>(call.size / (8 * kLanes), multiply_matrices);
#else
        repeat<Ints>(call.size / (4 * kLanes), Dot<CodeRange{0, 15}, 8>::add);
#endif
      }
      if (call.loop == RooflineArguments::Loop::floating) {
        repeat<Floats>(call.size / kLanes, [](Floats sum, Floats a, Floats b) { return fma(a, b, sum); });
      }
    }
  }

  static void read(const char* data, Size bytes) {
    Ints sum = 0;
    for (Size i = 0; i < bytes; i += kCacheLine) {
      __builtin_prefetch(data + i + 2048);
      sum ^= load<Ints>(data + i);
    }
    keep(sum);
  }

  template <class T, class Step>
  static void repeat(Size steps, Step step) {
    T sums[kChains] = {};
    T operand = 0;
    for (Size i = 0; i < steps; i += kChains) {
      FOR_UNROLLED (T& sum : sums) {
        keep(operand);
        sum = step(sum, operand, operand);
      }
    }
    FOR_UNROLLED (T& sum : sums) keep(sum);
  }

  template <class T>
  HONE_INLINE static void keep(T& value) {
#ifdef __aarch64__
    asm volatile("" : "+w"(value));
#else
    asm volatile("" : "+v"(value));
#endif
  }
};

}  // namespace hone::simd
