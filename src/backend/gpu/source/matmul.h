// What the matrix-vector and matrix-matrix kernels share: the operands, and the epilogue.
#pragma once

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
  int activation;
  float cap;
  bool scaled;
  Address scale_logits;
  bool added;
  Address residual;
  Address result;
  int tokens;
  int routing;
  int used;
};

FN Address expert_matrix(Matmul p, bool gate, int expert) {
  return (gate ? p.gate_matrix : p.matrix) + Address(expert) * Address(p.weights.bytes);
}

FN Quad load_some(Address at, bool four) { return four ? load_quad(at) : Quad(load_float(at)); }

// Of four rows, or of one in every element.
struct Epilogue {
  Quad bias;
  Quad gate_bias;
  float scale_logit;
  Quad residual;
};

FN Epilogue load_epilogue(Matmul p, int token, int expert, int row, bool four) {
  Epilogue e = {};
  Address offset = Address((expert * p.weights.rows + row) * 4);
  if (p.biased) e.bias = load_some(p.bias + offset, four);
  if (p.gate_biased) e.gate_bias = load_some(p.gate_bias + offset, four);
  if (p.scaled) e.scale_logit = load_float(float_at(p.scale_logits, 1, token, 0));
  if (p.added) e.residual = load_some(float_at(p.residual, p.weights.rows, token, row), four);
  return e;
}

FN Quad finish(Matmul p, Epilogue e, Quad sums, Quad gates) {
  if (p.biased) sums = sums + e.bias;
  if (p.cap > 0.0f) sums = (sigmoids(sums * (2.0f / p.cap)) - Quad(0.5f)) * (2.0f * p.cap);
  if (p.gated) sums = apply_gate(p.activation, sums, p.gate_biased ? gates + e.gate_bias : gates);
  if (p.scaled) sums = sums * sigmoid(e.scale_logit);
  return p.added ? sums + e.residual : sums;
}
