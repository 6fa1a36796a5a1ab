// Experts that lie in main memory as they are packed for a GPU, so that one copy serves both the CPU and the uploads.
// Each lane takes one unit of 32 weights of a row.
#pragma once

#include "maths.h"

namespace hone::simd {

// Each lane's low 16 bits.
HONE_INLINE Floats from_halves(Words bits) {
  const auto halves = convert<Vector<u16, kLanes>>(bits);
  return load_f16(&halves);
}

// Four vectors hold 16 bytes for each of kLanes units.
using Quarters = Ints[4];

HONE_INLINE Floats sums_by_unit(const Quarters& parts) {
  const auto all = load<Vector<int, 4 * kLanes>>(parts);
  const Vector<int, 2 * kLanes> pairs = all.even + all.odd;
  return convert<Floats>(pairs.even + pairs.odd);
}

// For each of a vector's units, one of its `kStride` words, four times over.
template <int kStride>
HONE_INLINE Words spread(const char* from, int word) {
  const auto words = load<Words>(from);
  Words result;
  FOR_UNROLLED (int i = 0; i < kLanes; ++i) result[i] = words[i / 4 * kStride + word];
  return result;
}

// kLanes units of one row, ready for any number of tokens. Index h is for their first or last 16 weights.
template <PlaneFormat kFormat>
struct PlaneUnits {
  static constexpr bool kSigned = kFormat.bits == 8 || kFormat.tabled;

  Quarters codes[2];
  Floats scales[2];
  Floats offsets[2];  // for each of the activations' sum

  HONE_INLINE PlaneUnits(const char* weights, const PlaneMatrix& matrix, Size unit) {
    FOR_UNROLLED (int i = 0; i < 8; ++i)
      codes[i / 4][i % 4] = unpack(weights, matrix, unit + i % 4 * (kLanes / 4), i / 4);
    Floats mins[2] = {0, 0};
    const char* factors = weights + matrix.factors;
    if constexpr (kFormat.float_scales) {
      const Words both = convert<Words>(load<Vector<u16, kLanes>>(factors + 2 * unit));
      FOR_UNROLLED (int h = 0; h < 2; ++h) scales[h] = from_e4m3(both >> 8 * h & 255) * kFormat.unit;
    } else if constexpr (kFormat.factored) {
      const Words both = convert<Words>(load<Vector<u16, kLanes>>(factors + 2 * unit));
      const Words two = load<Words>(weights + matrix.blocks + unit / 8 * 4);
      const Words block = lane_indices() < 8 ? Words(two[0]) : Words(two[1]);
      FOR_UNROLLED (int h = 0; h < 2; ++h) {
        const Words own = (kFormat.group == 16 && h == 1 ? both >> 8 : both) & 255;
        const bool nibbles = kFormat.group == 16 && kFormat.has_min;
        const Ints scale = as<Ints>(nibbles ? own & 15 : own) - kFormat.scale_zero;
        scales[h] = convert<Floats>(scale) * from_halves(block) * kFormat.unit;
        if (kFormat.has_min)
          mins[h] = convert<Floats>(as<Ints>(nibbles ? own >> 4 : both >> 8)) * from_halves(block >> 16);
      }
    } else if constexpr (kFormat.has_min) {
      const Words both = load<Words>(factors + 4 * unit);
      scales[0] = scales[1] = from_halves(both);
      mins[0] = mins[1] = from_halves(both >> 16);
    } else {
      scales[0] = scales[1] = kFormat.bf16 ? load_bf16(factors + 2 * unit) : load_f16(factors + 2 * unit);
    }
    FOR_UNROLLED (int h = 0; h < 2; ++h) offsets[h] = mins[h] + scales[h] * static_cast<float>(kFormat.zero);
  }

  HONE_INLINE static Ints unpack(const char* weights, const PlaneMatrix& matrix, Size unit, int h) {
    if constexpr (kFormat.bits == 8) return load<Ints>(weights + (h == 0 ? matrix.first : matrix.second) + 16 * unit);
    const Words word = as<Words>(lane_indices() & 3);
    Words bits = 0;
    if (kFormat.bits & 4) bits = load<Words>(weights + matrix.first + 16 * unit) >> 4 * h & 0x0f0f0f0f;
    if (kFormat.bits & 2)
      bits |= (spread<2>(weights + matrix.second + 8 * unit, h) >> 2 * word & 0x03030303) << (kFormat.bits & 4);
    if (kFormat.bits & 1)
      bits |= (spread<1>(weights + matrix.single + 4 * unit, 0) >> (word + 4 * h) & 0x01010101) << (kFormat.bits & 6);
    return kFormat.tabled ? look_up(kFormat.levels, as<Ints>(bits)) : as<Ints>(bits);
  }

