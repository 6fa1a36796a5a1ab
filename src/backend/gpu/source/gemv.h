// GEMV: matmuls for one token or a few, as in decode, where reading the weights is the limit. A block takes a run of
// rows, and a team ROWS of them at a time for up to TOKENS tokens, with UNROLL loads of each in flight. The team's
// lanes split K between them.
#pragma once

#include "matmul.h"
#include "router.h"
#include "rows.h"
#include "unit_dot.h"

struct Gemv {
  int first_y;
  Matmul matmul;
  bool prologue;  // each block packs x for itself, in shared memory
  bool early;     // and may do so while the launch before it runs
  Row row;
  Packed x;
  Router router;
  int experts;  // if each has a list of its own, or the heads of a batched matmul; otherwise 0
  int tile;     // tokens
  int team;
  int block_rows;
  int prefetch_stride;  // bytes; 0 for no prefetching
};

// Shared memory holds a list's entries or, for each of a token's experts, its number, its weight and its place.
#define CHOICES_AT FREE_SHARED

// What a block multiplies.
struct Tokens {
  int first;  // of the step, or of the list
  int count;
  int expert;  // of the list
  Address place;
};

FN bool by_token(Matmul p) { return p.routing != DENSE && !p.listed; }
FN int entry_of(Matmul p, Tokens tokens, int t) {
  return p.listed ? int(shared_word(CHOICES_AT + (tokens.first + t) * 4)) : tokens.first + t;
}

// Rows of the result, and units in the sum for each.
FN int result_rows(Matmul p) { return p.weights.rows * (by_token(p) && p.routing == GATHER ? p.used : 1); }
FN int summed_units(Matmul p) { return row_units(p.weights) * (by_token(p) && p.routing == SCATTER ? p.used : 1); }

FN Unit fetch_unit(Matmul p, Tokens tokens, bool gate, int row, int unit) {
  int units = row_units(p.weights);
  if (!by_token(p)) return load_unit(p.weights, matrix_at(p, gate, tokens.place), row * units + unit);
  Words choice = shared_words(CHOICES_AT + (p.routing == GATHER ? row / p.weights.rows : unit / units) * 16);
  Unit none = {Words(0u), Words(0u), 0u, 0u, 0u};
  if (p.cached && choice[1] == 0u) return none;
  return load_unit(p.weights, matrix_at(p, gate, as_address(choice[2], choice[3])),
                   row % p.weights.rows * units + unit % units);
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

FN void fetch_batch(Gemv job, Tokens tokens, INOUT(Batch) batch, Band band, int first_unit) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int k = 0; k < UNROLL; ++k) {
    int unit = min(own_unit(job, first_unit, k), summed_units(p) - 1);
    FOR_UNROLLED (int i = 0; i < ROWS * SIDES; ++i) {
      if (k * job.team < summed_units(p) && (i < ROWS || p.gated)) {
        batch.units[k][i] = fetch_unit(p, tokens, i >= ROWS, min(band.first + i % ROWS, band.end - 1), unit);
      }
    }
  }
  sync_lanes();  // or the compiler saves registers by starting each load only when it is needed
}

struct RowSums {
  float sums[ROWS * SIDES][TOKENS];
};

FN int x_row(Gemv job, Tokens tokens, int t) {
  if (!job.matmul.listed) return t;
  return job.prologue ? tokens.first : input_row(job.matmul, entry_of(job.matmul, tokens, t));
}

// Tokens go in whole runs, so that their loads overlap. Buffers have rows to spare for that.
FN void add_batch(Gemv job, Tokens tokens, INOUT(RowSums) own, INOUT(Batch) batch, int first_unit) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int k = 0; k < UNROLL; ++k) {
    if (k * job.team >= summed_units(p)) continue;
    int unit = min(own_unit(job, first_unit, k), summed_units(p) - 1);
    float weight =
        by_token(p) && p.routing == SCATTER ? shared_float(CHOICES_AT + unit / row_units(p.weights) * 16 + 4) : 1.0f;
    if (summed_units(p) % (UNROLL * job.team) != 0 && own_unit(job, first_unit, k) != unit) weight = 0.0f;
    if (TOKENS > 1) unit = pinned(unit);  // or each token's address may take a register
    Expanded expanded[ROWS * SIDES];
    FOR_UNROLLED (int i = 0; i < ROWS * SIDES; ++i) {
      if (i < ROWS || p.gated) expanded[i] = expand_unit(p.weights, batch.units[k][i]);
    }
    FOR_UNROLLED (int run = 0; run < TOKENS; run += TOKEN_RUN) {
      if (run > 0 && run >= tokens.count) continue;
      FOR_UNROLLED (int t = run; t < run + TOKEN_RUN; ++t) {
        if (t >= job.tile) continue;
        Slice x = get_slice(p.weights, job.x, x_row(job, tokens, t), batch_index(p) * row_units(p.weights) + unit);
        FOR_UNROLLED (int i = 0; i < ROWS * SIDES; ++i) {
          if (i < ROWS || p.gated) own.sums[i][t] += weight * unit_dot(p.weights, expanded[i], x);
        }
      }
    }
  }
}

