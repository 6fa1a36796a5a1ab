// The CUDA prelude. GPU kernels are written once, in what CUDA, GLSL and Metal have in common: no pointers, templates
// or overloads; casts as in float(x); shapes in structs, which are constants once functions are inlined. Each
// language's prelude supplies the rest, and this one is the model for the others.
//
// An instance defines THREADS, LANES, SHARED_BYTES, ARGUMENTS and TILE before the prelude. Kernels may also use min,
// max and abs of ints and floats, and sqrt, exp and log; and from ptx.h: thread_index, block_x, block_y, block_z,
// barrier, sync_lanes, shuffle_word, lanes_max, await_inputs, see_finished_launches, load_early, shared_increment,
// prefetch, copy_to_shared, await_copies, pinned, float_bits, bits_float, nearest, dot_bytes, power_of_two, pack_halves
// and low_half.
#pragma once

#include "ptx.h"

#define FOR_UNROLLED _Pragma("unroll") for
#define FOR_ROLLED _Pragma("unroll 1") for
#define INOUT(Type) Type&

struct Arguments {
  Address values[ARGUMENTS];
};
#define ARGUMENT(index) arguments.values[index]
// RESIDENT_BLOCKS must fit a multiprocessor's registers together.
#ifdef RESIDENT_BLOCKS
#define LAUNCH_BOUNDS __launch_bounds__(THREADS, RESIDENT_BLOCKS)
#else
#define LAUNCH_BOUNDS __launch_bounds__(THREADS)
#endif
#define BEGIN_KERNEL extern "C" __global__ void LAUNCH_BOUNDS hone_kernel(const Arguments arguments) {
#define END_KERNEL }

// An integer of under 22 bits, added to the bits of this float, is added to its value.
constexpr uint kBiasBits = 0x4b400000;
constexpr float kBias = 12582912.0f;

// Every access is aligned to its size.
FN uint load_short(Address at) { return load_global<unsigned short>(at); }
FN uint load_word(Address at) { return load_global<uint>(at); }
FN Pair load_pair(Address at) { return load_global<Pair>(at); }
FN Words load_words(Address at) { return load_global<Words>(at); }
FN void store_byte(Address at, uint value) { store_global(at, static_cast<unsigned char>(value)); }
FN void store_short(Address at, uint value) { store_global(at, static_cast<unsigned short>(value)); }
FN void store_word(Address at, uint value) { store_global(at, value); }
FN void store_pair(Address at, Pair value) { store_global(at, value); }
FN void store_words(Address at, Words value) { store_global(at, value); }

FN uint shared_word(int at) { return load_shared<uint>(at); }
FN Pair shared_pair(int at) { return load_shared<Pair>(at); }
FN Words shared_words(int at) { return load_shared<Words>(at); }
FN void store_shared_word(int at, uint value) { store_shared(at, value); }
FN void store_shared_pair(int at, Pair value) { store_shared(at, value); }
FN void store_shared_words(int at, Words value) { store_shared(at, value); }

// Replaces each byte of `codes`, which is below 16, by that byte of the table.
FN uint look_up(Words table, uint codes) {
  const uint selector = permute(codes | codes >> 4, 0u, 0x4420u);
  const uint low = permute(table[0], table[1], selector & 0x7777u);
  const uint high = permute(table[2], table[3], selector & 0x7777u);
  return permute(low, high, 0x3210u | (selector & 0x8888u) >> 1);
}

// Four signed bytes as four halves: (byte - zero) * scale - offset. A byte under 0x64 is the half 1024 + byte.
FN Pair scale_bytes(uint bytes, int zero, float scale, float offset) {
  const uint bias = (0x6480u + zero) * 0x10001u;
  Pair halves;
  FOR_UNROLLED (int i = 0; i < 2; ++i) {
    const uint levels = subtract_halves(permute(bytes ^ 0x80808080u, 0x64u, i == 0 ? 0x4140u : 0x4342u), bias);
    halves[i] = multiply_add_halves(levels, pack_halves(scale, scale), pack_halves(-offset, -offset));
  }
  return halves;
}

// Tiles of TILE x TILE, each held by a subgroup: sum[i][j] += left[i][:] . right[j][:]. Both sides are loaded from rows
// of halves in shared memory, `stride` bytes apart, and sums are stored there as rows of floats.
typedef Words LeftTile;
typedef Words RightTile;
struct SumTile {
  Quad columns[2];
};

FN LeftTile load_left(int at, int stride) {
  const int lane = thread_index() % 32;
  return load_matrices(at + lane % 16 * stride + lane / 16 * 16);
}

FN RightTile load_right(int at, int stride) {
  const int lane = thread_index() % 32;
  return load_matrices(at + (lane % 8 + lane / 16 * 8) * stride + lane / 8 % 2 * 16);
}

FN SumTile zero_tile() { return {{Quad(0.0f), Quad(0.0f)}}; }

FN void multiply_tiles(SumTile& sum, LeftTile left, RightTile right) {
  mma_halves(sum.columns[0], left, right[0], right[1]);
  mma_halves(sum.columns[1], left, right[2], right[3]);
}

FN void store_shared_tile(int at, int stride, SumTile sum) {
  const int lane = thread_index() % 32;
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    const Quad values = sum.columns[i / 2];
    store_shared_pair(at + (lane / 4 + i % 2 * 8) * stride + i / 2 * 32 + lane % 4 * 8,
                      Pair(float_bits(values[i % 2 * 2]), float_bits(values[i % 2 * 2 + 1])));
  }
}
