#pragma once

#include <span>
#include <variant>
#include <vector>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/rows.h"
#include "graph/graph.h"

namespace hone::cpu {

using BufferId = int;
constexpr BufferId kNoBuffer = -1;

struct Buffer {
  size_t row_bytes = 0;
  int rows_per_token = 1;  // more where a token has a row for each of its experts
  size_t offset = 0;       // in the scratch memory, for each token of a step
};

// The things that a step does. Each comment gives what Part::reads holds.
namespace part {

struct Embedding {
  const op::Embedding* op;
};
struct Input {
  int width;
  Value value;
};
struct RopeTable {
  const op::RopeTable* op;
};
// The rows to choose from.
struct Keep {};
// The rows to copy, or none for zeros.
struct Copy {};
// The router's logits. What it writes is only a token, by which the routed matmuls wait for it.
struct Route {
  const op::Moe* op;
};
// The rows, then each stage's operand.
struct Rows {
  RowProgram program;
};
struct Matmul {
  enum Reads : uint8_t { input, residual, scale_logits, route, count };
  MatmulSpec spec;
  const Matrix* weight = nullptr;
  const Matrix* gate = nullptr;
  std::span<const float> bias;  // [expert][row], or empty
  std::span<const float> gate_bias;
  Activation activation{};
  float cap = 0;
};
// The operator's inputs, for these three.
struct Attention {
  const op::Attention* op;
  Value owner;  // of its state
};
struct Conv1d {
  const op::Conv1d* op;
  int channels;
};
struct Delta {
  const op::DeltaRule* op;
};

}  // namespace part

struct Part {
  std::variant<part::Embedding, part::Input, part::RopeTable, part::Keep, part::Copy, part::Route, part::Rows,
               part::Matmul, part::Attention, part::Conv1d, part::Delta>
      what;
  std::vector<BufferId> reads;  // kNoBuffer for one that is absent
  std::vector<BufferId> writes;
};

// A graph as a list of launches. It points into the graph.
struct Plan {
  std::vector<std::vector<Part>> launches;  // the parts of one are independent, and run together
  std::vector<Buffer> buffers;
  BufferId logits = kNoBuffer;  // has no place in the scratch memory
  BufferId hidden = kNoBuffer;  // if the graph keeps it; it is written too late to be overwritten
  size_t token_bytes = 0;       // of scratch memory
};

// Fuses operators into parts, by rules that know no model. Each part is its own launch, and no buffer is placed.
Plan fuse(const Graph& graph);

// Moves every part to the earliest launch that its inputs allow, and lets buffers share memory.
void arrange(Plan& plan);

Plan make_plan(const Graph& graph);

}  // namespace hone::cpu
