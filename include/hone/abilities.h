#pragma once

namespace hone {

// What a model can be asked for.
struct Abilities {
  enum class Task { generation, embedding, reranking };

  Task task = Task::generation;
  bool vision = false;  // its messages may have images
  bool infill = false;
  bool tools = false;      // its template has a place for them. Any other model is told of them in words
  bool reasoning = false;  // it can think before it answers
};

}  // namespace hone
