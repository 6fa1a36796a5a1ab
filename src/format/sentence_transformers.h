#pragma once

#include "format/model_files.h"

namespace hone {

// GGUF's `pooling_type`.
enum class PoolingType : uint8_t { none, mean, first, last, rank };

// Reads the modules of a sentence-transformers folder, if it is one. The metadata gets `pooling_type`,
// `max_seq_length` and `dense_activations`. The Dense modules' tensors become dense_2.weight and so on, as in a GGUF.
void add_sentence_transformers_modules(ModelFiles& model);

}  // namespace hone
