// The Metal prelude: what cuda.h gives kernels, in version 3.0 of Metal's shading language. That has no global
// variables for a thread's place or its shared memory, so the prelude opens a struct that holds them, every function of
// a kernel is a member, and END_KERNEL closes it.
//
// Barriers order shared memory alone: within a launch, no thread may read global memory that another has written.
#pragma once

#include <metal_stdlib>

using namespace metal;

// clang-format off
#define FN __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("clang loop unroll(full)") for
#define FOR_ROLLED _Pragma("clang loop unroll(disable)") for
#define INOUT(Type) thread Type&
#define Address ulong
#define Quad float4
#define Words uint4
#define Pair uint2

#define ARGUMENT(index) arguments_[index]
#define BEGIN_KERNEL FN void run_kernel() {
#define END_KERNEL }};                                                                                          \
  [[max_total_threads_per_threadgroup(THREADS)]] kernel void hone_kernel(                                       \
      constant Address* arguments [[buffer(0)]], threadgroup uint4* shared_memory [[threadgroup(0)]],           \
      uint3 block [[threadgroup_position_in_grid]], uint subgroup [[simdgroup_index_in_threadgroup]],           \
      uint lane [[thread_index_in_simdgroup]]) {                                                                \
    Thread self = {arguments, shared_memory, block, int(subgroup * LANES + lane)};                              \
    self.run_kernel();                                                                                          \
  }

struct Thread {
constant Address* arguments_;
threadgroup uint4* shared_memory_;
uint3 block_;
int index_;

// Threads.

FN int thread_index() { return index_; }
FN int block_x() { return int(block_.x); }
FN int block_y() { return int(block_.y); }
FN int block_z() { return int(block_.z); }
FN void barrier() { threadgroup_barrier(mem_flags::mem_threadgroup); }
FN void sync_lanes() { simdgroup_barrier(mem_flags::mem_threadgroup); }
FN uint shuffle_word(uint value, int mask) { return simd_shuffle_xor(value, ushort(mask)); }
FN uint lanes_max(uint value) { return simd_max(value); }
FN void await_inputs() {}

// Memory.

FN uint load_short(Address at) { return *reinterpret_cast<const device ushort*>(at); }
FN uint load_word(Address at) { return *reinterpret_cast<const device uint*>(at); }
FN uint load_early(Address at) { return load_word(at); }
FN Pair load_pair(Address at) { return *reinterpret_cast<const device Pair*>(at); }
FN Words load_words(Address at) { return *reinterpret_cast<const device Words*>(at); }
FN void store_byte(Address at, uint value) { *reinterpret_cast<device uchar*>(at) = uchar(value); }
FN void store_short(Address at, uint value) { *reinterpret_cast<device ushort*>(at) = ushort(value); }
FN void store_word(Address at, uint value) { *reinterpret_cast<device uint*>(at) = value; }
FN void store_pair(Address at, Pair value) { *reinterpret_cast<device Pair*>(at) = value; }
FN void store_words(Address at, Words value) { *reinterpret_cast<device Words*>(at) = value; }

FN threadgroup char* shared_at(int at) { return reinterpret_cast<threadgroup char*>(shared_memory_) + at; }
FN uint shared_word(int at) { return *reinterpret_cast<const threadgroup uint*>(shared_at(at)); }
FN Pair shared_pair(int at) { return *reinterpret_cast<const threadgroup Pair*>(shared_at(at)); }
FN Words shared_words(int at) { return *reinterpret_cast<const threadgroup Words*>(shared_at(at)); }
FN void store_shared_word(int at, uint value) { *reinterpret_cast<threadgroup uint*>(shared_at(at)) = value; }
FN void store_shared_pair(int at, Pair value) { *reinterpret_cast<threadgroup Pair*>(shared_at(at)) = value; }
FN void store_shared_words(int at, Words value) { *reinterpret_cast<threadgroup Words*>(shared_at(at)) = value; }
FN uint shared_increment(int at) {
  return atomic_fetch_add_explicit(reinterpret_cast<threadgroup atomic_uint*>(shared_at(at)), 1u, memory_order_relaxed);
}

FN void prefetch(Address at) {}
FN void see_finished_launches() {}
FN void copy_to_shared(int offset, Address at) { store_shared_words(offset, load_words(at)); }
FN void await_copies() {}

// Arithmetic.

FN int pinned(int value) { return value; }
FN uint float_bits(float value) { return as_type<uint>(value); }
FN float bits_float(uint bits) { return as_type<float>(bits); }
FN int nearest(float value) { return int(rint(value)); }
FN float power_of_two(float exponent) { return exp2(exponent); }
FN uint pack_halves(float low, float high) { return as_type<uint>(half2(half(low), half(high))); }
FN float low_half(uint word) { return float(as_type<half2>(word).x); }

FN int dot_bytes(uint a, uint b, int sum) {
  const int4 products = int4(as_type<char4>(a)) * int4(as_type<char4>(b));
  return sum + products.x + products.y + products.z + products.w;
}

FN uint look_up(Words table, uint codes) {
  uint result = 0u;
  FOR_UNROLLED (uint shift = 0u; shift < 32u; shift += 8u) {
    const uint code = codes >> shift;
    const Pair side = (code & 8u) == 0u ? table.xy : table.zw;
    result |= extract_bits((code & 4u) == 0u ? side.x : side.y, (code & 3u) * 8u, 8u) << shift;
  }
  return result;
}

FN Pair scale_bytes(uint bytes, int zero, float scale, float offset) {
  const half4 levels = half4(as_type<char4>(bytes)) - half4(half(zero));
  return as_type<Pair>(fma(levels, half4(half(scale)), half4(half(-offset))));
}

// Tiles.

typedef simdgroup_half8x8 LeftTile;
typedef simdgroup_half8x8 RightTile;
typedef simdgroup_float8x8 SumTile;

FN LeftTile load_tile(int at, int stride, bool transposed) {
  LeftTile tile;
  simdgroup_load(tile, reinterpret_cast<const threadgroup half*>(shared_at(at)), ulong(stride / 2), ulong2(0), transposed);
  return tile;
}

FN LeftTile load_left(int at, int stride) { return load_tile(at, stride, false); }
FN RightTile load_right(int at, int stride) { return load_tile(at, stride, true); }
FN SumTile zero_tile() { return make_filled_simdgroup_matrix<float, 8, 8>(0.0f); }

FN void multiply_tiles(INOUT(SumTile) sum, LeftTile left, RightTile right) {
  simdgroup_multiply_accumulate(sum, left, right, sum);
}

// Each lane holds two neighbours in one row of a tile. The specification leaves their place open. This is where they
// are on Apple's GPUs, as MLX relies on too, and the first-use check would notice a change.
FN int tile_row() { return index_ / 4 & 4 | index_ / 2 & 3; }
FN int tile_column() { return index_ / 2 & 4 | index_ * 2 & 2; }

FN LeftTile tile_of(half2 own) {
  LeftTile tile;
  tile.thread_elements()[0] = own.x;
  tile.thread_elements()[1] = own.y;
  return tile;
}

FN void store_shared_tile(int at, int stride, SumTile sum) {
  simdgroup_store(sum, reinterpret_cast<threadgroup float*>(shared_at(at)), ulong(stride / 4));
}
