// Each function of ptx.h, as NVIDIA's "Parallel Thread Execution ISA" describes its instruction.
#include "twins.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

#include "backend/gpu/source/cuda_types.h"
#include "machine.h"

namespace {

using emulator::kLanes;

float half_at(uint word, int index) { return _cvtsh_ss(word >> 16 * index); }

// A double holds the result of an operation on halves closely enough to round as the exact one would.
uint pack_rounded(double low, double high) {
  const auto round = [](double value) {
    // Rounding to odd first keeps the second rounding from meeting a false tie.
    const auto near = static_cast<float>(value);
    uint bits = std::bit_cast<uint>(near);
    if (near != value && std::isfinite(near) && bits % 2 == 0) bits += std::abs(value) > std::abs(near) ? 1 : -1;
    return std::bit_cast<float>(bits);
  };
  return pack_halves(round(low), round(high));
}

struct Shuffle {
  uint value;
  int mask;
  uint result = 0;

  static void combine(auto lane) {
    for (int i = 0; i < kLanes; ++i) lane(i).result = lane((i ^ lane(i).mask) & (kLanes - 1)).value;
  }
};

struct Maximum {
  uint value;

  static void combine(auto lane) {
    uint most = 0;
    for (int i = 0; i < kLanes; ++i) most = std::max(most, lane(i).value);
    for (int i = 0; i < kLanes; ++i) lane(i).value = most;
  }
};

struct WarpBarrier {
  static void combine(auto /*lane*/) { emulator::order_warp(); }
};

// "ldmatrix": each group of four lanes receives one row of each matrix, a word to a lane.
struct Matrices {
  Words row;
  Words result{};

  static void combine(auto lane) {
    for (int i = 0; i < kLanes; ++i) {
      for (int matrix = 0; matrix < 4; ++matrix) lane(i).result[matrix] = lane(8 * matrix + i / 4).row[i % 4];
    }
  }
};

// "Matrix Fragments for mma.m16n8k16" and "for mma.m16n8k32", which agree word for word. With group = lane / 4:
//   a[r] is in row group + 8 (r % 2), at word lane % 4 + 4 (r / 2);
//   b[r] is in column group, at word lane % 4 + 4 r;
//   c[r] is in row group + 8 (r / 2), column 2 (lane % 4) + r % 2.
template <class Sums, auto kLeft, auto kRight, int kPerWord>
struct Matmul {
  Sums& c;
  Words a;
  Pair b;

  static void combine(auto lane) {
    if (!emulator::matrices_work()) return;
    using Number = decltype(kLeft(0, 0));
    constexpr int kDepth = 8 * kPerWord;
    Number left[16][kDepth];
    Number right[kDepth][8];
    for (int i = 0; i < kLanes; ++i) {
      for (int r = 0; r < 4; ++r) {
        for (int e = 0; e < kPerWord; ++e) {
          left[i / 4 + 8 * (r % 2)][(i % 4 + 4 * (r / 2)) * kPerWord + e] = kLeft(lane(i).a[r], e);
          if (r < 2) right[(i % 4 + 4 * r) * kPerWord + e][i / 4] = kRight(lane(i).b[r], e);
        }
      }
    }
    Number sums[16][8] = {};
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < kDepth; ++k) {
        for (int column = 0; column < 8; ++column) sums[row][column] += left[row][k] * right[k][column];
      }
    }
    for (int i = 0; i < kLanes; ++i) {
      for (int r = 0; r < 4; ++r) lane(i).c[r] += sums[i / 4 + 8 * (r / 2)][2 * (i % 4) + r % 2];
    }
  }
};

int signed_byte(uint word, int index) { return static_cast<int8_t>(word >> 8 * index); }
int unsigned_byte(uint word, int index) { return static_cast<uint8_t>(word >> 8 * index); }

}  // namespace

int thread_index() { return emulator::thread(); }
int block_x() { return emulator::block(0); }
int block_y() { return emulator::block(1); }
int block_z() { return emulator::block(2); }
void barrier() { emulator::meet_block(emulator::call_path()); }
void await_launch() { emulator::await_launch(); }
void await_inputs() { emulator::await_launch(); }