// For a row of the result. Where a block adds its experts' results, it adds their biases likewise.
FN Epilogue row_epilogue(Matmul p, Tokens tokens, int entry, int row) {
  if (by_token(p) && p.routing == GATHER) {
    return load_epilogue(p, entry, int(shared_word(CHOICES_AT + row / p.weights.rows * 16)), row % p.weights.rows,
                         false);
  }
  Epilogue e = load_epilogue(p, entry, tokens.expert, row, false);
  if (!by_token(p) || !p.biased) return e;
  float bias = 0.0f;
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
    Pair choice = shared_pair(CHOICES_AT + slot * 16);
    bias += load_float(p.bias + Address((int(choice[0]) * p.weights.rows + row) * 4)) * bits_float(choice[1]);
  }
  e.bias = Quad(bias);
  return e;
}

// A lane finishes one result in each eight.
#define FINISHES ((ROWS * TOKENS + 7) / 8)

FN bool is_one_batch(Gemv job) { return summed_units(job.matmul) <= UNROLL * job.team; }

// On entry `batch` holds these rows' first weights. On return it holds those of the rows `next_rows` further on, unless
// that is negative.
FN void multiply_rows(Gemv job, Tokens tokens, INOUT(Batch) batch, Band band, int next_rows) {
  Matmul p = job.matmul;
  int member = thread_index() % job.team;
  Epilogue epilogues[FINISHES];
  FOR_UNROLLED (int f = 0; f < FINISHES; ++f) {
    int entry = entry_of(p, tokens, min((8 * f + member % 8) / ROWS, tokens.count - 1));
    epilogues[f] = row_epilogue(p, tokens, entry, min(band.first + member % ROWS, band.end - 1));
  }
  sync_lanes();  // as in fetch_batch
  RowSums own = {};
  add_batch(job, tokens, own, batch, 0);
  FOR_ROLLED (int first = UNROLL * job.team; first < summed_units(p); first += UNROLL * job.team) {
    fetch_batch(job, tokens, batch, band, first);
    add_batch(job, tokens, own, batch, first);
  }
  Band next = {band.first + next_rows, band.end};
  if (next_rows > 0 || (next_rows == 0 && !is_one_batch(job))) fetch_batch(job, tokens, batch, next, 0);

  FOR_UNROLLED (int f = 0; f < FINISHES; ++f) {
    if (8 * f >= ROWS * job.tile || (f > 0 && 8 * f >= ROWS * tokens.count)) continue;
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
    int t = (8 * f + member) / ROWS;
    if (member >= 8 || row >= band.end || t >= tokens.count) continue;
    int entry = entry_of(p, tokens, t);
    put_one(p.result, entry, batch_index(p) * p.weights.rows + row,
            finish(p, epilogues[f], Quad(sum), Quad(gate))[0] * entry_weight(p, entry));
  }
}

FN void store_shared_choice(Matmul p, int slot, Pair choice) {
  if (choice[0] == NO_EXPERT) choice[0] = 0u;
  Address place = expert_place(p, int(choice[0]));
  store_shared_words(CHOICES_AT + slot * 16, Words(choice[0], choice[1], uint(place), uint(place >> 32)));
}

