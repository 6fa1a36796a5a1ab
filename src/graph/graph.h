#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "graph/matrix.h"
#include "graph/state_layout.h"

namespace hone {

// The result of a node, named by its index: one row of floats for each token of a step.
using Value = int;

// No row or matrix side is longer, so the product of two never overflows.
constexpr int kMaxWidth = 1 << 22;

// How a gate g acts on x. Kernels know these by their numbers.
enum class Activation : uint8_t {
  silu,     // x g sigmoid(g)
  sigmoid,  // x sigmoid(g)
  gelu,     // x g sigmoid(sqrt(8 / pi) (g + 0.044715 g^3))
  clamped,  // (x + 1) g sigmoid(1.702 g), once |x| and g are cut to 7
};

namespace op {

// () -> scale * the token's row of the table. Where a token has several rows, it is the one numbered `row`.
struct Embedding {
  Matrix table;
  float scale = 1;
  int rows_per_token = 1;
  int row = 0;

  [[nodiscard]] int tokens() const { return table.rows / rows_per_token; }
  void read(int token, std::span<float> out) const;
};

// () -> the row that the caller gives in Chunk::rows.
struct Input {
  int width = 0;
};

// (x) -> weight * x / sqrt(mean(x^2) + epsilon), over each run of weight.size() elements.
struct RmsNorm {
  std::vector<float> weight;
  float epsilon = 0;
};

// (x) -> y = weight x + bias or, with a cap, cap * tanh(y / cap). The bias may be empty.
struct Matmul {
  Matrix weight;
  std::vector<float> bias;
  float cap = 0;
};

// (x, gate) -> the gated x. A gate of width 1 scales the whole row.
struct Gate {
  Activation activation = Activation::silu;
};

// (a, b) -> (a + b) * scale.
struct Add {
  float scale = 1;
};

// () -> [cos | sin] of position * frequencies.
struct RopeTable {
  std::vector<float> frequencies;
};

// (x, angles) -> x with the first angles.width elements of each head turned, in pairs.
struct Rope {
  enum class Pairs { halves, adjacent };  // (i, i + n/2) or (2i, 2i + 1)
  int head_size = 0;
  Pairs pairs = Pairs::halves;
};

// (q, k, v) -> causal softmax attention. Query head h reads key head h / (heads / kv_heads). Its state is
// pages, or with a window, window pages. Nodes that attend alike to the same k and v share theirs.
struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float scale = 0;
  int window = 0;                  // positions that a token sees, with its own; 0 for all
  std::vector<float> sinks;        // [head] or empty: a logit that takes its share of the softmax, and has no value
  bool prefers_f16_cache = false;  // an 8-bit cache may harm it

  [[nodiscard]] StateKind state() const { return window > 0 ? StateKind::window : StateKind::page; }
};

// (x) -> silu of a causal convolution of each channel; the last tap is this token's. Recurrent state.
struct Conv1d {
  int taps = 0;
  std::vector<float> weight;  // [channel][tap]
};

// ([q | k | v], a, b) -> the gated delta rule. Recurrent state: S[key_size][value_size] for each value head.
//   q, k: each head scaled by 1 / sqrt(|.|^2 + 1e-6), and q also by 1 / sqrt(key_size)
//   S *= exp(decay_rate * softplus(a + decay_bias));  S += k (sigmoid(b) (v - S^T k))^T;  out = S^T q
struct DeltaRule {
  enum class HeadOrder { grouped, tiled };  // value head h reads key head h / ratio, or h % key_heads
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  HeadOrder head_order = HeadOrder::grouped;
  std::vector<float> decay_rate;  // [value head], at most 0
  std::vector<float> decay_bias;  // [value head]
};

// (x, router logits) -> the sum over the `used` best experts of p * down(up x, gated by gate x), where p is the
// softmax over those chosen or, without `renormalize`, over all. Ties go to the lower index.
struct Moe {
  Matrix gate;
  Matrix up;
  Matrix down;
  int used = 0;
  bool renormalize = true;
  Activation activation = Activation::silu;
  // Any of these may be empty.
  std::vector<float> gate_bias;  // [expert][row]
  std::vector<float> up_bias;
  std::vector<float> down_bias;
  std::vector<float> scales;  // [expert], of p
};

// (x) -> only the rows whose logits were asked for. No operator with state may follow.
struct KeepOutputs {};

}  // namespace op

using Operator = std::variant<op::Embedding, op::Input, op::RmsNorm, op::Matmul, op::Gate, op::Add, op::RopeTable,
                              op::Rope, op::Attention, op::Conv1d, op::DeltaRule, op::Moe, op::KeepOutputs>;

struct Node {
  Operator op;
  std::vector<Value> inputs;
  int width = 0;  // floats in a row of the result
};

// Nodes in the order of evaluation. The last gives the logits.
class Graph {
 public:
  // Checks the shapes, and throws if they do not fit.
  Value add(Operator op, std::vector<Value> inputs = {});

  // Asks runners to keep the last node's input, for Runner::hidden.
  void keep_hidden() { hidden_ = nodes_.back().inputs.at(0); }

  [[nodiscard]] std::optional<Value> hidden() const { return hidden_; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Node& operator[](Value value) const { return nodes_[value]; }
  // The first Attention node whose state this one has.
  [[nodiscard]] Value state_owner(Value attend) const;
  // Those that are loaded: all but the embedding table, whose rows are read when they are needed.
  [[nodiscard]] std::vector<const Matrix*> matrices() const;
  // Throws unless the embedding, if there is one, has a row for each token.
  void check_tokens(std::span<const int32_t> tokens) const;

 private:
  std::vector<Node> nodes_;
  std::optional<Value> hidden_;
  Value outputs_from_ = -1;  // the KeepOutputs node, once there is one
  std::optional<int> embedded_tokens_;
};

}  // namespace hone
