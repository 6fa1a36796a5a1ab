#pragma once

#include <optional>
#include <vector>

#include "graph/operators.h"

namespace hone {

struct Node {
  Operator op;
  std::vector<Value> inputs;
  int width = 0;  // floats in a row of the result

  template <class... Ops>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }

  // These ask the operator: see graph/operator.h.
  [[nodiscard]] std::optional<StateSpec> state() const;
  [[nodiscard]] Cost cost(int depth) const;
  [[nodiscard]] std::vector<const Matrix*> matrices() const;
  void reference(const ReferenceCall& call) const;

  // To change its matrices, or an Embedding's table that lies in a file as it is.
  [[nodiscard]] std::vector<Matrix*> editable_matrices();
};

// Nodes in the order of evaluation. The last gives the logits.
class Graph {
 public:
  // Checks the shapes, and throws if they do not fit.
  Value add(Operator op, std::vector<Value> inputs = {});

  // Asks runners to keep the last node's input as it is before any rotation, for Runner::hidden.
  void keep_hidden();
  [[nodiscard]] std::optional<Value> hidden() const { return hidden_; }

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Node& operator[](Value value) const { return nodes_[value]; }
  [[nodiscard]] Value size() const { return static_cast<Value>(nodes_.size()); }

  // How many tokens the embeddings have rows for; 0 without any.
  [[nodiscard]] int tokens() const { return tokens_; }
  // Of a token's row in Chunk::rows; 0 without an op::Input.
  [[nodiscard]] int input_width() const { return input_width_; }

  // The first node with this one's state. Nodes that cache the same keys and values alike share one KV cache.
  [[nodiscard]] Value state_owner(Value value) const;
  // These two ask its op::Attention nodes.
  [[nodiscard]] bool is_encoder() const;
  [[nodiscard]] bool needs_whole_images() const;
  // All that a back end must load.
  [[nodiscard]] std::vector<const Matrix*> matrices() const;

 private:
  [[nodiscard]] bool has_attention(bool (*matches)(const op::Attention&)) const;

  std::vector<Node> nodes_;
  std::optional<Value> hidden_;
  Value outputs_from_ = -1;  // the KeepOutputs node, once there is one
  int tokens_ = 0;
  int input_width_ = 0;
};

// With each of its matrices, and the embeddings' tables, edited.
Graph with_matrices(const Graph& graph, const std::function<void(Matrix&)>& edit);

// Where each node's state lies: in a KV page, a window page or the recurrent state.
struct StatePlan {
  StatePlan() = default;
  // `bytes_of` gives the size of a node's part of those, in a back end's own format.
  StatePlan(const Graph& graph, const std::function<size_t(Value)>& bytes_of);

  StateLayout layout;
  std::vector<size_t> offsets;  // [node]
  std::vector<size_t> bytes;    // [node]; 0 if it has no state, or shares another's
};

}  // namespace hone