// Where the CPU has a part in them, a launch has made the choices already.
FN void share_choices(Gemv job, int token) {
  Matmul p = job.matmul;
  if (p.cached) {
    for (int slot = thread_index(); slot < p.used; slot += THREADS) {
      Address at = p.choices + Address((token * p.used + slot) * 8);
      store_shared_choice(p, slot, Pair(load_early(at), load_early(at + Address(4))));
    }
  } else if (subgroup_index() == 0) {
    float total = choose_experts(job.router, token, CHOICES_AT);
    for (int slot = lane_index(); slot < USED; slot += LANES)
      store_shared_choice(p, slot, chosen(job.router, CHOICES_AT + slot * 16, total));
  }
  barrier();
}

// The block takes the list of the expert that its z names, or of the entry that its y and z do.
FN void share_list(Gemv job, int token, INOUT(Tokens) tokens) {
  Matmul p = job.matmul;
  int index = token * p.used + block_z();
  Address list = p.lists + Address(index * p.capacity * 4);
  tokens.first = 0;
  tokens.count = int(load_early(list));
  tokens.expert = job.experts > 0 ? index : int(load_early(p.choices + Address(index * 8)));
  for (int i = thread_index(); i + 1 < p.capacity; i += THREADS)
    store_shared_word(CHOICES_AT + i * 4, load_early(list + Address(4 + i * 4)));
  barrier();
  if (tokens.count > 0) tokens.place = expert_place(p, tokens.expert);
}

FN void make_inputs(Gemv job, Tokens tokens) {
  FOR_ROLLED (int t = 0; t < tokens.count; ++t)
    pack_row(job.row, input_row(job.matmul, entry_of(job.matmul, tokens, t)), job.x, t);
  barrier();
}

// The weights' loads start as soon as their addresses are known, mostly while the launch before this one still runs.
// A scatter follows its gather, so the router's results are complete by then.
FN void gemv(Gemv job, int block) {
  Matmul p = job.matmul;
  int first_token = (job.first_y + block_y()) * (p.listed ? 1 : job.tile);
  if (first_token >= p.tokens || block_z() >= (job.experts > 0 ? job.experts : p.listed ? p.used : 1)) return;
  Tokens tokens = {first_token, min(job.tile, p.tokens - first_token), batch_index(p), Address(0)};
  if (p.batched) tokens.place = expert_place(p, tokens.expert);
  int first_row = block * job.block_rows;
  int pass_rows = THREADS / job.team * ROWS;
  Band band = {first_row + thread_index() / job.team * ROWS, min(first_row + job.block_rows, result_rows(p))};
  Batch batch;

  if (job.early) {
    see_finished_launches();
    make_inputs(job, tokens);
  }
  if (p.routing == GATHER) await_inputs();
  if (by_token(p)) share_choices(job, first_token);
  if (p.listed) share_list(job, first_token, tokens);
  if (tokens.count > 0) fetch_batch(job, tokens, batch, band, 0);
  bool fetched_all = job.block_rows == pass_rows && is_one_batch(job);
  if (p.routing == DENSE && !p.batched && job.prefetch_stride > 0 && first_token == 0 && !fetched_all) {
    int units = row_units(p.weights);
    prefetch_units(p.weights, p.matrix, first_row * units, (band.end - first_row) * units, job.prefetch_stride);
    if (p.gated) {
      prefetch_units(p.weights, p.gate_matrix, first_row * units, (band.end - first_row) * units, job.prefetch_stride);
    }
  }
  if (job.prologue && !job.early && job.row.normed && block == 0) prefetch_range(job.row.weight, job.row.run * 4, 32);
  if (p.routing != GATHER) await_inputs();
  if (tokens.count == 0) return;

  if (job.prologue && !job.early) make_inputs(job, tokens);
  // Each token is then at a constant offset.
  if (!job.prologue && !p.listed) job.x.rows = packed_at(job.x, first_token, 0);
  FOR_ROLLED (int pass = 0; pass < job.block_rows; pass += pass_rows) {
    int next_rows = pass + pass_rows < job.block_rows ? pass_rows : -1;
    // Most lists have one entry, so they take turns at the weights in the registers.
    int turns = p.listed ? tokens.count : 1;
    FOR_ROLLED (int turn = 0; turn < turns; ++turn) {
      Tokens own = {tokens.first + turn, p.listed ? 1 : tokens.count, tokens.expert, tokens.place};
      multiply_rows(job, own, batch, band, turn + 1 < turns ? 0 : next_rows);
    }
    band.first += pass_rows;
  }
}