  HONE_INLINE static Ints add_dot(Ints sum, Ints own, Ints x) {
    if (!kSigned || kArm) return dot_bytes(sum, own, x);
    return dot_bytes(sum, as<Ints>(__builtin_elementwise_abs(as<Bytes>(own))), apply_signs(x, own));
  }

  // With the units from `unit` on of a row of `columns` bytes.
  HONE_INLINE Floats dot(const char* x, int columns, int unit) const {
    const auto facts = load<Vector<u32, 2 * kLanes>>(x + columns + 8 * unit);
    Floats total = 0;
    Quarters sums = {};
    FOR_UNROLLED (int h = 0; h < 2; ++h) {
      FOR_UNROLLED (int i = 0; i < 4; ++i) {
        const Ints own = load<Ints>(x + h * (columns / 2) + 16 * unit + 4 * kLanes * i);
        sums[i] = add_dot(kFormat.group == 32 ? sums[i] : Ints(0), codes[h][i], own);
      }
      if (kFormat.group == 16 || h == 1) total = fma(sums_by_unit(sums), scales[h], total);
      if (kFormat.has_min || kFormat.zero != 0) total = fma(from_halves(facts.odd >> 16 * h), -offsets[h], total);
    }
    return total * as<Floats>(Words(facts.even));
  }
};

constexpr int kPlaneTile = 4;  // tokens

// 32 rows of an expert's matrix.
struct PlaneRows {
  const PlaneExpert& expert;
  const PlaneMatrix& matrix;
  int first;

  [[nodiscard]] int row_units() const { return matrix.columns / 32; }
};

// The rows lie in several short runs, which end before the hardware's prefetcher has found them.
template <PlaneFormat kFormat>
HONE_INLINE void prefetch_units(const PlaneRows& rows, int unit) {
  const Size own = Size{rows.first} * rows.row_units() + unit;
  const auto ask = [&](Size plane, int eighths) {  // of a byte, for each unit
    FOR_UNROLLED (int line = 0; line < eighths * kLanes / 8; line += kCacheLine)
      __builtin_prefetch(rows.expert.weights + plane + own * eighths / 8 + line, 0, 2);
  };
  if (kFormat.bits >= 4) ask(rows.matrix.first, 128);
  if (kFormat.bits & 10) ask(rows.matrix.second, kFormat.bits == 8 ? 128 : 64);
  if (kFormat.bits & 1) ask(rows.matrix.single, 32);
  ask(rows.matrix.factors, kFormat.has_min && !kFormat.factored ? 32 : 16);
  if (kFormat.factored && unit % 64 == 0) ask(rows.matrix.blocks, 4);
}

constexpr int kAheadUnits = 256;

// For each of `count` rows of bytes. `next` are the rows that this thread will probably take after these.
template <PlaneFormat kFormat, int kTile>
void multiply_tile(const PlaneRows& rows, const PlaneRows& next, const char* const* x, int count, float (*out)[32]) {
  const PlaneMatrix& matrix = rows.matrix;
  const int units = rows.row_units();
  for (int row = 0; row < 32; ++row) {
    Floats sums[kTile] = {};
    for (int unit = 0; unit < units; unit += kLanes) {
      const int ahead = row * units + unit + min(kAheadUnits, 32 * units);
      ahead < 32 * units ? prefetch_units<kFormat>(rows, ahead) : prefetch_units<kFormat>(next, ahead - 32 * units);
      const PlaneUnits<kFormat> weights(rows.expert.weights, matrix, Size{rows.first + row} * units + unit);
      FOR_UNROLLED (int t = 0; t < kTile; ++t) {
        if (t < count) sums[t] += lane_indices() + unit < units ? weights.dot(x[t], matrix.columns, unit) : Floats(0);
      }
    }
    const float bias = matrix.bias != nullptr ? matrix.bias[rows.expert.expert * matrix.rows + rows.first + row] : 0;
    const float scale = matrix.scales != nullptr ? matrix.scales[rows.expert.expert] : 1;
    FOR_UNROLLED (int t = 0; t < kTile; ++t) {
      if (t < count) out[t][row] = sum_of(sums[t]) * scale + bias;
    }
  }
}

template <PlaneFormat kFormat>
void multiply_planes(const PlaneRows& rows, const PlaneRows& next, const char* const* x, int count, float (*out)[32]) {
  count == 1 ? multiply_tile<kFormat, 1>(rows, next, x, 1, out)
             : multiply_tile<kFormat, kPlaneTile>(rows, next, x, count, out);
}

inline void store_unit(const float* values, char* row, int width, int unit) {
  i8 bytes[32];
  const float scale = round_to_bytes<32, 127>(values, bytes);
  Floats sums = 0;
  for (int i = 0; i < 32; ++i) sums[i / 16] += static_cast<float>(bytes[i]);
  const Vector<u16, kLanes> halves = to_f16(sums);
  __builtin_memcpy(row + 16 * unit, bytes, 16);
  __builtin_memcpy(row + width / 2 + 16 * unit, bytes + 16, 16);
  store(row + width + 8 * unit, scale);
  __builtin_memcpy(row + width + 8 * unit + 4, &halves, 4);
}

// `kActivation` takes the results of `up` and of `gate`.
template <PlaneFormat kUp, PlaneFormat kGate, PlaneFormat kDown, auto kActivation>
struct PlaneExperts {
  static void run(const PlaneArguments& call, int first, int last) {
    if (call.adding) return add_results(call, 32 * first, 32 * last);
    const int units = call.up.rows / 32;
    for (int piece = first; piece < last; ++piece) {
      const int after = min(piece + 1, call.expert_count * units - 1);
      make_hidden(call, call.experts[piece / units], piece % units,
                  {call.experts[after / units], call.up, after % units * 32});
    }
  }

