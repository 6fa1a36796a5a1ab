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

struct Matmul {
  float* sums;
  const float* left;
  const float* right;

  static void combine(auto lane) {
    if (!matrices_work()) return;
    for (int i = 0; i < 64; ++i) {
      for (int k = 0; k < 8; ++k) {
        const int left = i / 8 * 8 + k;
        const int right = k * 8 + i % 8;
        lane(i / 2).sums[i % 2] += lane(left / 2).left[left % 2] * lane(right / 2).right[right % 2];
      }
    }
  }
};

int row() { return thread() % kLanes / 4; }
int column() { return thread() % 4 * 2; }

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
