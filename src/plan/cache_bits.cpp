#include "plan/cache_bits.h"

#include <algorithm>
#include <numeric>

namespace hone {
namespace {

// The root mean square of one head's bias. A token adds about 1 or 2. docs/quality.md measures both sides of it.
constexpr float kLargeBias = 3;

// Of the projection that the heads come from, through any norm, RoPE and adapter. It may be empty.
std::span<const float> bias_behind(const Graph& graph, Value heads) {
  const Node& node = graph[heads];
  if (const auto* project = std::get_if<op::Matmul>(&node.op)) return project->bias;
  const bool passes = node.is<op::Rope, op::RmsNorm, op::Elementwise>();
  return passes ? bias_behind(graph, node.inputs[0]) : std::span<const float>();
}

}  // namespace

int cache_bits_of(CacheType type, const Graph& graph) {
  if (graph.is_encoder() && (type == CacheType::q8 || type == CacheType::q4)) return 16;  // it would save no memory
  if (type == CacheType::automatic) {
    if (std::ranges::all_of(graph.matrices(), [](const Matrix* m) { return m->type == Type::f32; })) return 32;
    const auto prefers_f16_cache = [](const Node& node) {
      const auto* attend = std::get_if<op::Attention>(&node.op);
      return attend != nullptr && (attend->prefers_f16_cache || attend->encoder);
    };
    return std::ranges::any_of(graph.nodes(), prefers_f16_cache) ? 16 : 8;
  }
  return type == CacheType::f32 ? 32 : type == CacheType::f16 ? 16 : type == CacheType::q8 ? 8 : 4;
}

bool has_large_bias(const Graph& graph, Value attend) {
  const Node& owner = graph[graph.state_owner(attend)];  // nodes that share a cache must agree on its type
  const int size = std::get<op::Attention>(owner.op).head_size;
  for (const Value input : owner.inputs) {
    for (std::span<const float> bias = bias_behind(graph, input); std::ssize(bias) >= size; bias = bias.subspan(size)) {
      const float squares = std::inner_product(bias.begin(), bias.begin() + size, bias.begin(), 0.0F);
      if (squares > kLargeBias * kLargeBias * static_cast<float>(size)) return true;
    }
  }
  return false;
}

int layer_cache_bits(const Graph& graph, Value attend, int model_bits) {
  // A latent is compressed already, and sparse attention reads little of its cache.
  const auto& op = std::get<op::Attention>(graph[attend].op);
  return std::max(model_bits, has_large_bias(graph, attend) ? 16 : op.latent() || op.sparse() ? 8 : 0);
}

}  // namespace hone
