// What the GEMV and GEMM kernels have in common: the operands, and the epilogue.
#pragma once

#include "elementwise.h"
#include "weights.h"

#define DENSE 0
#define GATHER 1   // each of a token's experts reads its row, and writes a hidden row
#define SCATTER 2  // each reads its hidden row, and their results add up

// With `listed` experts, a block takes one expert for the entries of a list. An entry is token * used + slot, and has a
// hidden row and a result of its own. Otherwise a block takes all of one token's experts: their hidden rows lie side
// by side, and it adds their results.
struct Matmul {
  Weights weights;
  Address matrix;
  bool gated;
  Address gate_matrix;
  bool biased;
  Address bias;  // [expert][row]
  bool gate_biased;
  Address gate_bias;
  bool scaled;
  Address scales;  // [expert]
  bool gate_scaled;
  Address gate_scales;
  Elementwise epilogue;  // with a gate, that is its x1
  Packed result;
  int tokens;
  int routing;
  int used;
  bool batched;  // a block's z is a head, which has its own matrix, and its own part of each row
  bool listed;
  Address choices;  // as source/router.h writes these two
  Address lists;
  int capacity;  // of a list
  bool cached;   // the experts lie in the expert cache, and the matrices are offsets from their places
  Address places;
};

// What to add to the matrices' addresses.
FN Address expert_place(Matmul p, int expert) {
  if (!p.cached) return Address(expert) * Address(p.weights.bytes);
  return load_address(p.places + Address(expert * 8)) >> 2 << 2;  // less its marks
}

FN int batch_index(Matmul p) { return p.batched ? block_z() : 0; }

FN Address matrix_at(Matmul p, bool gate, Address place) { return (gate ? p.gate_matrix : p.matrix) + place; }

FN int input_row(Matmul p, int entry) { return p.listed && p.routing == GATHER ? entry / p.used : entry; }
FN float entry_weight(Matmul p, int entry) {
  return p.listed && p.routing == SCATTER ? load_float(p.choices + Address(entry * 8 + 4)) : 1.0f;
}

// Of four rows, or of one in every element.
struct Epilogue {
  Quad bias;
  Quad gate_bias;
  float scale;
  float gate_scale;
  Operands operands;
};

FN Quad load_some(Address at, bool four) { return four ? load_quad(at) : Quad(load_float(at)); }

FN Epilogue load_epilogue(Matmul p, int token, int expert, int row, bool four) {
  Epilogue e = {};
  Address offset = Address((expert * p.weights.rows + row) * 4);
  if (p.biased) e.bias = load_some(p.bias + offset, four);
  if (p.gate_biased) e.gate_bias = load_some(p.gate_bias + offset, four);
  if (p.scaled) e.scale = load_float(p.scales + Address(expert * 4));
  if (p.gate_scaled) e.gate_scale = load_float(p.gate_scales + Address(expert * 4));
  e.operands = load_operands(p.epilogue, token, row, four);
  return e;
}

FN Quad finish(Matmul p, Epilogue e, Quad sums, Quad gates) {
  if (p.scaled) sums = sums * e.scale;
  if (p.gate_scaled) gates = gates * e.gate_scale;
  if (p.biased) sums = sums + e.bias;
  if (p.gated) e.operands.x1 = p.gate_biased ? gates + e.gate_bias : gates;
  return apply_to(p.epilogue, sums, e.operands);
}
