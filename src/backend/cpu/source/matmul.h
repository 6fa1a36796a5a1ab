// GEMV and GEMM, dense or grouped by expert (MoE), for any number of tokens: the walk over stripes and tiles, and
// the epilogue. See MatmulArguments.
#pragma once

#include "matmul_grid.h"
#include "matmul_tile.h"
#include "matmul_tile_arm.h"

namespace hone::simd {

// `kEpilogue` is generated from expressions.
template <MatmulShape S, int kMaxTokens, int kUnroll, Staging kStaging, auto kEpilogue>
class Matmul {
 public:
  static void run(const MatmulArguments& call, int first, int last) {
    Piece piece = locate(call, first);
    for (int index = first; index < last; ++index) {
      const Piece next = locate(call, index + 1);
      if (piece.stripe < call.stripes) multiply_piece(call, piece, next);
      piece = next;
    }
  }

 private:
  using Results = Floats[kMaxTokens][S.panels];
  using Reader = StripeReader<S, kStaging>;
  static constexpr int kStripeBytes = S.stored_stripe_bytes();
  static constexpr bool kStages = StagedStripe<S>::kUsable && kMaxTokens > 1;
  static constexpr int kLongStrip = 24 * 1024 / kStripeBytes + 1;  // stripes
  // On Arm, unpacking takes the registers of a few results.
  static constexpr int kPackedTokens = S.signed_codes ? min(kMaxTokens, 8 / S.panels) : kMaxTokens;

  struct Piece {
    const MatmulGroup* group;
    int stripe;
    Size offset;  // of its weights
  };

  static Piece locate(const MatmulArguments& call, int index) {
    const int strip = index / call.strip;
    const MatmulGroup* group = call.groups + strip % call.group_count;
    const int stripe = strip / call.group_count * call.strip + index % call.strip;
    return {group, stripe, (Size{group->matrix} * call.stripes + stripe) * kStripeBytes};
  }

  static int first_column(const MatmulArguments& call, Piece piece) {
    return piece.group->matrix * call.output_step + piece.stripe * S.stripe_rows();
  }

  // A stripe of the weights or of the gate, and what to fetch while it is read.
  struct Stream {
    const char* stripe;
    Prefetcher ahead;
  };

  static void multiply_piece(const MatmulArguments& call, Piece piece, Piece next) {
    if constexpr (kStages) {
      if (piece.group->count >= kStagingTiles * kMaxTokens) return multiply_staged(call, piece, next);
    }
    const int tiles = (piece.group->count + kPackedTokens - 1) / kPackedTokens;
    Stream weights = start_stream(call, call.weights, piece, next, tiles);
    Stream gate = start_stream(call, call.gate, piece, next, tiles);
    ExpandedStripe<S> expanded[2];
    if constexpr (S.grid.width != 0) {
      weights.stripe = expanded[0].fill(weights.stripe, call.grid, weights.ahead);
      if (call.gate != nullptr) gate.stripe = expanded[1].fill(gate.stripe, call.grid, gate.ahead);
    }

    Reader readers[2];
    readers[0].open(weights.stripe);
    if (call.gate != nullptr) readers[1].open(gate.stripe);

    const int count = piece.group->count;
    const int column = first_column(call, piece);
    for (int tile = 0, entry = piece.group->first; tile < tiles; ++tile) {
      const int tokens = (count + tile) / tiles;  // nearly equal tiles, since a narrow one is slow
      const char* inputs[kMaxTokens];
      begin_tile(call, piece, entry, tokens, column, inputs);
      if (next.group != piece.group && call.output_rows != nullptr) fetch_inputs(call, *next.group, tile, tiles);

      Results results;
      Results gates;
      multiply_tile(tokens, readers[0], inputs, weights.ahead, results);
      if (call.gate != nullptr) multiply_tile(tokens, readers[1], inputs, gate.ahead, gates);
      FOR_ROLLED (int t = 0; t < tokens; ++t) {
        finish(call, entry++, column, results[t], gates[t]);
      }
    }
  }

  // Unpacks the stripe once for all its whole tiles.
  [[gnu::noinline]] static void multiply_staged(const MatmulArguments& call, Piece piece, Piece next) {
    const int column = first_column(call, piece);
    const int tiles = piece.group->count / kMaxTokens;
    const int lines = kStripeBytes / kCacheLine / tiles + 1;  // of the next stripe, fetched before each tile
    StagedStripe<S> weights;
    StagedStripe<S> gate;
    stage(call, call.weights + piece.offset, weights);
    if (call.gate != nullptr) stage(call, call.gate + piece.offset, gate);

    int entry = piece.group->first;
    for (int tile = 0; tile < tiles; ++tile) {
      const char* inputs[kMaxTokens];
      begin_tile(call, piece, entry, kMaxTokens, column, inputs);
      FOR_ROLLED (int line = tile * lines; line < (tile + 1) * lines; ++line) {
        __builtin_prefetch(call.weights + next.offset + line * kCacheLine, 0, 2);
        if (call.gate != nullptr) __builtin_prefetch(call.gate + next.offset + line * kCacheLine, 0, 2);
      }
      Results results;
      Results gates;
      multiply_staged_tile(weights, inputs, results);
      if (call.gate != nullptr) multiply_staged_tile(gate, inputs, gates);
      FOR_ROLLED (int t = 0; t < kMaxTokens; ++t) finish(call, entry++, column, results[t], gates[t]);
    }
    const MatmulGroup rest{piece.group->matrix, entry, piece.group->count % kMaxTokens};
    if (rest.count > 0) multiply_piece(call, {&rest, piece.stripe, piece.offset}, next);
  }

