#pragma once

#include <random>
#include <span>
#include <string>

#include "graph/graph.h"

namespace hone::doctor {

// Builds small graphs with random weights, which keep values near 1. Those of the float types and the embedding are
// coarse enough for every back end to multiply exactly, so that rounding cannot change a router's choice.
class Sketch {
 public:
  static constexpr int kVocabulary = 101;

  explicit Sketch(int vocabulary = kVocabulary) : vocabulary_(vocabulary) {}

  Matrix matrix(Type type, int rows, int columns, int count = 1);
  std::vector<float> floats(int count, float mean = 0, float spread = 1);

  Value embed(int width);
  Value embed(std::span<const float> table, int width);  // [token][width]
  Value project(Value x, int rows, Type type = Type::f16, bool biased = false);
  Value norm(Value x, int run) { return graph.add(op::RmsNorm{floats(run, 1, 0.3F), 1e-6F}, {x}); }
  Value gate(Activation activation, Value x, Value gates) { return graph.add(op::gate(activation), {x, gates}); }
  Value add(Value a, Value b) { return graph.add(op::add(), {b, a}); }
  Value angles(int width);

  Graph graph;

 private:
  Matrix matrix(Type type, int rows, int columns, int count, float size);
  Matrix stored(Type type, int rows, int columns, int count, std::string bytes);

  int vocabulary_;
  std::mt19937 random_;
};

}  // namespace hone::doctor
