// GEMV: matmuls for one token or a few, as in decode, where reading the weights is the limit. A block takes a run of
// rows, and a team ROWS of them at a time for up to TOKENS tokens, with UNROLL loads of each in flight.
#pragma once

#include "matmul.h"
#include "router.h"
#include "rows.h"

struct Gemv {
  int first_y;
  Matmul matmul;
  bool prologue;  // each block packs x for itself, in shared memory
  Row row;
  Packed x;
  Router router;
  int tile;  // tokens
  int team;
  int block_rows;
  int prefetch_stride;  // bytes; 0 for no prefetching
};

#define CHOICES_AT FREE_SHARED

// The activations that one unit of weights is multiplied by.
struct Slice {
  Words first;
  Words second;
  Pair facts;
};

FN Slice get_slice(Gemv job, int token, int unit) {
  Slice slice = {Words(0u), Words(0u), Pair(0u)};
  int bits = job.matmul.weights.bits;
  slice.first = get_words(job.x, token, unit * (bits == 16 ? 32 : 16));
  if (bits == 16) slice.second = get_words(job.x, token, unit * 32 + 16);
  if (bits <= 8) {
    slice.second = get_words(job.x, token, job.x.width / 2 + unit * 16);
    slice.facts = get_pair(job.x, token, job.x.width + unit * 8);
  }
  return slice;
}

FN int dot_words(Words a, Words b) {
  return dot_bytes(a[0], b[0], dot_bytes(a[1], b[1], dot_bytes(a[2], b[2], dot_bytes(a[3], b[3], 0))));
}

FN float unit_dot(Weights w, Unit unit, Slice x) {
  if (w.bits == 32) return dot(as_quad(unit.first), as_quad(x.first));
  if (w.bits == 16) {
    return dot(sixteen_bit_quad(w, unit.first[0], unit.first[1]), as_quad(x.first)) +
           dot(sixteen_bit_quad(w, unit.first[2], unit.first[3]), as_quad(x.second));
  }
  int low = dot_words(unit_bytes(w, unit, false), x.first);
  int high = dot_words(unit_bytes(w, unit, true), x.second);
  Quad factors = unit_factors(w, unit);
  float low_sum = low_half(x.facts[1]);
  float high_sum = high_half(x.facts[1]);
  if (w.group == 32) {
    low += high;
    low_sum += high_sum;
  }
  float total = factors[0] * (w.zero == 0 ? float(low) : float(low) - float(w.zero) * low_sum);
  if (w.has_min) total -= factors[2] * low_sum;
  if (w.group == 16) total += factors[1] * (w.zero == 0 ? float(high) : float(high) - float(w.zero) * high_sum);
  if (w.group == 16 && w.has_min) total -= factors[3] * high_sum;
  return total * bits_float(x.facts[0]);
}

// Rows of the result, and units in the sum for each.
FN int result_rows(Matmul p) { return p.weights.rows * (p.routing == GATHER ? p.used : 1); }
FN int summed_units(Matmul p) { return row_units(p.weights) * (p.routing == SCATTER ? p.used : 1); }

FN Unit fetch_unit(Matmul p, bool gate, int row, int unit) {
  int units = row_units(p.weights);
  if (p.routing == DENSE) return load_unit(p.weights, expert_matrix(p, gate, 0), row * units + unit);
  int slot = p.routing == GATHER ? row / p.weights.rows : unit / units;
  Address matrix = expert_matrix(p, gate, int(shared_word(CHOICES_AT + slot * 8)));
  return load_unit(p.weights, matrix, row % p.weights.rows * units + unit % units);
}

// A thread's loads in flight. SIDES is 2 if any matmul of the launch is gated.
struct Batch {
  Unit units[UNROLL][ROWS * SIDES];
};

// A team's rows, and the end of its block's.
struct Band {
  int first;
  int end;
};

FN int own_unit(Gemv job, int first_unit, int k) { return first_unit + k * job.team + thread_index() % job.team; }

FN void fetch_batch(Gemv job, INOUT(Batch) batch, Band band, int first_unit) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int k = 0; k < UNROLL; ++k) {
    int unit = min(own_unit(job, first_unit, k), summed_units(p) - 1);
    FOR_UNROLLED (int i = 0; i < ROWS * SIDES; ++i) {
      if (k * job.team < summed_units(p) && (i < ROWS || p.gated)) {
        batch.units[k][i] = fetch_unit(p, i >= ROWS, min(band.first + i % ROWS, band.end - 1), unit);
      }
    }
  }
  sync_lanes();  // or the compiler saves registers by starting each load only when it is needed
}

struct RowSums {
  float sums[ROWS * SIDES][TOKENS];
};

FN void add_batch(Gemv job, INOUT(RowSums) own, INOUT(Batch) batch, int first_unit, int first_token) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int k = 0; k < UNROLL; ++k) {
    if (k * job.team >= summed_units(p)) continue;
    int unit = min(own_unit(job, first_unit, k), summed_units(p) - 1);
    float router_weight = p.routing == SCATTER ? shared_float(CHOICES_AT + unit / row_units(p.weights) * 8 + 4) : 1.0f;
    if (summed_units(p) % (UNROLL * job.team) != 0 && own_unit(job, first_unit, k) != unit) router_weight = 0.0f;
    FOR_UNROLLED (int t = 0; t < TOKENS; ++t) {
      if (t >= job.tile) continue;
      Slice x = get_slice(job, job.prologue ? t : min(first_token + t, p.tokens - 1), unit);
      FOR_UNROLLED (int i = 0; i < ROWS * SIDES; ++i) {
        if (i < ROWS || p.gated) own.sums[i][t] += router_weight * unit_dot(p.weights, batch.units[k][i], x);
      }
    }
  }
}

