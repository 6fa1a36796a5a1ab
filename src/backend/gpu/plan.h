#pragma once

#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "backend/gpu/kernels/rows.h"
#include "backend/gpu/load.h"

namespace hone::gpu {

// What lies on the device for as long as the model does: a matrix, a list of floats, or some bytes for drafted rows.
struct Constant {
  std::variant<const Matrix*, std::vector<float>, size_t> what;
  Value node = 0;

  [[nodiscard]] size_t bytes() const;
};

// Shared by a graph's plans.
class Constants {
 public:
  Operand add(Value node, const Matrix& matrix) { return add(&matrix, {&matrix, node}); }
  // `key` tells these floats from all others.
  Operand add(Value node, const void* key, std::vector<float> floats) { return add(key, {std::move(floats), node}); }
  Operand add_room(Value node, const void* key, size_t bytes) { return add(key, {bytes, node}); }

  [[nodiscard]] const std::vector<Constant>& all() const { return all_; }

 private:
  Operand add(const void* key, Constant constant);

  std::vector<Constant> all_;
  std::map<const void*, size_t> index_;
};

struct Buffer {
  enum class Home : uint8_t {
    device,
    host,
    kept,  // the body's result, which is in the same place for every plan
  };
  size_t bytes = 0;
  Home home{};
  int kind = 0;       // only buffers of one kind share memory, so that stale contents are always valid ones
  size_t offset = 0;  // in the plan's memory there
};

// A node's result, as rows of floats in a buffer.
struct Held {
  Value value = 0;
  Operand buffer;
};

// A launch or, without a kernel, an Experts node that the host computes.
struct Stage {
  std::unique_ptr<Kernel> kernel;
  bool merges = false;  // the splits of the stage before it, with which it takes turns in passes
  Value host_node = 0;
  std::vector<Operand> reads;   // buffers
  std::vector<Operand> writes;  // likewise
  std::vector<Held> results;
  std::vector<Value> checked_values;  // the first results that depend on it
};

// A graph as stages for one workload. A step runs the body of one plan, for its tokens, and then the head of any, for
// its outputs. It points into the graph.
struct Plan {
  std::vector<Stage> body;
  std::vector<Stage> head;
  std::vector<Stage>
      replay;  // in the plan for a few: takes recurrent state over accepted drafts, from their saved rows
  std::vector<Buffer> buffers;
  std::vector<Held> host_rows;  // that the host fills before a step
  Operand logits;               // on the host
  Operand maxima;               // likewise; none unless the graph ends in a matmul
  size_t device_bytes = 0;
  size_t host_bytes = 0;
  size_t kept_bytes = 0;
  StateLayout state;
};

constexpr int kStepDrafts = kFewTokens;

constexpr std::array kPlanned{Workload::one, Workload::few, Workload::chunk};

// Whether a matmul runs on the matrix unit, from halves. Otherwise a quantised one rounds its input to bytes.
bool on_tiles(const Target& target, const Options& options, const Matrix& weight);

// Fuses operators into kernels, by rules that know no model. No buffer is placed.
Plan fuse(const Graph& graph, const Target& target, const Options& options, Constants& constants);

// Moves every stage as early as its inputs allow, joins those that can share a launch, and lets buffers share memory.
void arrange(Plan& plan);

// The most records of a table that a step may have.
int table_capacity(Count table, const Options& options);

}  // namespace hone::gpu
