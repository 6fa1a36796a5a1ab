#pragma once

#include "graph/graph.h"
#include "hone/options.h"
#include "models/config.h"
#include "models/pooler.h"
#include "models/weight_reader.h"

namespace hone {

constexpr Value kNoStream = -1;

// What layers share while they add themselves to a graph.
//
// The planner fuses an operator into what computes its first input, so that is a residual's branch and a gate's value.
struct GraphBuilder {
  GraphBuilder(const Config& config, WeightReader& weights, double epsilon)
      : config(config), weights(weights), epsilon(static_cast<float>(epsilon)) {}

  Value project(Weight weight, Value x, int rows);
  struct Projection {
    Weight weight;
    int rows;
  };
  // Two projections of `x`, whose matrices a file may hold one above the other as `fused`.
  std::pair<Value, Value> project_both(Value x, Weight fused, Projection first, Projection second);
  // The RMS norm of each run of `size` elements, with a weight for every element of the row.
  Value group_norm(std::vector<float> weight, Value x, int size);
  // Over each run of `size` elements.
  [[nodiscard]] op::RmsNorm read_norm(Weight weight, int size);
  Value norm(Weight weight, Value x) { return graph.add(read_norm(weight, graph[x].width), {x}); }
  Value layer_norm(Weight weight, Value x);
  Value gate(Activation how, Value x, Value by) { return graph.add(op::gate(how), {x, by}); }
  Value activate(Activation how, Value x) { return graph.add(op::activate(how), {x}); }
  // With kNoStream, it is the branch alone.
  Value add(Value stream, Value branch);

  const Config& config;
  WeightReader& weights;
  Graph graph;
  float epsilon;
  float norm_offset = 0;  // what the file leaves to be added to its norms' weights
  float branch_scale = 1;
};

// For a model of text.
struct Builder : GraphBuilder {
  Builder(const Config& config, WeightReader& weights, Activation activation, const EngineOptions& options);

  // Each token's row of the embedding table.
  [[nodiscard]] op::Embedding read_embedding(float scale = 1);
  [[nodiscard]] int vocabulary() const { return weights.rows(weight::kEmbedding); }

  int hidden;
  int context;            // by default
  int most_context;       // that a user may ask for
  Activation activation;  // of gated units
  RopeScaling rope;       // as the user asked
  int asked_context;      // likewise, or 0
  // Set for an embedding model or a reranker, whose graph ends at its hidden rows.
  std::optional<Pooler> pooler;
};

}  // namespace hone
