// GEMM: matmuls for many tokens, as in prefill, on the matrix unit. This is the loop over K and the epilogue. It ends
// gemm_halves.h or gemm_bytes.h, which say how a stage is filled and multiplied.
#pragma once

#include "gemm_area.h"

// Sums leave through shared memory, where each subgroup has room for one token tile's.
#define SUMS_ROW (4 * TILE * ROW_TILES + 16)
#define SUMS_BYTES (TILE * SUMS_ROW)

FN Quad sum_of_slices(int at) {
  Quad sum = shared_quad(at);
  FOR_UNROLLED (int slice = 1; slice < SLICES; ++slice)
    sum = sum + shared_quad(at + slice * SLICE_SUBGROUPS * SUMS_BYTES);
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
    put_quad(p.result, entry, batch_index(p) * p.weights.rows + row, values * entry_weight(p, entry),
             place < area.tokens && row < p.weights.rows);
  }
}

FN void multiply_area(Gemm job, Area area) {
  Matmul p = job.matmul;
  FOR_UNROLLED (int i = 0; i < PIECES_EACH; ++i)
    area.sources[i] = input_row(p, entry_at(p, area, own_item(i) / TOKEN_PIECES));
  FOR_UNROLLED (int i = 0; i < UNITS_EACH; ++i)
    area.first_units[i] =
        pinned(matrix_row(p, area.first_row, own_item(i) / 2) * row_units(p.weights) + thread_index() % 2);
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

FN int list_length(Matmul p, int expert) { return int(load_word(p.lists + Address(expert * p.capacity * 4))); }

// The first blocks along z take each expert's first BLOCK_TOKENS entries, and the others what is left of longer lists.
// Returns such a block's expert, and above 16 bits which part of its list; or 0 if there is none.
FN int find_later_part(Gemm job, int index) {
  int each = ceil_div(job.experts, LANES);
  int first = lane_index() * each;
  int own = 0;
  for (int expert = first; expert < min(first + each, job.experts); ++expert)
    own += max(list_length(job.matmul, expert) - 1, 0) / BLOCK_TOKENS;
  // Takes away the parts of the lanes before this one.
  FOR_UNROLLED (int mask = 1; mask < LANES; mask *= 2) {
    int other = int(shuffle_word(uint(own), mask));
    if ((lane_index() & mask) != 0) index -= other;
    own += other;
  }
  uint found = 0u;
  for (int expert = first; expert < min(first + each, job.experts); ++expert) {
    int parts = max(list_length(job.matmul, expert) - 1, 0) / BLOCK_TOKENS;
    if (index >= 0 && index < parts) found = uint(expert | (index + 1) << 16);
    index -= parts;
  }
  return int(lanes_max(found));
}

FN void gemm(Gemm job, int block) {
  Matmul p = job.matmul;
  await_inputs();
  Area area = {};
  area.first_row = block * (p.gated ? BLOCK_ROWS / 2 : BLOCK_ROWS);
  if (p.routing == DENSE) {
    area.first_token = (job.first_y + block_y()) * BLOCK_TOKENS;
    area.tokens = p.tokens - area.first_token;
    area.expert = batch_index(p);
    area.place = expert_place(p, area.expert);
  } else {
    int part = block_z() < job.experts ? block_z() : find_later_part(job, block_z() - job.experts);
    if (part == 0 && block_z() > 0) return;
    area.expert = part & 0xffff;
    area.first_token = (part >> 16) * BLOCK_TOKENS;
    area.place = expert_place(p, area.expert);
    area.tokens = list_length(p, area.expert) - area.first_token;
  }
  if (area.tokens > 0) multiply_area(job, area);
}
