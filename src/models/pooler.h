#pragma once

#include <optional>

#include "graph/graph.h"
#include "hone/abilities.h"

namespace hone {

// Makes an embedding or a score of a text's hidden rows.
struct Pooler {
  enum class Rows { mean, first, last };

  Abilities::Task task = Abilities::Task::embedding;
  Rows rows = Rows::mean;
  std::optional<Graph> head;  // takes the pooled row as its input
  bool asks = false;          // it reranks by asking a language model whether a document fits
};

}  // namespace hone
