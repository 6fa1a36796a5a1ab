// What the GEMV and GEMM kernels have in common: the operands, and the epilogue.
#pragma once

#include "elementwise.h"
#include "weights.h"

#define DENSE 0
#define GATHER 1   // each of a token's experts reads its row, and writes a part of a wider one
#define SCATTER 2  // each reads its part, and their results add up

struct Matmul {
  Weights weights;
  Address matrix;
  bool gated;
  Address gate_matrix;
  bool biased;
  Address bias;  // [expert][row]
  bool gate_biased;
  Address gate_bias;
  Elementwise epilogue;  // with a gate, that is its x1
  Address result;
  int tokens;
  int routing;
  int used;
};

FN Address expert_matrix(Matmul p, bool gate, int expert) {
  return (gate ? p.gate_matrix : p.matrix) + Address(expert) * Address(p.weights.bytes);
}

// Of four rows, or of one in every element.
struct Epilogue {
  Quad bias;
  Quad gate_bias;
  Operands operands;
};

FN Epilogue load_epilogue(Matmul p, int token, int expert, int row, bool four) {
  Epilogue e = {};
  Address offset = Address((expert * p.weights.rows + row) * 4);
  if (p.biased) e.bias = load_some(p.bias + offset, four);
  if (p.gate_biased) e.gate_bias = load_some(p.gate_bias + offset, four);
  e.operands = load_operands(p.epilogue, token, row, four);
  return e;
}

FN Quad finish(Matmul p, Epilogue e, Quad sums, Quad gates) {
  if (p.biased) sums = sums + e.bias;
  if (p.gated) e.operands.x1 = p.gate_biased ? gates + e.gate_bias : gates;
  return apply_to(p.epilogue, sums, e.operands);
}
