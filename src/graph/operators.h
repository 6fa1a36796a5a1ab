#pragma once

#include <variant>

#include "graph/ops/attention.h"
#include "graph/ops/batched_matmul.h"
#include "graph/ops/concat.h"
#include "graph/ops/conv1d.h"
#include "graph/ops/delta_rule.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/embedding.h"
#include "graph/ops/gather.h"
#include "graph/ops/hadamard.h"
#include "graph/ops/image_features.h"
#include "graph/ops/input.h"
#include "graph/ops/keep_outputs.h"
#include "graph/ops/layer_norm.h"
#include "graph/ops/mamba2.h"
#include "graph/ops/matmul.h"
#include "graph/ops/moe.h"
#include "graph/ops/ngram_embedding.h"
#include "graph/ops/rms_norm.h"
#include "graph/ops/rope.h"

namespace hone {

// graph/operator.h says what each of these must have.
using Operator =
    std::variant<op::Attention, op::BatchedMatmul, op::Concat, op::Conv1d, op::DeltaRule, op::Elementwise,
                 op::Embedding, op::Gather, op::Hadamard, op::ImageFeatures, op::Input, op::KeepOutputs, op::LayerNorm,
                 op::Mamba2, op::Matmul, op::Moe, op::NgramEmbedding, op::RmsNorm, op::Rope, op::RopeTable>;

}  // namespace hone