  [[gnu::noinline]] static void stage(const MatmulArguments& call, const char* stripe, StagedStripe<S>& staged) {
    ExpandedStripe<S> expanded;
    if constexpr (Prefetcher none{nullptr, 0}; S.grid.width != 0) stripe = expanded.fill(stripe, call.grid, none);
    staged.fill(stripe);
  }

  [[gnu::noinline]] static void multiply_staged_tile(const StagedStripe<S>& weights, const char* const* inputs,
                                                     Results& results) {
    Prefetcher none{nullptr, 0};
    ArmTile<S, kMaxTokens, kUnroll>::multiply(&weights, inputs, none, results);
  }

  HONE_INLINE static void begin_tile(const MatmulArguments& call, Piece piece, int entry, int tokens, int column,
                                     const char** inputs) {
    FOR_ROLLED (int t = 0; t < tokens; ++t) {
      inputs[t] = call.input.at<char>(row(call.input_rows, entry + t)) + piece.group->matrix * call.input_step;
      fetch_outputs(call, entry + t, column);
    }
  }

  // One token's pass runs a fixed distance behind its prefetches. Slower passes fetch the next stripe between them,
  // and so do those of a short strip, which soon jumps to another expert.
  static Stream start_stream(const MatmulArguments& call, const char* weights, Piece piece, Piece next, int tiles) {
    const char* stripe = weights + piece.offset;
    const int passes = S.grid.width != 0 ? tiles + 1 : tiles;
    if (piece.group->count > 1 || passes > 1 || call.strip < kLongStrip)
      return {stripe, {weights + next.offset, (kCacheLine + passes - 1) / passes}};
    return {stripe, {stripe + call.prefetch, call.prefetch != 0 ? kCacheLine : 0}};
  }

  template <int kTokens = kPackedTokens>
  [[gnu::noinline]] static void multiply_tile(int tokens, const Reader& weights, const char* const* inputs,
                                              Prefetcher& ahead, Results& results) {
    if constexpr (kTokens > 1) {
      if (tokens < kTokens) return multiply_tile<kTokens - 1>(tokens, weights, inputs, ahead, results);
    }
    auto& used = reinterpret_cast<Floats(&)[kTokens][S.panels]>(results);
    Prefetcher local = ahead;
    if constexpr (S.signed_codes) {
      ArmTile<S, kTokens, kUnroll>::multiply(weights.packed(), inputs, local, used);
    } else if constexpr (S.element == Element::quantised) {
      QuantisedTile<S, kTokens, kUnroll>::multiply(weights, inputs, local, used);
    } else if constexpr (S.element == Element::fp8) {
      Fp8Tile<S, kTokens>::multiply(weights.packed(), inputs, local, used);
    } else {
      FloatTile<S, kTokens, kUnroll>::multiply(weights.packed(), inputs, local, used);
    }
    ahead = local;
  }

  // A tile's share of the next expert's inputs, which are too many to stay in the second-level cache between strips.
  static void fetch_inputs(const MatmulArguments& call, const MatmulGroup& group, int tile, int tiles) {
    const char* end = call.input.at<char>(group.first + group.count * (tile + 1) / tiles);
    FOR_ROLLED (const char* at = call.input.at<char>(group.first + group.count * tile / tiles); at < end;
                at += kCacheLine) {
      __builtin_prefetch(at, 0, 2);
    }
  }

  // Each token's results lie in another row, where no hardware prefetcher looks.
  HONE_INLINE static void fetch_outputs(const MatmulArguments& call, int entry, int column) {
    const int output = row(call.output_rows, entry);
    FOR_UNROLLED (int i = 0; i < S.stripe_rows(); i += kCacheLine / sizeof(float)) {
      __builtin_prefetch(call.output.at(output) + column + i);
      if (call.residual.data != nullptr) __builtin_prefetch(call.residual.at(output) + column + i);
    }
  }

  HONE_INLINE static void finish(const MatmulArguments& call, int entry, int column, const Floats* results,
                                 const Floats* gates) {
    const int output = row(call.output_rows, entry);
    const int biases = call.bias_rows != nullptr ? call.bias_rows[entry] : 0;
    FOR_UNROLLED (int p = 0; p < S.panels; ++p, column += kLanes) {
      Floats y = results[p];
      if (call.weight_scales != nullptr) y *= call.weight_scales[biases];
      if (call.bias.data != nullptr) y += load<Floats>(call.bias.at(biases) + column);
      if (call.scales != nullptr) y *= call.scales[entry];
      Floats gate = 0;
      if (call.gate != nullptr) gate = gates[p];
      if (call.gate_scales != nullptr) gate *= call.gate_scales[biases];
      if (call.gate_bias.data != nullptr) gate += load<Floats>(call.gate_bias.at(biases) + column);
      store(call.output.at(output) + column, kEpilogue(call, output, column, y, gate));
    }
  }

  static int row(const int* rows, int entry) { return rows != nullptr ? rows[entry] : entry; }
};

}  // namespace hone::simd