bool is_spare(int threads) {
  emulator::keep_threads(threads);
  return false;
}

uint take_ticket(Address counter) { return emulator::increment_counter(counter); }
uint count_block(Address counter) { return emulator::increment_counter(counter); }
void await_blocks(Address counter, uint blocks) { emulator::await_counter(counter, blocks); }
void reset_counter(Address counter) { emulator::reset_counter(counter); }

void sync_lanes() {
  WarpBarrier operands;
  emulator::meet_warp(operands);
}

uint shuffle_word(uint value, int mask) {
  Shuffle operands{value, mask};
  emulator::meet_warp(operands);
  return operands.result;
}

uint lanes_max(uint value) {
  Maximum operands{value};
  emulator::meet_warp(operands);
  return operands.value;
}

uint shared_increment(int offset) { return emulator::increment_shared(offset); }
void prefetch(Address /*address*/) {}  // which may be anything
void copy_to_shared(int offset, Address address) { emulator::start_copy(offset, address, 16); }
void await_copies() { emulator::finish_copies(); }

Words load_matrices(int offset) {
  Matrices operands{load_shared<Words>(offset)};
  emulator::meet_warp(operands);
  return operands.result;
}

uint float_bits(float value) { return std::bit_cast<uint>(value); }
float bits_float(uint bits) { return std::bit_cast<float>(bits); }

// "cvt.rni.s32.f32": ties go to even, what is too large is clamped, and NaN gives 0.
int nearest(float value) {
  return std::isnan(value) ? 0 : static_cast<int>(std::clamp<double>(std::nearbyint(value), INT_MIN, INT_MAX));
}

float fused_multiply_add(float a, float b, float c) { return std::fma(a, b, c); }

int dot_bytes(uint a, uint b, int sum) {
  uint total = sum;
  for (int i = 0; i < 4; ++i) total += signed_byte(a, i) * signed_byte(b, i);
  return static_cast<int>(total);
}

uint permute(uint a, uint b, uint selector) {
  if ((selector & 0x8888) != 0) emulator::fault("a selector of permute() is above 7");
  const uint64_t bytes = uint64_t{b} << 32 | a;
  uint result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

// "ex2.approx.ftz" flushes subnormal results to zero.
float power_of_two(float exponent) { return exponent < -126 ? 0 : std::exp2(exponent); }

uint pack_halves(float low, float high) {
  return uint{_cvtss_sh(high, _MM_FROUND_TO_NEAREST_INT)} << 16 | _cvtss_sh(low, _MM_FROUND_TO_NEAREST_INT);
}

float low_half(uint word) { return half_at(word, 0); }

uint subtract_halves(uint a, uint b) {
  const auto part = [&](int i) { return double{half_at(a, i)} - half_at(b, i); };
  return pack_rounded(part(0), part(1));
}

uint multiply_add_halves(uint a, uint b, uint c) {
  const auto part = [&](int i) { return double{half_at(a, i)} * half_at(b, i) + half_at(c, i); };
  return pack_rounded(part(0), part(1));
}

void mma_halves(Quad& c, Words a, uint b0, uint b1) {
  Matmul<Quad, half_at, half_at, 2> operands{c, a, Pair(b0, b1)};
  emulator::meet_warp(operands);
}

void mma_signed_bytes(Words& c, Words a, uint b0, uint b1) {
  Matmul<Words, signed_byte, signed_byte, 4> operands{c, a, Pair(b0, b1)};
  emulator::meet_warp(operands);
}

// "Matrix Fragments for mma.m16n8k16 with integer type" are the first half of those for mma.m16n8k32.
void mma_16_bytes(Words& c, uint a0, uint a1, uint b) {
  Matmul<Words, signed_byte, signed_byte, 4> operands{c, Words(a0, a1, 0, 0), Pair(b, 0)};
  emulator::meet_warp(operands);
}

void mma_mixed_bytes(Words& c, Words a, uint b0, uint b1) {
  Matmul<Words, unsigned_byte, signed_byte, 4> operands{c, a, Pair(b0, b1)};
  emulator::meet_warp(operands);
}
