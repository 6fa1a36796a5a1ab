#pragma once

#include <memory>
#include <ranges>
#include <variant>
#include <vector>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/rows.h"
#include "plan/plan.h"

namespace hone::cpu {

using plan::BufferId;
using plan::kNoBuffer;

// The things that a step does. Each comment gives what Part::reads holds.
namespace part {

// A node that has a kernel of its own or else, as the embedding does, runs as its reference. Its inputs.
struct Whole {
  Value value;
};
// The rows to choose from.
struct Keep {};
// The rows to copy, or none for zeros.
struct Copy {};
// The router's logits. What it writes holds nothing, but makes the routed matmuls wait for it.
struct Route {
  const op::Moe* op;
};
// The rows, then each operand.
struct Rows {
  RowProgram program;
  int rows_per_token = 1;  // more where a token has a row for each of its experts
};

struct Matmul {
  enum Reads : uint8_t { input, route, operands };

  MatmulSpec spec;
  const Matrix* weight = nullptr;
  const Matrix* gate = nullptr;
  In bias;  // [expert][row], or empty
  In gate_bias;
  std::optional<Epilogue> epilogue;
};

}  // namespace part

struct Part {
  std::variant<part::Whole, part::Keep, part::Copy, part::Route, part::Rows, part::Matmul> what;
  std::vector<BufferId> reads;  // kNoBuffer for one that is absent, or a weight
  std::vector<BufferId> writes;
  std::shared_ptr<const Kernel> kernel;  // null if it needs none
};

// Its parts are independent, and run together.
struct Launch : plan::Launch {
  std::vector<Part> parts;
  std::string name;  // its kernels', for a profile
};

struct PlanOptions {
  int cache_bits = 8;
  bool fuse = true;  // as in StepSettings
  Packing packing;
};

// A buffer's bytes and offset are for each token of a step.
struct Plan : plan::Plan<Launch> {
  Plan(const Graph& whole, const Tier& tier, const PlanOptions& options);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // Of all the launches, in order.
  [[nodiscard]] auto parts() const { return launches | std::views::transform(&Launch::parts) | std::views::join; }

  Graph graph;                  // decomposed
  BufferId logits = kNoBuffer;  // has no place in the scratch memory
  BufferId hidden = kNoBuffer;  // if the graph keeps it
  size_t token_bytes = 0;       // of scratch memory
};

}  // namespace hone::cpu
