#pragma once

#include "models/builder.h"

namespace hone {

struct ModelFiles;

// The pooling that the files name, with no head yet. Nothing for a model that generates text.
std::optional<Pooler> read_pooling(const ModelFiles& files, const Config& config);

// Gives the builder's pooler its head: sentence-transformers' Dense modules, if there are any.
void add_dense_head(Builder& builder);

// Likewise for a language model that reranks: its probability of "yes" against "no".
void add_yes_or_no_head(Builder& builder, const ModelFiles& files);

Expr hyperbolic_tangent(const Expr& x);

}  // namespace hone
