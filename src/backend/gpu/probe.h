#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backend/gpu/program.h"

namespace hone::gpu {

// The made-up steps of a check, with a KV cache and recurrent state of their own. They are short, but reach what long
// runs do: a second tile of tokens, several sequences, drafts, and attention in several passes and splits over a long
// context.
class Probe {
 public:
  struct Sequence {
    std::vector<Token> tokens;
    std::vector<float> inputs;  // a row for each token, if the graph has an op::Input
    // Its context starts with these KV pages of the first sequence, in this order, so depth takes no work to reach.
    std::vector<int> prefix;
    bool repeats = false;  // one token, so that a few experts have long lists

    [[nodiscard]] int start() const { return static_cast<int>(prefix.size()) * kPageTokens; }
  };
  // A Chunk.
  struct Part {
    int sequence = 0;
    int tokens = 0;
    int outputs = 0;
    int drafted = 0;
    int end = 0;  // of those tokens, among the sequence's
  };
  struct Batch {
    std::vector<Part> parts;
    int splits = 0;  // into which attention cuts a long context
  };

  Probe(Program& program, Runner& runner);

  [[nodiscard]] const std::vector<Sequence>& sequences() const { return sequences_; }
  [[nodiscard]] const std::vector<Batch>& batches() const { return batches_; }

  // Zeroes the state and the program's buffers.
  void reset();
  void begin(const Batch& batch);

 private:
  void plan_batches();
  void plan_encoder_batches();
  void add_batch(std::vector<Part> parts, int splits);
  void make_inputs();
  void reserve(Runner& runner, StateKind kind);

  Program& program_;
  std::vector<Sequence> sequences_;
  std::vector<Batch> batches_;
  std::vector<std::unique_ptr<StateMemory>> memories_;
  std::map<StateKind, std::vector<std::vector<std::byte*>>> blocks_;  // [kind][sequence]
};

}  // namespace hone::gpu
