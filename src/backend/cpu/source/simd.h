// Vectors of the target's width, and the few operations whose spelling depends on the instruction set.
// Nothing is contracted or reassociated: the order of additions is the one written.
#pragma once

#include "abi.h"

#define HONE_EXPORT extern "C" [[gnu::visibility("default")]]
#define HONE_INLINE [[gnu::always_inline]] inline
#define FOR_UNROLLED(...) _Pragma("clang loop unroll(full)") for (__VA_ARGS__)
#define FOR_ROLLED(...) _Pragma("clang loop unroll(disable)") for (__VA_ARGS__)

namespace hone::simd {

using namespace abi;

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using u32 = unsigned;

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

constexpr int kLanes = HONE_LANES;
using Floats = Vector<float, kLanes>;
using Ints = Vector<int, kLanes>;
using Words = Vector<u32, kLanes>;
using Shorts = Vector<i16, 2 * kLanes>;
using Halves = Vector<u16, 2 * kLanes>;
using Bytes = Vector<i8, 4 * kLanes>;

#ifdef __aarch64__
constexpr bool kArm = true;
using Shifted = u8;  // the narrowest element that can be shifted
#else
constexpr bool kArm = false;
using Shifted = u32;
#endif

template <class To, class From>
HONE_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class To, class From>
HONE_INLINE To convert(From value) {
  return __builtin_convertvector(value, To);
}

template <class T>
HONE_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// A load that the compiler leaves in its place among the others like it.
HONE_INLINE Words load_in_order(const void* from) {
  typedef Words Unaligned __attribute__((aligned(1)));  // NOLINT(modernize-use-using): an alias cannot lower it
  return *static_cast<const volatile Unaligned*>(from);
}

template <class T>
HONE_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

constexpr int min(int a, int b) { return a < b ? a : b; }
constexpr int max(int a, int b) { return a > b ? a : b; }

template <class T>
HONE_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

// a * b + c
HONE_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if defined(__FMA__) || defined(__aarch64__)
  return __builtin_elementwise_fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Folds a vector's upper half onto its lower, until one element is left.
template <int N, class Combine>
HONE_INLINE float fold(Vector<float, N> v, Combine combine) {
  if constexpr (N == 2) {
    return combine(float{v.x}, float{v.y});
  } else {
    return fold<N / 2>(combine(Vector<float, N / 2>(v.lo), Vector<float, N / 2>(v.hi)), combine);
  }
}

HONE_INLINE float sum_of(Floats v) {
  return fold<kLanes>(v, [](auto a, auto b) { return a + b; });
}

HONE_INLINE float largest_of(Floats v) {
  return fold<kLanes>(v, [](auto a, auto b) { return larger(a, b); });
}

HONE_INLINE bool any_above(Floats v, float limit) {
  return __builtin_reduce_or(__builtin_convertvector(v > limit, Vector<bool, kLanes>));
}

HONE_INLINE Ints lane_indices() {
  constexpr int kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kIndices);
}

// Adding this leaves the nearest integer in a float's low bits.
constexpr float kRounder = 0x1.8p23F;

HONE_INLINE Ints nearest(Floats x) { return as<Ints>(x + kRounder) - as<int>(kRounder); }

HONE_INLINE Floats load_bf16(const void* from) {
  return as<Floats>(convert<Words>(load<Vector<u16, kLanes>>(from)) << 16);
}

HONE_INLINE Floats load_f16(const void* from) {
#if defined(__F16C__) || defined(__aarch64__)
  return convert<Floats>(load<Vector<_Float16, kLanes>>(from));
#else
  const Words bits = convert<Words>(load<Vector<u16, kLanes>>(from));
  return as<Floats>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
#endif
}

// Saturates, where a cast would give infinity.
HONE_INLINE Vector<u16, kLanes> to_f16(Floats x) {
  x = -larger(-larger(x, Floats(-65504)), Floats(-65504));
#if defined(__F16C__) || defined(__aarch64__)
  return as<Vector<u16, kLanes>>(convert<Vector<_Float16, kLanes>>(x));
#else
  const Words bits = as<Words>(x * 0x1p-112F);
  return convert<Vector<u16, kLanes>>((bits >> 16 & 0x8000) | ((bits & 0x7fffffff) + 0x1000) >> 13);
#endif
}

