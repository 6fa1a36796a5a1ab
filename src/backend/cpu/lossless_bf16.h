#pragma once

#include "base/thread_pool.h"
#include "graph/graph.h"

namespace hone::cpu {

// Most F16 files were converted from BF16 checkpoints, so every weight is still a BF16 number, and BF16's dot product
// is twice as fast. This reads each F16 matrix, and gives it that type if no weight would change.
Graph with_lossless_bf16(const Graph& graph, ThreadPool& pool);

}  // namespace hone::cpu
