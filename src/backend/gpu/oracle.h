#pragma once

#include <map>
#include <span>
#include <vector>

#include "backend/gpu/kernels/attention.h"
#include "backend/gpu/probe.h"

namespace hone::gpu {

// What the reference operators make of one sequence, starting from the nearest rows that a device has given. Tokens are
// counted from the sequence's first own one.
class Oracle {
 public:
  // `source` is the oracle of the sequence whose KV pages are this one's prefix.
  Oracle(Program& program, const Probe::Sequence& sequence, Oracle* source)
      : program_(program), graph_(program.graph()), sequence_(sequence), source_(source) {}

  void learn(Value value, int token, std::span<const float> row) {
    rows_[{value, token}].assign(row.begin(), row.end());
  }

  // How far a learnt row is from the expected one, relative to what its last operators added. NaN if it holds one.
  // Inputs are rounded as kernels for that target round them, since a real model may magnify that many times.
  double error(Value value, int token, const Target& target);

 private:
  struct Recurrence {
    std::vector<float> state;
    std::vector<std::vector<float>> results;
  };

  const std::vector<float>& row(Value value, int token);
  ReferenceCall call_for(const Node& node, int token, Out out);
  std::vector<float> compute(Value value, int token);
  void attention_row(Value value, int token, std::span<float> out);
  std::vector<float> history(Value value, int first, int last, const AttentionSpec& cache);
  std::vector<float> recurrent_row(Value value, int token);
  [[nodiscard]] std::vector<float> input_for(const Matrix& weight, std::span<const float> x) const;
  void multiply(const op::Matmul& op, std::span<const float> x, int first, std::span<float> out);

  Program& program_;
  const Graph& graph_;
  const Probe::Sequence& sequence_;
  Oracle* source_;
  Target target_;  // of the row that is being compared
  std::map<std::pair<Value, int>, std::vector<float>> rows_;
  std::map<Value, Recurrence> recurrences_;
};

}  // namespace hone::gpu
