#include "metal_functions.h"

#include "machine.h"
#include "twins.h"

namespace emulator::simd {
namespace {

// Every lane must give a matrix's function the same place.
struct Place {
  int offset;
  int stride;

  static void combine(auto lane) {
    for (int i = 1; i < kLanes; ++i) {
      if (lane(i).offset != lane(0).offset || lane(i).stride != lane(0).stride) fault("lanes name different matrices");
    }
  }
};

// The lanes that hold a matrix's pairs on Apple's GPUs: each quadrant has eight, two to a row.
constexpr int holder(int row, int column) { return row / 4 * 16 + column / 4 * 8 + row % 4 * 2 + column % 4 / 2; }

struct Matmul {
  float* sums;
  const float* left;
  const float* right;

  static void combine(auto lane) {
    if (!matrices_work()) return;
    for (int i = 0; i < 8; ++i) {
      for (int j = 0; j < 8; ++j) {
        for (int k = 0; k < 8; ++k)
          lane(holder(i, j)).sums[j % 2] += lane(holder(i, k)).left[k % 2] * lane(holder(k, j)).right[j % 2];
      }
    }
  }
};

int row() { return thread() % kLanes / 16 * 4 + thread() % 8 / 2; }
int column() { return thread() % 16 / 8 * 4 + thread() % 2 * 2; }

}  // namespace

// These are as on NVIDIA's chips.
void block_barrier() { barrier(); }
void group_barrier() { sync_lanes(); }
unsigned shuffle_xor(unsigned value, int mask) { return shuffle_word(value, mask); }
unsigned maximum(unsigned value) { return lanes_max(value); }
unsigned increment(int offset) { return shared_increment(offset); }

void load_halves(float* pair, int offset, int stride, bool transposed) {
  for (int i = 0; i < 2; ++i) {
    const int element = transposed ? (column() + i) * stride + row() : row() * stride + column() + i;
    pair[i] = low_half(load_shared<unsigned short>(offset + 2 * element));
  }
  Place place{offset, stride};
  meet_warp(place);
}

void store_floats(const float* pair, int offset, int stride) {
  for (int i = 0; i < 2; ++i) store_shared(offset + 4 * (row() * stride + column() + i), pair[i]);
  Place place{offset, stride};
  meet_warp(place);
}

void multiply_add(float* sums, const float* left, const float* right) {
  Matmul operands{sums, left, right};
  meet_warp(operands);
}

}  // namespace emulator::simd
