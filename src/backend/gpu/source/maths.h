// What every kernel builds on the prelude.
#pragma once

#define LOG2_E 1.44269504f
#define FREE_SHARED 512  // the bytes before this serve reductions

// A loop along the depth of a product of tiles. Without a matrix unit, one step is code enough.
#ifdef PLAIN_TILES
#define FOR_DEPTH FOR_ROLLED
#else
#define FOR_DEPTH FOR_UNROLLED
#endif

FN int lane_index() { return thread_index() % LANES; }
FN int subgroup_index() { return thread_index() / LANES; }
FN int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }

FN Quad as_quad(Words w) { return Quad(bits_float(w[0]), bits_float(w[1]), bits_float(w[2]), bits_float(w[3])); }
FN Words as_words(Quad q) { return Words(float_bits(q[0]), float_bits(q[1]), float_bits(q[2]), float_bits(q[3])); }
FN Address as_address(uint low, uint high) { return Address(low) | Address(high) << 32; }

FN float load_float(Address at) { return bits_float(load_word(at)); }
FN Quad load_quad(Address at) { return as_quad(load_words(at)); }
FN Address load_address(Address at) {
  Pair words = load_pair(at);
  return as_address(words[0], words[1]);
}
FN void store_float(Address at, float value) { store_word(at, float_bits(value)); }
FN void store_quad(Address at, Quad value) { store_words(at, as_words(value)); }
FN float shared_float(int at) { return bits_float(shared_word(at)); }
FN Quad shared_quad(int at) { return as_quad(shared_words(at)); }
FN void store_shared_float(int at, float value) { store_shared_word(at, float_bits(value)); }
FN void store_shared_quad(int at, Quad value) { store_shared_words(at, as_words(value)); }

// Rows of floats are padded to whole quads.
FN Address float_at(Address rows, int width, int row, int index) {
  return rows + (Address(row) * Address(ceil_div(width, 4) * 16) + Address(index * 4));
}

FN float high_half(uint word) { return low_half(word >> 16); }
FN Quad halves_quad(uint a, uint b) { return Quad(low_half(a), high_half(a), low_half(b), high_half(b)); }

FN Pair quad_halves(Quad values) {
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    if (abs(values[i]) > 65504.0f) values[i] = values[i] < 0.0f ? -65504.0f : 65504.0f;  // and NaN stays NaN
  }
  return Pair(pack_halves(values[0], values[1]), pack_halves(values[2], values[3]));
}

// Bytes 0, 2, 1 and 3 as halves, with no conversion: under 0x64, a byte is the half 1024 + byte.
FN Pair raised_halves(uint bytes) {
  return Pair(bytes & 0x00ff00ffu | 0x64006400u, bytes >> 8 & 0x00ff00ffu | 0x64006400u);
}

FN float largest_size(Quad q) { return max(max(abs(q[0]), abs(q[1])), max(abs(q[2]), abs(q[3]))); }

// The nearest integers, as signed bytes.
FN uint quad_bytes(Quad values) {
  uint bytes = 0u;
  FOR_UNROLLED (int i = 0; i < 4; ++i) bytes |= (uint(nearest(values[i])) & 255u) << (8 * i);
  return bytes;
}

FN float sigmoid(float x) { return 1.0f / (1.0f + power_of_two(-LOG2_E * x)); }
FN Quad sigmoids(Quad x) { return Quad(sigmoid(x[0]), sigmoid(x[1]), sigmoid(x[2]), sigmoid(x[3])); }
FN Quad silu(Quad x) { return x * sigmoids(x); }

// With `sigmoid`, the functions of graph/expr.h.
FN float softplus(float x) { return x > 15.0f ? x : x < -10.0f ? exp(x) : log(1.0f + exp(x)); }
FN float square_root(float x) { return sqrt(x); }
FN float at_most(float x, float limit) { return x > limit ? limit : x; }
FN float at_least(float x, float limit) { return x < limit ? limit : x; }
FN float multiply_add(float a, float b, float c) { return a * b + c; }

// A team is a run of threads, a power of two long. All threads of the subgroup must make these calls together, and
// all of the block if a team is wider than a subgroup.

FN float shuffle(float value, int mask) { return bits_float(shuffle_word(float_bits(value), mask)); }

FN float team_reduce(float value, int team, bool largest) {
  FOR_UNROLLED (int level = 0; level < 7; ++level) {
    if ((1 << level) < min(team, LANES)) {
      float other = shuffle(value, 1 << level);
      value = largest ? max(value, other) : value + other;
    }
  }
  if (team <= LANES) return value;
  if (lane_index() == 0) store_shared_float(subgroup_index() * 4, value);
  barrier();
  int first = thread_index() / team * (team / LANES);
  value = shared_float(first * 4);
  for (int i = 1; i < team / LANES; ++i) {
    float other = shared_float((first + i) * 4);
    value = largest ? max(value, other) : value + other;
  }
  barrier();
  return value;
}

FN float team_sum(float value, int team) { return team_reduce(value, team, false); }
FN float team_max(float value, int team) { return team_reduce(value, team, true); }

// The quad of thread `thread_index() ^ mask`. Between subgroups it takes 16 shared bytes a thread.
FN Quad exchange(Quad own, int mask) {
  if (mask < LANES)
    return Quad(shuffle(own[0], mask), shuffle(own[1], mask), shuffle(own[2], mask), shuffle(own[3], mask));
  store_shared_quad(FREE_SHARED + thread_index() * 16, own);
  barrier();
  Quad other = shared_quad(FREE_SHARED + (thread_index() ^ mask) * 16);
  barrier();
  return other;
}

// Each team of size / 4 threads holds up to 1,024 elements. Twice over, this multiplies by `size`.
FN Quad hadamard(int size, Quad x) {
  x = Quad(x[0] + x[1], x[0] - x[1], x[2] + x[3], x[2] - x[3]);
  x = Quad(x[0] + x[2], x[1] + x[3], x[0] - x[2], x[1] - x[3]);
  FOR_UNROLLED (int level = 0; level < 8; ++level) {
    if ((4 << level) < size) x = exchange(x, 1 << level) + x * ((thread_index() >> level & 1) != 0 ? -1.0f : 1.0f);
  }
  return x;
}
