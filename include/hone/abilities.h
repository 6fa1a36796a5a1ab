#pragma once

namespace hone {

// What a model can be asked for.
struct Abilities {
  enum class Task { generation, embedding, reranking };

  Task task = Task::generation;
  bool vision = false;  // its messages may have images
  bool infill = false;
};

}  // namespace hone