// For a row of the result. In a scatter, the bias is the weighted sum of the chosen experts' biases.
FN Epilogue row_epilogue(Matmul p, int token, int row) {
  if (p.routing == GATHER) {
    return load_epilogue(p, token, int(shared_word(CHOICES_AT + row / p.weights.rows * 8)), row % p.weights.rows,
                         false);
  }
  Epilogue e = load_epilogue(p, token, 0, row, false);
  if (p.routing == DENSE || !p.biased) return e;
  float bias = 0.0f;
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
    Pair choice = shared_pair(CHOICES_AT + slot * 8);
    bias += load_float(p.bias + Address((int(choice[0]) * p.weights.rows + row) * 4)) * bits_float(choice[1]);
  }
  e.bias = Quad(bias);
  return e;
}

// A lane finishes one result in each eight.
#define FINISHES ((ROWS * TOKENS + 7) / 8)

// On entry `batch` holds these rows' first weights. On return it holds those of the rows `next_rows` further on.
FN void multiply_rows(Gemv job, INOUT(Batch) batch, Band band, int first_token, int next_rows) {
  Matmul p = job.matmul;
  int member = thread_index() % job.team;
  Epilogue epilogues[FINISHES];
  FOR_UNROLLED (int f = 0; f < FINISHES; ++f) {
    int token = min(first_token + (8 * f + member % 8) / ROWS, p.tokens - 1);
    epilogues[f] = row_epilogue(p, token, min(band.first + member % ROWS, band.end - 1));
  }
  sync_lanes();  // as in fetch_batch
  RowSums own = {};
  add_batch(job, own, batch, 0, first_token);
  FOR_ROLLED (int first = UNROLL * job.team; first < summed_units(p); first += UNROLL * job.team) {
    fetch_batch(job, batch, band, first);
    add_batch(job, own, batch, first, first_token);
  }
  Band next = {band.first + next_rows, band.end};
  if (next_rows > 0) fetch_batch(job, batch, next, 0);

  FOR_UNROLLED (int f = 0; f < FINISHES; ++f) {
    float sum = 0.0f;
    float gate = 0.0f;
    FOR_UNROLLED (int j = 0; j < 8; ++j) {
      int i = 8 * f + j;
      if (i >= ROWS * job.tile) continue;
      float total = team_sum(own.sums[i % ROWS][i / ROWS % TOKENS], job.team);
      float gate_total =
          p.gated ? team_sum(own.sums[(SIDES - 1) * ROWS + i % ROWS][i / ROWS % TOKENS], job.team) : 0.0f;
      if (member == j) {
        sum = total;
        gate = gate_total;
      }
    }
    int row = band.first + member % ROWS;
    int token = first_token + (8 * f + member) / ROWS;
    if (member < 8 && row < band.end && token < min(first_token + job.tile, p.tokens)) {
      store_float(float_at(p.result, result_rows(p), token, row), finish(p, epilogues[f], Quad(sum), Quad(gate))[0]);
    }
  }
}

FN void store_shared_choices(Router router, int token) {
  if (subgroup_index() != 0) return;
  Choices choices = choose_experts(router, token);
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
    if (lane_index() == 0) store_shared_pair(CHOICES_AT + slot * 8, choice_pair(choices, slot));
  }
}

// The weights' loads start as soon as their addresses are known, mostly while the launch before this one still runs.
// A scatter follows its gather, so the router's logits are complete by then.
FN void gemv(Gemv job, int block) {
  Matmul p = job.matmul;
  int first_token = (job.first_y + block_y()) * job.tile;
  if (first_token >= p.tokens) return;
  int first_row = block * job.block_rows;
  int pass_rows = THREADS / job.team * ROWS;
  Band band = {first_row + thread_index() / job.team * ROWS, min(first_row + job.block_rows, result_rows(p))};
  Batch batch;

  if (p.routing == SCATTER) {
    store_shared_choices(job.router, first_token);
    barrier();
  }
  if (p.routing != GATHER) fetch_batch(job, batch, band, 0);
  bool fetched_all = job.block_rows == pass_rows && summed_units(p) <= UNROLL * job.team;
  if (p.routing == DENSE && job.prefetch_stride > 0 && first_token == 0 && !fetched_all) {
    int units = row_units(p.weights);
    prefetch_units(p.weights, p.matrix, first_row * units, (band.end - first_row) * units, job.prefetch_stride);
    if (p.gated) {
      prefetch_units(p.weights, p.gate_matrix, first_row * units, (band.end - first_row) * units, job.prefetch_stride);
    }
  }
  if (job.prologue && job.row.normed && block == 0) prefetch_range(job.row.weight, job.row.run * 4, 32);
  await_inputs();

  if (p.routing == GATHER) {
    store_shared_choices(job.router, first_token);
    barrier();
    fetch_batch(job, batch, band, 0);
  }
  if (job.prologue) {
    pack_row(job.row, first_token, job.x, 0);
    barrier();
  }
  FOR_ROLLED (int pass = 0; pass < job.block_rows; pass += pass_rows) {
    multiply_rows(job, batch, band, first_token, pass + pass_rows < job.block_rows ? pass_rows : 0);
    band.first += pass_rows;
  }
}
