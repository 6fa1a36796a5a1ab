#pragma once

#include "graph/graph.h"
#include "hone/options.h"

namespace hone {

// Of a key or a value: eight, unless the family minds, or the weights say that exactness is the point.
int cache_bits_of(CacheType type, const Graph& graph);

// Whether the queries, keys or values of an Attend node carry a bias that dwarfs what their token adds, as in some
// layers of Qwen2 and Qwen2.5. A quantised head has one scale, which such a bias takes for itself.
bool has_large_bias(const Graph& graph, Value attend);

// Of a key or a value of that node, in a cache of `model_bits`. A layer with a large bias is never quantised.
int layer_cache_bits(const Graph& graph, Value attend, int model_bits);

}  // namespace hone
