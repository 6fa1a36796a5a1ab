#pragma once

#include "format/model_files.h"
#include "graph/graph.h"

namespace hone {

// The Bonsai models quantise their weights in a rotated basis, which the GGUF keys under `prism.hadamard` describe.
// Without those, these functions change nothing.

// Throws if the keys describe another rotation than Hone's.
void check_rotation(const ModelFiles& files);

// With the input of each rotated matrix rotated alike, and the embedding's rows rotated back.
Graph with_rotation(const ModelFiles& files, Graph graph);

Matrix unrotated(const ModelFiles& files, const Matrix& embedding);

}  // namespace hone
