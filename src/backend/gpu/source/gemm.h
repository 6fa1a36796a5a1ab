// GEMM: matmuls for many tokens, as in prefill, on the matrix unit. This is the loop over K and the epilogue. It ends
// gemm_halves.h or gemm_bytes.h, which say how a stage is filled and multiplied.
#pragma once

#include "gemm_area.h"

// Sums leave through shared memory, where each subgroup has room for one token tile's.
#define SUMS_ROW (4 * TILE * ROW_TILES + 16)
#define SUMS_BYTES (TILE * SUMS_ROW)

FN Quad sum_of_slices(int at) {
  Quad sum = shared_quad(at);
  FOR_UNROLLED (int slice = 1; slice < SLICES; ++slice) sum = sum + shared_quad(at + slice * SLICE_SUBGROUPS * SUMS_BYTES);
  return sum;
}

FN void sync_slices() {
  if (SLICES > 1) barrier();
  if (SLICES == 1) sync_lanes();
}

FN void store_sums(Matmul p, Area area, int token_tile) {
  int sides = p.gated ? 2 : 1;
  int quads = TILE * ROW_TILES / sides / 4;
  FOR_ROLLED (int i = slice_index() * LANES + lane_index(); i < TILE * quads; i += SLICES * LANES) {
    int place = token_place(token_tile) + i / quads;
    int within = i % quads * 4;
    int row = area.first_row + row_place(0) / sides + within;
    int entry = entry_at(p, area, place);
    int at = subgroup_index() % SLICE_SUBGROUPS * SUMS_BYTES + i / quads * SUMS_ROW +
             (within / TILE * TILE * sides + within % TILE) * 4;
    Epilogue epilogue = load_epilogue(p, entry, area.expert, min(row, (p.weights.rows - 1) / 4 * 4), true);
    Quad values = finish(p, epilogue, sum_of_slices(at), p.gated ? sum_of_slices(at + 4 * TILE) : Quad(0.0f));
    put_quad(p.result, entry, row, values * entry_weight(p, entry), place < area.tokens && row < p.weights.rows);
  }
}

FN void multiply_area(Gemm job, Area area) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i)
    area.sources[i] = input_row(p, entry_at(p, area, own_item(i) / TOKEN_PIECES));
  Sums sums;
  FOR_UNROLLED (int i = 0; i < TOKEN_TILES * ROW_TILES; ++i) sums.tiles[i / ROW_TILES][i % ROW_TILES] = zero_tile();

  int own = slice_index() * STAGES * SLICE_BYTES;
  fetch_weights(p, area, slice_index() * 64);
  stage_inputs(job, area, slice_index() * 64, own);
  FOR_ROLLED (int turn = 0; turn < ceil_div(p.weights.columns, 64 * SLICES); ++turn) {
    int column = (turn * SLICES + slice_index()) * 64;
    int next = column + 64 * SLICES;
    int stage = turn % STAGES * SLICE_BYTES;
    bool more = (turn + 1) * 64 * SLICES < p.weights.columns;
    stage_weights(p, area, column, own + stage);
    if (more) fetch_weights(p, area, next);
    await_copies();
    barrier();
    if (STAGES == 2 && more) stage_inputs(job, area, next, own + SLICE_BYTES - stage);
    multiply_stage(job, area, sums, own + stage);
    if (STAGES == 1 || !more) barrier();
    if (STAGES == 1 && more) stage_inputs(job, area, next, own);
  }

  FOR_UNROLLED (int t = 0; t < TOKEN_TILES; ++t) {
    if (t * TOKEN_GROUPS * TILE >= area.tokens) continue;
    FOR_UNROLLED (int r = 0; r < ROW_TILES; ++r)
      store_shared_tile(subgroup_index() * SUMS_BYTES + 4 * TILE * r, SUMS_ROW, sums.tiles[t][r]);
    sync_slices();
    store_sums(p, area, t);
    sync_slices();
  }
}

FN void gemm(Gemm job, int block) {
  Matmul p = job.matmul;
  await_inputs();
  Area area = {};
  area.first_row = block * (p.gated ? BLOCK_ROWS / 2 : BLOCK_ROWS);
  if (p.routing == DENSE) {
    area.first_token = (job.first_y + block_y()) * BLOCK_TOKENS;
    area.tokens = p.tokens - area.first_token;
    multiply_area(job, area);
    return;
  }
  area.expert = block_y();
  area.place = expert_place(p, area.expert);
  int listed = int(load_word(p.lists + Address(area.expert * p.capacity * 4)));
  FOR_ROLLED (int first = block_z() * BLOCK_TOKENS; first < listed; first += job.turns * BLOCK_TOKENS) {
    area.first_token = first;
    area.tokens = listed - first;
    multiply_area(job, area);
    barrier();
  }
}