  static void make_hidden(const PlaneArguments& call, const PlaneExpert& expert, int unit, const PlaneRows& next) {
    const PlaneRows gates{expert, call.gate, 32 * unit};
    for (int entry = expert.first; entry < expert.first + expert.count; entry += kPlaneTile) {
      const int count = min(kPlaneTile, expert.first + expert.count - entry);
      const char* x[kPlaneTile];
      for (int t = 0; t < count; ++t) x[t] = call.x.at<char>(call.entries[entry + t].token);
      float up[kPlaneTile][32];
      float gate[kPlaneTile][32] = {};
      multiply_planes<kUp>({expert, call.up, 32 * unit}, call.gate.rows > 0 ? gates : next, x, count, up);
      if (call.gate.rows > 0) multiply_planes<kGate>(gates, next, x, count, gate);
      for (int t = 0; t < count; ++t) {
        for (int i = 0; i < 32; i += kLanes)
          store(up[t] + i, kActivation(load<Floats>(up[t] + i), load<Floats>(gate[t] + i)));
        store_unit(up[t], call.hidden.at<char>(entry + t), call.up.rows, unit);
      }
    }
  }

  static void add_results(const PlaneArguments& call, int first_row, int last_row) {
    for (int token = 0; token < call.tokens; ++token) {
      for (int row = first_row; row < last_row; row += kLanes) store(call.out.at(token) + row, Floats(0));
    }
    const PlaneExpert* end = call.experts + call.expert_count;
    for (const PlaneExpert* expert = call.experts; expert < end; ++expert) {
      for (int entry = expert->first; entry < expert->first + expert->count; entry += kPlaneTile) {
        const int count = min(kPlaneTile, expert->first + expert->count - entry);
        const char* hidden[kPlaneTile];
        for (int t = 0; t < count; ++t) hidden[t] = call.hidden.at<char>(entry + t);
        for (int row = first_row; row < last_row; row += 32) {
          float results[kPlaneTile][32];
          const bool last = row + 32 == last_row;
          const PlaneRows next{expert[last && expert + 1 < end ? 1 : 0], call.down, last ? first_row : row + 32};
          multiply_planes<kDown>({*expert, call.down, row}, next, hidden, count, results);
          for (int t = 0; t < count; ++t) {
            const auto [token, weight] = call.entries[entry + t];
            for (int i = 0; i < 32; ++i) call.out.at(token)[row + i] += weight * results[t][i];
          }
        }
      }
    }
  }
};

}  // namespace hone::simd