// To the nearest, as the top of a float.
HONE_INLINE Vector<u16, kLanes> to_bf16(Floats x) {
  const Words bits = as<Words>(x);
  return convert<Vector<u16, kLanes>>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// sum + the dot product of each lane's kTerms: one float or, where the target has the instruction, two bf16.
template <int kTerms>
HONE_INLINE Floats dot_words(Floats sum, Floats a, Floats b) {
#ifdef __AVX512BF16__
  using Pairs = Vector<__bf16, 2 * kLanes>;
  if constexpr (kTerms == 2) return __builtin_ia32_dpbf16ps_512(sum, as<Pairs>(a), as<Pairs>(b));
#endif
  return fma(a, b, sum);
}

// The matmuls of unsigned and signed bytes, added in pairs. The caller keeps each pair within 16 bits.
HONE_INLINE Ints multiply_bytes(Ints unsigned_bytes, Ints signed_bytes) {
#if HONE_LANES == 16
  return as<Ints>(__builtin_ia32_pmaddubsw512(as<Bytes>(unsigned_bytes), as<Bytes>(signed_bytes)));
#elif HONE_LANES == 8
  return as<Ints>(__builtin_ia32_pmaddubsw256(as<Bytes>(unsigned_bytes), as<Bytes>(signed_bytes)));
#else
  const Halves u = as<Halves>(unsigned_bytes);
  const Shorts low = as<Shorts>(as<Halves>(signed_bytes) << 8) >> 8;
  const Shorts high = as<Shorts>(signed_bytes) >> 8;
  return as<Ints>(as<Shorts>(u & 0xff) * low + as<Shorts>(u >> 8) * high);
#endif
}

// The matmuls of signed 16-bit halves, added in pairs.
HONE_INLINE Ints multiply_halves(Ints a, Ints b) {
#if HONE_LANES == 16
  return __builtin_ia32_pmaddwd512(as<Shorts>(a), as<Shorts>(b));
#elif HONE_LANES == 8
  return __builtin_ia32_pmaddwd256(as<Shorts>(a), as<Shorts>(b));
#elif defined(__SSE2__)
  return __builtin_ia32_pmaddwd128(as<Shorts>(a), as<Shorts>(b));
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

// Negates the bytes of `x` where those of `signs` are negative; where they are zero, the result is unspecified.
HONE_INLINE Ints apply_signs(Ints x, Ints signs) {
#if HONE_LANES == 8
  return as<Ints>(__builtin_ia32_psignb256(as<Bytes>(x), as<Bytes>(signs)));
#else
  return as<Ints>(as<Bytes>(signs) < 0 ? -as<Bytes>(x) : as<Bytes>(x));
#endif
}

// table[i] for each byte i, which is below 16.
HONE_INLINE Ints look_up(const u8 (&table)[16], Ints indices) {
  Bytes result;
#if HONE_LANES >= 8
  FOR_UNROLLED (int i = 0; i < 4 * kLanes; ++i) result[i] = static_cast<i8>(table[i % 16]);
#endif
#if HONE_LANES == 16
  result = __builtin_ia32_pshufb512(result, as<Bytes>(indices));
#elif HONE_LANES == 8
  result = __builtin_ia32_pshufb256(result, as<Bytes>(indices));
#elif defined(__aarch64__)
  asm("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(result) : "w"(load<Bytes>(table)), "w"(indices));
#else
  for (int i = 0; i < 4 * kLanes; ++i) result[i] = static_cast<i8>(table[as<Bytes>(indices)[i]]);
#endif
  return as<Ints>(result);
}

// table[i] for each half i. A short table is searched in registers, 64 entries at a time.
template <int kEntries>
HONE_INLINE Halves look_up(const u16* table, Halves indices) {
#if HONE_LANES == 16
  if constexpr (kEntries == 64) {
    const auto part = [&](int first) { return load<Shorts>(table + first); };
    return as<Halves>(__builtin_ia32_vpermi2varhi512(part(0), as<Shorts>(indices), part(32)));
  } else {
    const Halves low = look_up<kEntries / 2>(table, indices);
    const Halves high = look_up<kEntries / 2>(table + kEntries / 2, indices);
    return (indices & u16{kEntries / 2}) != 0 ? high : low;
  }
#else
  Halves result;
  FOR_UNROLLED (int i = 0; i < 2 * kLanes; ++i) result[i] = table[indices[i]];
  return result;
#endif
}

// Arm's dot products are of two signed bytes, so there the unsigned one must be below 128.
constexpr bool kHasByteDot = HONE_BYTE_DOT && !kArm;

// sum + the dot product of each lane's four unsigned and four signed bytes. Without kHasByteDot, the unsigned
// bytes must be at most 128.
HONE_INLINE Ints dot_bytes(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
#if defined(__aarch64__) && HONE_BYTE_DOT
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(unsigned_bytes), "w"(signed_bytes));
  return sum;
#elif defined(__aarch64__)
  const auto matmuls =
      convert<Vector<i16, 16>>(as<Bytes>(unsigned_bytes)) * convert<Vector<i16, 16>>(as<Bytes>(signed_bytes));
  const Shorts pairs = matmuls.even + matmuls.odd;
  asm("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(pairs));
  return sum;
#elif HONE_BYTE_DOT && HONE_LANES == 16
  return __builtin_ia32_vpdpbusd512(sum, unsigned_bytes, signed_bytes);
#elif HONE_BYTE_DOT
  return __builtin_ia32_vpdpbusd256(sum, unsigned_bytes, signed_bytes);
#else
  return sum + multiply_halves(multiply_bytes(unsigned_bytes, signed_bytes), Ints(0x10001));
#endif
}

#ifdef __ARM_FEATURE_MATMUL_INT8
// sum + the dot products of a's two rows of eight signed bytes with b's, as {a0 b0, a0 b1, a1 b0, a1 b1}.
HONE_INLINE Ints multiply_matrices(Ints sum, Ints a, Ints b) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
#endif

// Stops the compiler from regrouping a chain of integer additions into a tree, which would spill.
HONE_INLINE Ints pinned(Ints sum) {
#ifdef __x86_64__
  asm("" : "+v"(sum));
#endif
  return sum;
}

// Asks for the lines of a stream before they are needed. A pass that is repeated over the same data sets a
// slower pace, so that the next data arrives evenly over all the passes.
struct Prefetcher {
  const char* at;
  int pace;  // bytes to advance for each line consumed; 0 leaves it all to the hardware

  template <int kBytes>
  HONE_INLINE void consume() {
    if (pace == 0) return;
    if (kBytes >= 4 * kCacheLine && pace <= kCacheLine / 4) {  // four would fetch the same line
      FOR_UNROLLED (int line = 0; line * kCacheLine < kBytes; line += 4) __builtin_prefetch(at + line * pace, 0, 2);
    } else {
      FOR_UNROLLED (int line = 0; line * kCacheLine < kBytes; ++line) __builtin_prefetch(at + line * pace, 0, 2);
    }
    at += kBytes * pace / kCacheLine;
  }
};

}  // namespace hone::simd
